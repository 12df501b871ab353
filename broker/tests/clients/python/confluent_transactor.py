"""Drives confluent-kafka's transactions, as harness/transactor.py describes."""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from driving import decode, report, report_record

FENCING = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)


class Transactor:
    def __init__(self, bootstrap: str, transactional_id: str, timeout_ms: str) -> None:
        self._bootstrap = bootstrap
        self._consumer: Consumer | None = None
        self._first_taken: dict[int, TopicPartition] = {}
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "transactional.id": transactional_id,
                "transaction.timeout.ms": timeout_ms,
                "linger.ms": 1000,
            }
        )

    def subscribe(self, topic: str, group: str) -> None:
        self._consumer = Consumer(
            {
                "bootstrap.servers": self._bootstrap,
                "group.id": group,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
            }
        )
        self._consumer.subscribe([topic])

    def obey(self, words: list[bytes]) -> None:
        match words:
            case [b"init"]:
                self._producer.init_transactions()
            case [b"begin"]:
                self._producer.begin_transaction()
                self._first_taken.clear()
            case [b"send", topic, *rest]:
                self._send(topic.decode(), rest)
            case [b"take", count]:
                self._take(int(count))
            case [b"commit"]:
                self._producer.commit_transaction()
            case [b"abort"]:
                self._producer.abort_transaction()
                for position in self._first_taken.values():
                    assert self._consumer is not None
                    self._consumer.seek(position)
            case _:
                raise ValueError(f"there is no command {words}")

    def _send(self, topic: str, words: list[bytes]) -> None:
        outcomes: list[KafkaError | None] = []
        for partition, key, value in zip(words[::3], words[1::3], words[2::3], strict=True):
            self._producer.produce(
                topic,
                decode(value),
                decode(key),
                int(partition),
                on_delivery=lambda error, _: outcomes.append(error),
            )
        self._producer.flush()
        for error in outcomes:
            if error is not None:
                raise KafkaException(error)

    def _take(self, count: int) -> None:
        assert self._consumer is not None
        following: dict[int, TopicPartition] = {}
        for message in self._consumer.consume(count):
            if message.error():
                raise KafkaException(message.error())
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            assert topic is not None
            assert partition is not None
            assert offset is not None
            report_record(partition, offset, message.key(), message.value())
            self._first_taken.setdefault(partition, TopicPartition(topic, partition, offset))
            following[partition] = TopicPartition(topic, partition, offset + 1)
        group = self._consumer.consumer_group_metadata()
        self._producer.send_offsets_to_transaction(list(following.values()), group)


def transact(bootstrap: str, transactional_id: str, timeout_ms: str, *topic_and_group: str) -> None:
    transactor = Transactor(bootstrap, transactional_id, timeout_ms)
    if topic_and_group:
        transactor.subscribe(*topic_and_group)
    for line in sys.stdin.buffer:
        try:
            transactor.obey(line.split())
            report("ok")
        except KafkaException as error:
            report("fenced" if error.args[0].code() in FENCING else "failed", error)
