package main

import (
	"cmp"
	"context"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A reader takes a topic's committed records from its start, and notes each one's number.
type reader struct {
	spec     Spec
	client   *kgo.Client
	seen     numberSet
	waits    waits
	distinct atomic.Int64
	repeated int64
	polled   chan struct{}
	ended    chan struct{}
}

func newReader(spec Spec, source source) *reader {
	client, err := kgo.NewClient(append(reconnecting(spec),
		kgo.ConsumeTopics(cmp.Or(spec.Output, spec.Topic)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	check(err)
	r := &reader{spec: spec, client: client, polled: make(chan struct{}, 1), ended: make(chan struct{})}
	r.seen, r.waits = newNumberSet(spec.numbers()), newWaits(spec, spec.numbers())
	go r.read(source)
	return r
}

func (r *reader) read(source source) {
	defer close(r.ended)
	for {
		fetches := r.client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		var fresh int64
		fetches.EachRecord(func(record *kgo.Record) {
			if number, planned := source.identify(record); r.seen.add(number) {
				fresh++
				r.waits.note(number, planned)
			} else {
				r.repeated++
			}
		})
		r.distinct.Add(fresh)
		select {
		case r.polled <- struct{}{}:
		default:
		}
	}
}

// await returns once so many records have come, or none has for a long while, and says how many.
func (r *reader) await(records int64) int64 {
	for r.distinct.Load() < records {
		select {
		case <-r.polled:
		case <-time.After(r.spec.patience()):
			return r.distinct.Load()
		}
	}
	return r.distinct.Load()
}

func (r *reader) close() {
	r.client.Close()
	<-r.ended
}

// missing is how far the acknowledged records that it has read fall short of those wanted.
func (r *reader) missing(acked numberSet, wanted int64) int64 {
	for word := range acked {
		wanted -= int64(bits.OnesCount64(acked[word].Load() & r.seen[word].Load()))
	}
	return wanted
}
