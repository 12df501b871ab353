"""confluent-kafka, which wraps a current librdkafka."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple, cast

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)

from harness.records import Headers, Record, Stored, by_partition
from harness.waiting import PATIENCE_S, eventually

Settings = dict[str, str | int | bool]

# The default backoff grows to 10 s, which a test of restarts would spend idle.
QUICK_RECONNECT: Settings = {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 200}
# By default a client waits a minute for a silent node, and five before it asks who leads.
IMPATIENT: Settings = {
    "request.timeout.ms": 1000,
    "socket.timeout.ms": 1500,
    "socket.connection.setup.timeout.ms": 1000,
    "topic.metadata.refresh.interval.ms": 500,
    "metadata.max.age.ms": 900_000,
}
ANY_PARTITION = -1
NOW = 0
READ_COMMITTED, READ_UNCOMMITTED = "read_committed", "read_uncommitted"


class Ack(NamedTuple):
    """Where the producer was told that a record went, and when, by the monotonic clock."""

    partition: int
    offset: int
    value: bytes | None
    at_s: float


class Sender:
    """A producer that notes every outcome."""

    def __init__(self, bootstrap: str, settings: Settings) -> None:
        self.acks: list[Ack] = []
        self.connection_errors = 0
        self._failures: list[KafkaError] = []
        self._producer = Producer(
            {"bootstrap.servers": bootstrap, "error_cb": self._on_error, "log_level": 2}
            | QUICK_RECONNECT
            | settings
        )

    def send(
        self, topic: str, record: Record, partition: int = ANY_PARTITION, timestamp_ms: int = NOW
    ) -> None:
        """Queues a record, and waits for room if the queue is full."""

        def queued() -> bool:
            try:
                self._producer.produce(
                    topic,
                    key=record.key,
                    value=record.value,
                    headers=list(record.headers),
                    partition=partition,
                    timestamp=timestamp_ms,
                    on_delivery=self._on_delivery,
                )
            except BufferError:
                self.poll()
                return False
            return True

        eventually("room in the producer's queue", queued)

    def wait(self, seconds: float) -> None:
        """Takes in outcomes for that long, or until every record has one."""
        self._producer.flush(seconds)
        self.poll()

    def wait_for_an_answer(self) -> None:
        """Returns the moment that another outcome arrives, if any is due."""
        if len(self.poll()._producer):
            self._producer.poll(PATIENCE_S)
        self.poll()

    def refusal(self) -> KafkaError:
        """Waits for the outcome of the one record in flight, which must be a failure."""
        self._producer.flush(PATIENCE_S)
        assert self._failures, f"the record did not fail; the acknowledgements are {self.acks}"
        return self._failures.pop()

    def poll(self) -> "Sender":
        """Takes in the outcomes that have arrived."""
        self._producer.poll(0)
        assert not self._failures, f"the producer failed: {self._failures[0]}"
        return self

    def flush(self) -> None:
        """Waits until every record is acknowledged."""
        left = self._producer.flush(PATIENCE_S)
        self.poll()
        assert left == 0, f"{left} records have no outcome after {PATIENCE_S} s"

    def close(self) -> None:
        self._producer.purge()
        self._producer.close()

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            partition, offset = message.partition(), message.offset()
            assert partition is not None
            # At acks=0 a record is only sent: nothing is acknowledged, and it has no offset.
            if offset is not None:
                self.acks.append(Ack(partition, offset, message.value(), time.monotonic()))
        else:
            self._failures.append(error)

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            self._failures.append(error)
        elif error.code() in (KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN):
            self.connection_errors += 1


class Reader:
    """A consumer of every partition of a topic, which fails if it is sent out of range."""

    def __init__(self, consumer: Consumer, topic: str, start: int) -> None:
        self.stored: list[Stored] = []
        self._consumer = consumer
        self._unfinished = set(consumer.list_topics(topic, PATIENCE_S).topics[topic].partitions)
        assert self._unfinished, f"there is no topic {topic}"
        consumer.assign([TopicPartition(topic, p, start) for p in self._unfinished])

    def read_to_end(self) -> None:
        eventually("the end of every partition", lambda: not self._poll()._unfinished)

    def read_until(self, count: int) -> None:
        eventually(f"{count} records", lambda: len(self._poll().stored) >= count)

    def _poll(self) -> "Reader":
        for message in self._consumer.consume(10_000, 0.02):
            error, partition, offset = message.error(), message.partition(), message.offset()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            assert partition is not None
            assert offset is not None
            if error is not None:
                self._unfinished.discard(partition)
                continue
            headers = cast(Headers, tuple(message.headers() or ()))
            record = Record(key=message.key(), value=message.value(), headers=headers)
            self.stored.append(Stored(partition, offset, message.timestamp()[1], record))
        return self


class Confluent:
    """Makes producers and consumers for one cluster."""

    def __init__(self, bootstrap: str, isolation: str = READ_COMMITTED) -> None:
        self._bootstrap = bootstrap
        self._isolation = isolation

    def sender(self, settings: Settings | None = None) -> closing[Sender]:
        """An idempotent producer, unless the settings say otherwise."""
        return closing(Sender(self._bootstrap, {"enable.idempotence": True, **(settings or {})}))

    def consumer(self, group: str = "unused") -> closing[Consumer]:
        settings: Settings = {
            "bootstrap.servers": self._bootstrap,
            # The library insists on a group, even where partitions are assigned by hand.
            "group.id": group,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": self._isolation,
            "check.crcs": True,
            "fetch.wait.max.ms": 100,
            "log_level": 2,
        }
        return closing(Consumer(settings | QUICK_RECONNECT))

    @contextmanager
    def reader(self, topic: str, start: int = OFFSET_BEGINNING) -> Iterator[Reader]:
        with self.consumer() as consumer:
            yield Reader(consumer, topic, start)

    def produce(
        self,
        topic: str,
        partition: int,
        records: Sequence[Record],
        *,
        codec: str = "none",
        acks: str = "all",
    ) -> None:
        idempotent = acks == "all"
        with self.sender(
            {"compression.type": codec, "acks": acks, "enable.idempotence": idempotent}
        ) as sender:
            for record in records:
                sender.send(topic, record, partition)
            sender.flush()

    def read(self, topic: str, start: int = OFFSET_BEGINNING) -> list[Stored]:
        with self.reader(topic, start) as reader:
            reader.read_to_end()
            return by_partition(reader.stored)
