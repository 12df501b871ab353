package main

import (
	"context"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct{}

func (kafkaGo) produce(job job, batches [][]record) error {
	writer := kafka.Writer{Addr: kafka.TCP(job.brokers...), Topic: job.topic}
	for _, batch := range batches {
		var messages []kafka.Message
		for _, each := range batch {
			messages = append(messages, kafka.Message{Key: each.key, Value: each.value})
		}
		if err := writer.WriteMessages(context.Background(), messages...); err != nil {
			return err
		}
	}
	return writer.Close()
}

func (kafkaGo) consume(ctx context.Context, job job) error {
	config := kafka.ReaderConfig{Brokers: job.brokers, Topic: job.topic, GroupID: job.group}
	if job.readsCommitted() {
		config.IsolationLevel = kafka.ReadCommitted
	}
	reader := kafka.NewReader(config)
	for {
		each, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return reader.Close()
		}
		if err != nil {
			return err
		}
		printRecord(each.Partition, each.Offset, each.Key, each.Value)
	}
}
