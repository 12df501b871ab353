// Command load puts one load on a broker through franz-go, and says what that cost.
//
// Its argument is a Spec as JSON, and it prints an Outcome as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"
	"runtime/debug"
	"strings"
)

// Spec is one load. beside/load.py documents the fields.
type Spec struct {
	Brokers     []string `json:"brokers"`
	Pids        []int    `json:"pids"`
	Topic       string   `json:"topic"`
	Partitions  int      `json:"partitions"`
	RecordBytes int      `json:"record_bytes"`
	BatchBytes  int      `json:"batch_bytes"`
	Producers   int      `json:"producers"`
	Acks        int      `json:"acks"`
	Lz4         bool     `json:"lz4"`
	Keyed       bool     `json:"keyed"`
	Lines       string   `json:"lines"`
	Rate        float64  `json:"rate"`
	Seconds     float64  `json:"seconds"`
	WarmRecords int64    `json:"warm_records"`
	Records     int64    `json:"records"`
	Reader      string   `json:"reader"`
	Output      string   `json:"output"`
	PatienceS   float64  `json:"patience_s"`
}

// Outcome is what became of a load. The counts include the records that warmed up.
type Outcome struct {
	// When the first record was acknowledged, in seconds since 1970.
	FirstAckS       float64 `json:"first_ack_s"`
	Writing         Cost    `json:"writing"`
	CatchingUp      Cost    `json:"catching_up"`
	RecordsPerBatch float64 `json:"records_per_batch"`
	ProduceP99Ms    float64 `json:"produce_p99_ms"`
	EndToEndP99Ms   float64 `json:"end_to_end_p99_ms"`
	Acknowledged    int64   `json:"acknowledged"`
	Failed          int64   `json:"failed"`
	Missing         int64   `json:"missing"`
	Repeated        int64   `json:"repeated"`
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: load SPEC")
	}
	var spec Spec
	decoder := json.NewDecoder(strings.NewReader(os.Args[1]))
	decoder.DisallowUnknownFields()
	check(decoder.Decode(&spec))
	// The client shares its cores with the broker, so it spends memory to spare them.
	debug.SetGCPercent(400)
	check(json.NewEncoder(os.Stdout).Encode(run(spec)))
}

func run(spec Spec) Outcome {
	var outcome Outcome
	source := newSource(spec)
	writers := newWriters(spec, source)
	var tail *reader
	if spec.Reader == "tailing" {
		tail = newReader(spec, source)
	}
	phase := func(records int64, seconds float64) int64 {
		sent := writers.send(records, seconds)
		if tail != nil {
			tail.await(source.stored(writers.acknowledged.Load()))
		}
		return sent
	}

	writers.touchPartitions()
	phase(spec.WarmRecords, spec.Seconds/3)
	first, batches := writers.next.Load(), writers.batches.Load()
	outcome.Writing = measure(spec.Pids, func() int64 { return phase(spec.Records, spec.Seconds) })
	end := writers.next.Load()
	outcome.RecordsPerBatch = float64(end-first) / float64(max(1, writers.batches.Load()-batches))
	outcome.ProduceP99Ms = writers.waits.p99Ms(first, end)
	outcome.FirstAckS = float64(writers.firstAckNs.Load()) / 1e9
	outcome.Acknowledged, outcome.Failed = writers.acknowledged.Load(), writers.failed.Load()
	writers.close()

	wanted := source.stored(outcome.Acknowledged)
	if spec.Reader == "catch-up" {
		outcome.CatchingUp = measure(spec.Pids, func() int64 {
			tail = newReader(spec, source)
			return tail.await(wanted)
		})
	}
	if tail != nil {
		tail.close()
		outcome.EndToEndP99Ms = tail.waits.p99Ms(first, end)
		outcome.Missing, outcome.Repeated = tail.missing(writers.acked, wanted), tail.repeated
	}
	return outcome
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
