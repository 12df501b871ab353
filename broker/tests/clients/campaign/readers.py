"""Groups that follow the topics, and reads from a topic's start."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from campaign.history import Content, History, Place, Seen
from campaign.topics import EVENTS, GROUP, LETTERS, PARTITIONS, PLAIN, QUEUE, TABLE
from harness.confluent import IMPATIENT, QUICK_RECONNECT, READ_COMMITTED, Confluent, Settings
from harness.drivers import TUNABLE, Driver

MEMBERS = {EVENTS: TUNABLE, QUEUE: ["franz-go"], PLAIN: ["franz-go"], LETTERS: ["confluent-kafka"]}
SCAN_PAUSE_S, SCAN_PATIENCE_S = 1, 3


class Groups:
    """One for each topic but the table. Members stay until `exits` closes."""

    def __init__(self, drivers: Mapping[str, Driver], exits: ExitStack) -> None:
        settings = {
            "isolation.level": READ_COMMITTED,
            "enable.auto.commit": "false",
            "partition.assignment.strategy": "range",
        }
        self._members = [
            (
                topic,
                exits.enter_context(drivers[it].member(topic, f"{topic}-{GROUP}", settings)),
            )
            for topic, clients in MEMBERS.items()
            for it in clients
        ]

    def note(self, history: History) -> None:
        """Adds what they have read since the last call."""
        for topic, member in self._members:
            history.followed.setdefault(topic, []).extend(
                Seen(Place(topic, partition, offset), Content(record.key, record.value))
                for partition, offset, record in member.refresh().reads
            )
            member.reads.clear()


def keep_scanning(bootstrap: str, history: History, stopping: threading.Event) -> None:
    """Reads the cleaned topics from their starts, again and again."""
    settings: Settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
        "log_level": 2,
    }
    with closing(Consumer(IMPATIENT | QUICK_RECONNECT | settings)) as consumer:
        while not stopping.wait(SCAN_PAUSE_S):
            history.scans.append(_scan(consumer))


def _scan(consumer: Consumer) -> list[Seen]:
    unfinished = {(topic, index) for topic in (TABLE, QUEUE) for index in range(PARTITIONS)}
    consumer.assign([TopicPartition(*each, OFFSET_BEGINNING) for each in unfinished])
    found, deadline_s = [], time.monotonic() + SCAN_PATIENCE_S
    while unfinished and time.monotonic() < deadline_s:
        for message in consumer.consume(10_000, 0.1):
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            if topic is None or partition is None or offset is None:
                continue
            if (error := message.error()) is None:
                content = Content(message.key(), message.value())
                found.append(Seen(Place(topic, partition, offset), content))
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard((topic, partition))
    consumer.unassign()
    return found


def read_finally(bootstrap: str, history: History) -> None:
    for topic in (EVENTS, TABLE, PLAIN, LETTERS):
        history.final[topic] = [
            Seen(Place(topic, it.partition, it.offset), Content(it.record.key, it.record.value))
            for it in Confluent(bootstrap).read(topic)
        ]
