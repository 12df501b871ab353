"""Drives confluent-kafka, as harness/drivers.py describes."""

import sys
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_transactor import transact
from driving import Batch, Membership, given_settings, main, report, report_record

MOST_RECORDS_A_COMMIT = 100


def produce(bootstrap: str, topic: str, batches: list[Batch]) -> None:
    producer = Producer({"bootstrap.servers": bootstrap} | given_settings())
    outcomes: list[KafkaError | None] = []
    for batch in batches:
        for key, value in batch:
            producer.produce(topic, value, key, on_delivery=lambda error, _: outcomes.append(error))
        producer.flush()
    for error in outcomes:
        if error is not None:
            raise KafkaException(error)


def consume(member: Membership) -> None:
    uncommitted: dict[int, int] = {}

    def on_assign(_: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            report("assigned", each.partition)

    def on_revoke(_: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            uncommitted.pop(each.partition, None)
            report("revoked", each.partition)

    settings = {
        "bootstrap.servers": member.bootstrap,
        "group.id": member.group,
        "auto.offset.reset": "earliest",
    }
    with closing(Consumer(settings | member.settings)) as consumer:
        consumer.subscribe([member.topic], on_assign=on_assign, on_revoke=on_revoke)
        while not member.ended.is_set():
            for count in range(MOST_RECORDS_A_COMMIT):
                message = consumer.poll(0 if count else 0.1)
                if message is None:
                    break
                if message.error():
                    print(message.error(), file=sys.stderr)
                    continue
                partition, offset = message.partition(), message.offset()
                assert partition is not None
                assert offset is not None
                report_record(partition, offset, message.key(), message.value())
                uncommitted[partition] = offset + 1
            if uncommitted and member.settings.get("enable.auto.commit") == "false":
                commit(consumer, [TopicPartition(member.topic, *at) for at in uncommitted.items()])
                uncommitted.clear()


def commit(consumer: Consumer, offsets: list[TopicPartition]) -> None:
    try:
        outcomes = consumer.commit(offsets=offsets, asynchronous=False)
    except KafkaException as error:
        print(error, file=sys.stderr)
        return
    for each in outcomes:
        if each.error is None:
            report("committed", each.partition, each.offset)


if __name__ == "__main__":
    if sys.argv[1] == "transact":
        transact(*sys.argv[2:])
    else:
        main(produce, consume)
