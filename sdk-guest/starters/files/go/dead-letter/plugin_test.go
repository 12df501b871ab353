package main

import (
	"testing"
	"weirlog"
)

func TestOnlyAnObjectWithTheFieldIsAccepted(t *testing.T) {
	plugin := Plugin{Required: "user"}
	for value, want := range map[string]bool{`{"user": 7}`: true, `{"user": null}`: false, `user=7`: false} {
		decision, err := plugin.Check(&weirlog.Record{Value: []byte(value)})
		if isAccepted := decision == weirlog.Accept && err == nil; isAccepted != want {
			t.Errorf("%s: got %v, %v", value, decision, err)
		}
	}
}
