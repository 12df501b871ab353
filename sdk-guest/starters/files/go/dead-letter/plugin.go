// Accepts JSON objects that have a field, and sends unreadable values to a topic of their own.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
	"weirlog"
)

var errUnreadable = errors.New("the value is not a JSON object")

// Plugin is the stage's config table.
type Plugin struct {
	Required string `json:"required"`
}

func (plugin *Plugin) Check(record *weirlog.Record) (weirlog.Decision, error) {
	if record.Value == nil {
		return weirlog.Accept, nil
	}
	if len(record.Value) == 0 {
		return weirlog.Drop, nil
	}
	var object map[string]any
	if !utf8.Valid(record.Value) || json.Unmarshal(record.Value, &object) != nil || object == nil {
		return 0, errUnreadable
	}
	if object[plugin.Required] == nil {
		return 0, fmt.Errorf("the field %s is missing", plugin.Required)
	}
	return weirlog.Accept, nil
}

func (plugin *Plugin) Route(_ *weirlog.Record, rejection weirlog.Rejection, topics []string) int {
	if rejection.Stage == weirlog.KindDeadLetter && rejection.Reason == errUnreadable.Error() {
		return len(topics) - 1
	}
	return 0
}

func init() { weirlog.Register(&Plugin{Required: "customer"}, weirlog.Value) }

func main() {}
