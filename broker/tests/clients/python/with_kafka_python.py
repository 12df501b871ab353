"""Drives kafka-python, as harness/drivers.py describes."""

from contextlib import closing

from driving import Batch, Membership, main, report_record
from kafka import KafkaConsumer, KafkaProducer


def produce(bootstrap: str, topic: str, batches: list[Batch]) -> None:
    with closing(KafkaProducer(bootstrap_servers=bootstrap.split(","))) as producer:
        for batch in batches:
            for outcome in [producer.send(topic, value, key) for key, value in batch]:
                outcome.get()


def consume(member: Membership) -> None:
    consumer = KafkaConsumer(
        member.topic,
        bootstrap_servers=member.bootstrap.split(","),
        group_id=member.group,
        auto_offset_reset="earliest",
        **member.keywords,
    )
    with closing(consumer):
        while not member.ended.is_set():
            for records in consumer.poll(timeout_ms=100).values():
                for each in records:
                    report_record(each.partition, each.offset, each.key, each.value)


if __name__ == "__main__":
    main(produce, consume)
