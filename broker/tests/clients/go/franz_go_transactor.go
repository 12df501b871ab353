package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A transactor drives franz-go's transactions, as harness/transactor.py describes.
type transactor struct {
	client *kgo.Client
	// Only a member of a group has one. It sends offsets at a commit, and rewinds at an abort.
	session *kgo.GroupTransactSession
}

// transact takes BOOTSTRAP ID TIMEOUT_MS [TOPIC GROUP].
func transact(args []string) error {
	transactor, err := newTransactor(args)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		switch err := transactor.obey(context.Background(), strings.Fields(lines.Text())); {
		case err == nil:
			fmt.Println("ok")
		case errors.Is(err, kerr.ProducerFenced), errors.Is(err, kerr.InvalidProducerEpoch):
			fmt.Println("fenced", err)
		default:
			fmt.Println("failed", err)
		}
	}
	return lines.Err()
}

func newTransactor(args []string) (transactor, error) {
	timeout, err := time.ParseDuration(args[2] + "ms")
	if err != nil {
		return transactor{}, err
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(args[0], ",")...),
		kgo.TransactionalID(args[1]),
		kgo.TransactionTimeout(timeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// Three of the readers lack its default, snappy, and some tests search the files for text.
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		// By default a retry may wait 5 s for its turn to ask who leads.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	}
	if len(args) == 3 {
		client, err := kgo.NewClient(options...)
		return transactor{client: client}, err
	}
	session, err := kgo.NewGroupTransactSession(append(options,
		kgo.ConsumeTopics(args[3]),
		kgo.ConsumerGroup(args[4]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	if err != nil {
		return transactor{}, err
	}
	return transactor{session.Client(), session}, nil
}

func (t transactor) obey(ctx context.Context, words []string) error {
	switch words[0] {
	case "init":
		_, _, err := t.client.ProducerID(ctx)
		return err
	case "begin":
		if t.session != nil {
			return t.session.Begin()
		}
		return t.client.BeginTransaction()
	case "send":
		return t.send(ctx, words[1], words[2:])
	case "take":
		return t.take(ctx, words[1])
	case "commit":
		return t.end(ctx, kgo.TryCommit)
	case "abort":
		return t.end(ctx, kgo.TryAbort)
	}
	panic("there is no command " + words[0])
}

func (t transactor) send(ctx context.Context, topic string, words []string) error {
	var records []*kgo.Record
	for each := range slices.Chunk(words, 3) {
		partition, err := strconv.ParseInt(each[0], 10, 32)
		if err != nil {
			return err
		}
		records = append(records, &kgo.Record{
			Topic: topic, Partition: int32(partition), Key: decode(each[1]), Value: decode(each[2]),
		})
	}
	return t.client.ProduceSync(ctx, records...).FirstErr()
}

func (t transactor) take(ctx context.Context, count string) error {
	left, err := strconv.Atoi(count)
	for err == nil && left > 0 {
		fetches := t.session.PollRecords(ctx, left)
		fetches.EachRecord(func(each *kgo.Record) {
			printRecord(int(each.Partition), each.Offset, each.Key, each.Value)
		})
		left, err = left-fetches.NumRecords(), fetches.Err()
	}
	return err
}

func (t transactor) end(ctx context.Context, outcome kgo.TransactionEndTry) error {
	if t.session == nil {
		return t.client.EndTransaction(ctx, outcome)
	}
	committed, err := t.session.End(ctx, outcome)
	if err == nil && committed != bool(outcome) {
		return errors.New("the session aborted instead")
	}
	return err
}
