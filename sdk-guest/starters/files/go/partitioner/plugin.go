// Gives one key the last partition to itself, and spreads the others over the rest.
package main

import "weirlog"

// Plugin is the stage's config table.
type Plugin struct {
	VIP string `json:"vip"`
}

func (plugin *Plugin) Place(record *weirlog.Record, partitions weirlog.Partitions) (uint32, error) {
	last := partitions.Count - 1
	switch {
	case record.Key == nil:
		return partitions.BySeed(record), nil
	case string(record.Key) == plugin.VIP:
		return last, nil
	default:
		return weirlog.PartitionFor(record.Key, last), nil
	}
}

func init() { weirlog.Register(&Plugin{VIP: "acme"}, weirlog.Key) }

func main() {}
