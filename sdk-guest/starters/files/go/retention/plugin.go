// Deletes what a consumer group has read, except in segments that were written lately.
package main

import (
	"fmt"
	"weirlog"
)

// Plugin is the stage's config table.
type Plugin struct {
	Group  string `json:"group"`
	KeepMs int64  `json:"keep_ms"`
}

func (plugin *Plugin) Start(log *weirlog.Log) (int64, error) {
	start, ok := log.Committed[plugin.Group]
	if !ok {
		return 0, fmt.Errorf("the group %s has committed nothing", plugin.Group)
	}
	for _, segment := range log.Segments {
		if segment.LastAppendMs > log.NowMs-plugin.KeepMs {
			start = min(start, segment.FirstOffset)
		}
	}
	return min(max(start, log.StartOffset), log.EndOffset), nil
}

func init() { weirlog.Register(&Plugin{Group: "billing", KeepMs: 3_600_000}, 0) }

func main() {}
