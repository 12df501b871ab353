package main

import (
	"testing"
	"weirlog"
)

func TestOnlyWhatIsBothReadAndOldGoes(t *testing.T) {
	plugin := Plugin{Group: "g", KeepMs: 100}
	log := weirlog.Log{NowMs: 1000, EndOffset: 20}
	log.Segments = []weirlog.Segment{{FirstOffset: 10, LastAppendMs: 950}}
	for committed, want := range map[int64]int64{4: 4, 15: 10} {
		log.Committed = map[string]int64{"g": committed}
		if got, err := plugin.Start(&log); got != want || err != nil {
			t.Errorf("at %d: got %d, %v; want %d", committed, got, err, want)
		}
	}
}
