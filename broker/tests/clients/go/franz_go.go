package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzGo struct{}

var balancers = map[string]kgo.GroupBalancer{
	"range":              kgo.RangeBalancer(),
	"roundrobin":         kgo.RoundRobinBalancer(),
	"sticky":             kgo.StickyBalancer(),
	"cooperative-sticky": kgo.CooperativeStickyBalancer(),
}

var durations = map[string]func(time.Duration) kgo.GroupOpt{
	"auto.commit.interval.ms": kgo.AutoCommitInterval,
	"heartbeat.interval.ms":   kgo.HeartbeatInterval,
	"session.timeout.ms":      kgo.SessionTimeout,
}

func (franzGo) produce(job job, batches [][]record) error {
	options, err := connectionOptions(job)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, batch := range batches {
		var records []*kgo.Record
		for _, each := range batch {
			records = append(records, &kgo.Record{Topic: job.topic, Key: each.key, Value: each.value})
		}
		if err := client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

func (franzGo) consume(ctx context.Context, job job) error {
	options, err := groupOptions(job)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			log.Println(err)
		}
		fetches.EachRecord(func(each *kgo.Record) {
			printRecord(int(each.Partition), each.Offset, each.Key, each.Value)
		})
		if job.settings["enable.auto.commit"] == "false" {
			commit(client, fetches.Records())
			client.AllowRebalance()
		}
	}
	return nil
}

func commit(client *kgo.Client, records []*kgo.Record) {
	if err := client.CommitRecords(context.Background(), records...); err != nil {
		log.Println(err)
		return
	}
	next := map[int32]int64{}
	for _, each := range records {
		next[each.Partition] = each.Offset + 1
	}
	for partition, offset := range next {
		fmt.Println("committed", partition, offset)
	}
}

func groupOptions(job job) ([]kgo.Opt, error) {
	report := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			for _, partition := range partitions[job.topic] {
				fmt.Println(event, partition)
			}
		}
	}
	options, err := connectionOptions(job)
	if err != nil {
		return nil, err
	}
	options = append(options, kgo.ConsumeTopics(job.topic), kgo.ConsumerGroup(job.group))
	// A listener takes the place of the default one, which commits.
	if len(job.settings) > 0 {
		options = append(options,
			kgo.OnPartitionsAssigned(report("assigned")),
			kgo.OnPartitionsRevoked(report("revoked")),
			kgo.OnPartitionsLost(report("revoked")))
	}
	for name, value := range job.settings {
		switch {
		case name == "partition.assignment.strategy":
			options = append(options, kgo.Balancers(balancers[value]))
		case name == "isolation.level":
			if job.readsCommitted() {
				options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
			}
		case name == "group.instance.id":
			options = append(options, kgo.InstanceID(value))
		case name == "enable.auto.commit" && value == "false":
			options = append(options, kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll())
		case durations[name] != nil:
			duration, err := time.ParseDuration(value + "ms")
			if err != nil {
				return nil, err
			}
			options = append(options, durations[name](duration))
		default:
			return nil, fmt.Errorf("this driver does not know %s=%s", name, value)
		}
	}
	return options, nil
}
