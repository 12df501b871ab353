package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// The Java client's defaults.
	linger      = 5 * time.Millisecond
	bufferBytes = 32 << 20
	// A batch's header, and what franz-go counts beside it.
	batchOverheadBytes = 128
)

// writers send numbered records, a run to each partition in turn. A run fills one batch.
type writers struct {
	spec    Spec
	source  source
	clients []*kgo.Client
	run     int64
	spare   sync.Pool

	next, acknowledged, failed, batches, firstAckNs atomic.Int64
	acked                                           numberSet
	waits                                           waits
}

// A sending is a record and its promise, which are used again and again.
type sending struct {
	record  kgo.Record
	number  int64
	planned time.Duration
	done    func(*kgo.Record, error)
}

func (spec Spec) numbers() int64 { return int64(spec.Partitions) + spec.WarmRecords + spec.Records }

func (spec Spec) patience() time.Duration {
	return time.Duration(spec.PatienceS * float64(time.Second))
}

// reconnecting is for a broker that is still starting, or has been killed.
func reconnecting(spec Spec) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(spec.Brokers...),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}
}

func newWriters(spec Spec, source source) *writers {
	w := &writers{spec: spec, source: source, run: 1}
	w.acked, w.waits = newNumberSet(spec.numbers()), newWaits(spec, spec.numbers())
	w.spare.New = func() any {
		s := &sending{}
		s.done = func(_ *kgo.Record, err error) { w.settle(s, err) }
		return s
	}
	options := append(reconnecting(spec),
		kgo.WithHooks(w),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RecordDeliveryTimeout(spec.patience()),
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0))
	if spec.Lz4 {
		options = append(options, kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	}
	if spec.BatchBytes > 0 {
		w.run = int64(max(1, (spec.BatchBytes-batchOverheadBytes)/source.recordBytes()))
		options = append(options,
			kgo.ProducerBatchMaxBytes(int32(spec.BatchBytes)),
			kgo.ProducerLinger(linger),
			kgo.MaxBufferedRecords(bufferBytes/source.recordBytes()))
	}
	if acks, isWeak := map[int]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck()}[spec.Acks]; isWeak {
		options = append(options,
			kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5))
	}
	for range spec.Producers {
		client, err := kgo.NewClient(options...)
		check(err)
		w.clients = append(w.clients, client)
	}
	return w
}

// OnProduceBatchWritten is franz-go's hook.
func (w *writers) OnProduceBatchWritten(kgo.BrokerMetadata, string, int32, kgo.ProduceBatchMetrics) {
	w.batches.Add(1)
}

// touchPartitions sends one record to each, since a first write costs a broker more than the rest.
func (w *writers) touchPartitions() {
	for partition := range w.spec.Partitions {
		s := w.prepare(w.next.Add(1)-1, partition, now())
		w.clients[0].Produce(context.Background(), &s.record, s.done)
	}
	check(w.clients[0].Flush(context.Background()))
}

// send goes on for so many records or seconds, whichever is less, and waits for the answers.
func (w *writers) send(records int64, seconds float64) int64 {
	first, began, before := w.next.Load(), now(), w.acknowledged.Load()
	end, deadline := first+records, began+time.Duration(seconds*float64(time.Second))
	plan := func(number int64) time.Duration {
		return began + time.Duration(float64(number-first)/w.spec.Rate*float64(time.Second))
	}
	var running sync.WaitGroup
	for _, client := range w.clients {
		running.Go(func() {
			for now() < deadline {
				from := w.next.Add(w.run) - w.run
				if from >= end {
					break
				}
				partition := int((from - first) / w.run % int64(w.spec.Partitions))
				var planned time.Duration
				if w.spec.Rate > 0 {
					planned = plan(from)
					time.Sleep(planned - now())
				}
				for number := from; number < min(from+w.run, end); number++ {
					w.produce(client, w.prepare(number, partition, planned))
				}
			}
			check(client.Flush(context.Background()))
		})
	}
	running.Wait()
	w.next.Store(min(w.next.Load(), end))
	return w.acknowledged.Load() - before
}

func (w *writers) prepare(number int64, partition int, planned time.Duration) *sending {
	s := w.spare.Get().(*sending)
	s.number, s.planned = number, planned
	s.record = kgo.Record{
		Topic: w.spec.Topic, Partition: int32(partition), Value: s.record.Value, Headers: s.record.Headers,
	}
	w.source.fill(&s.record, number, planned)
	return s
}

// Without batches a producer waits for each answer, so that every request holds one record.
func (w *writers) produce(client *kgo.Client, s *sending) {
	if w.spec.BatchBytes > 0 {
		client.Produce(context.Background(), &s.record, s.done)
	} else {
		w.settle(s, client.ProduceSync(context.Background(), &s.record).FirstErr())
	}
}

func (w *writers) settle(s *sending, err error) {
	if err != nil {
		w.failed.Add(1)
		return
	}
	if w.acknowledged.Add(1) == 1 {
		w.firstAckNs.Store(time.Now().UnixNano())
	}
	w.acked.add(s.number)
	w.waits.note(s.number, s.planned)
	w.spare.Put(s)
}

func (w *writers) close() {
	for _, client := range w.clients {
		client.Close()
	}
}
