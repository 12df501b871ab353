package main

import (
	"context"
	"errors"

	"github.com/IBM/sarama"
)

type saramaClient struct{}

func (saramaClient) produce(job job, batches [][]record) error {
	// Without a config, the library takes its defaults.
	producer, err := sarama.NewSyncProducer(job.brokers, nil)
	if err != nil {
		return err
	}
	for _, batch := range batches {
		var messages []*sarama.ProducerMessage
		for _, each := range batch {
			message := &sarama.ProducerMessage{Topic: job.topic, Value: sarama.ByteEncoder(each.value)}
			if each.key != nil {
				message.Key = sarama.ByteEncoder(each.key)
			}
			messages = append(messages, message)
		}
		if err := producer.SendMessages(messages); err != nil {
			return err
		}
	}
	return producer.Close()
}

func (client saramaClient) consume(ctx context.Context, job job) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if job.readsCommitted() {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group, err := sarama.NewConsumerGroup(job.brokers, job.group, config)
	if err != nil {
		return err
	}
	// Each call lasts for one generation of the group.
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{job.topic}, client)
	}
	return errors.Join(err, group.Close())
}

func (saramaClient) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaClient) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaClient) ConsumeClaim(
	session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim,
) error {
	for each := range claim.Messages() {
		printRecord(int(each.Partition), each.Offset, each.Key, each.Value)
		session.MarkMessage(each, "")
	}
	return nil
}
