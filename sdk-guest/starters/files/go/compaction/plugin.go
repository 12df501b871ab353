// Keeps the newest few records of each device, which a header names, or else of each key.
package main

import "weirlog"

// Plugin is the stage's config table.
type Plugin struct {
	Header string `json:"header"`
	Keep   uint32 `json:"keep"`
}

func (plugin *Plugin) Standing(record *weirlog.Record) (weirlog.Standing, error) {
	switch group := record.Header(plugin.Header); {
	case record.Value != nil && len(record.Value) == 0:
		return weirlog.DropRecord{}, nil
	case group == nil && record.Key == nil:
		return weirlog.KeepRecord{}, nil
	default:
		return weirlog.Rank{Group: group, Rank: record.TimestampMs, Keep: plugin.Keep}, nil
	}
}

func init() {
	weirlog.Register(&Plugin{Header: "device", Keep: 2}, weirlog.Key|weirlog.Value|weirlog.Headers)
}

func main() {}
