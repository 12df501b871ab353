package main

import (
	"testing"
	"weirlog"
)

func TestTheVIPHasTheLastPartitionToItself(t *testing.T) {
	var plugin Plugin
	if err := weirlog.Configure(&plugin, `{"vip": "zenith"}`); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]uint32{"zenith": 1000, "21": 340} {
		got, err := plugin.Place(&weirlog.Record{Key: []byte(key)}, weirlog.Partitions{Count: 1001})
		if got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", key, got, err, want)
		}
	}
}
