package main

import (
	"errors"
	"fmt"
	"log"
	"weirlog"
)

type probe struct{ Word string }

func explode(offset int64) { panic(fmt.Sprintf("boom at %d", offset)) }

func describe(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%d/%d", len(data), weirlog.Murmur2(data[max(len(data)-64, 0):]))
}

func (p *probe) Check(record *weirlog.Record) (weirlog.Decision, error) {
	switch string(record.Key) {
	case "panic":
		explode(record.Offset)
	case "log":
		log.Println(p.Word)
	}
	text := fmt.Sprint(record.TimestampMs, record.Offset, record.Seed)
	for _, it := range append([]weirlog.Header{{Key: record.Key, Value: record.Value}}, record.Headers...) {
		text += " " + describe(it.Key) + "=" + describe(it.Value)
	}
	return 0, errors.New(text)
}

func init() {
	log.SetFlags(0)
	weirlog.Register(&probe{}, weirlog.Key|weirlog.Value|weirlog.Headers)
}

func main() {}
