package main

import (
	"testing"
	"weirlog"
)

func TestTheIDIsTheHeaderInItsNormalForm(t *testing.T) {
	plugin := Plugin{Header: "guid"}
	header := weirlog.Header{Key: []byte("guid"), Value: []byte("6F1C2A9E83B44D579A0E5C7D1B2F3A41")}
	id, err := plugin.ID(&weirlog.Record{Headers: []weirlog.Header{header}})
	if string(id) != "6f1c2a9e-83b4-4d57-9a0e-5c7d1b2f3a41" || err != nil {
		t.Errorf("got %q, %v", id, err)
	}
	if _, err := plugin.ID(&weirlog.Record{}); err == nil {
		t.Error("a record without the header is not rejected")
	}
}
