// Takes each record's id from a header. Every spelling of a UUID is the same id.
package main

import (
	"fmt"
	"weirlog"
)

// Plugin is the stage's config table.
type Plugin struct {
	Header string `json:"header"`
}

func (plugin *Plugin) ID(record *weirlog.Record) ([]byte, error) {
	switch id := record.Header(plugin.Header); {
	case id == nil:
		return nil, fmt.Errorf("the header %s is missing", plugin.Header)
	case len(id) == 0:
		// A producer sends an empty id to skip the check.
		return nil, nil
	default:
		return weirlog.NormalizeUUID(id), nil
	}
}

func init() { weirlog.Register(&Plugin{Header: "id"}, weirlog.Headers) }

func main() {}
