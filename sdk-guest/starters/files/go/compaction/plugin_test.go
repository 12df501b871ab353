package main

import (
	"reflect"
	"testing"
	"weirlog"
)

func TestARecordIsRankedByTimeAmongThoseOfItsDevice(t *testing.T) {
	plugin := Plugin{Header: "unit", Keep: 3}
	headers := []weirlog.Header{{Key: []byte("unit"), Value: []byte("pump-1")}}
	got, err := plugin.Standing(&weirlog.Record{Headers: headers, TimestampMs: 1700})
	want := weirlog.Rank{Group: []byte("pump-1"), Rank: 1700, Keep: 3}
	if !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
