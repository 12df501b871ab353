"""Kafka Connect runs on Weirlog, and with the settings in docs/migrating.md its MirrorMaker 2
copies a topic and its groups' offsets from Apache Kafka."""

import json
import random
import re
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import ConfigResource

from harness.admin import Admin
from harness.cluster import Cluster
from harness.confluent import Confluent, Sender
from harness.connect import ASKING_PAUSE_S, Worker
from harness.isolation import Onlooker
from harness.jvm import REPOSITORY
from harness.records import Record, Stored
from harness.waiting import PATIENCE_S, eventually
from reference import kafka

GUIDE = REPOSITORY / "docs" / "migrating.md"
TOPIC = "orders"
PARTITIONS = range(4)
BACKLOG = 20_000
RECORDS_IN_A_TRICKLE = 10
KILL_TRIES = 5
DAY_MS = 86_400_000
# Weirlog would refuse the second, so the guide's settings must leave it behind.
TOPIC_SETTINGS = {"retention.ms": str(30 * DAY_MS), "compression.type": "zstd"}


def blocks(language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def source(tmp_path: Path) -> Iterator[str]:
    """The address of an Apache Kafka node."""
    settings = {"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}
    with kafka.serving(tmp_path / "kafka", 1, settings) as (address,):
        yield address


@pytest.fixture
def worker(cluster: Cluster, tmp_path: Path) -> Iterator[Worker]:
    (properties,) = blocks("properties")
    settings = dict(line.split("=", 1) for line in properties.splitlines())
    with closing(Worker(tmp_path, settings | {"bootstrap.servers": cluster.bootstrap})) as worker:
        worker.start()
        yield worker


def create(worker: Worker, name: str, source: str, target: str) -> None:
    """Creates one of the guide's connectors."""
    (config,) = (each["config"] for each in map(json.loads, blocks("json")) if each["name"] == name)
    config["source.cluster.bootstrap.servers"] = source
    config["target.cluster.bootstrap.servers"] = target
    worker.create(name, config)


class Feed:
    """Sends records with null, empty and binary parts, whose times are out of order."""

    def __init__(self, sender: Sender, rng: random.Random) -> None:
        self.sent = 0
        self._sender = sender
        self._rng = rng

    def send(self, count: int = RECORDS_IN_A_TRICKLE) -> None:
        for _ in range(count):
            names = self._rng.choices(["trace", "é"], k=self._rng.randrange(3))
            headers = (("n", b"%d" % self.sent), *((name, self._part()) for name in names))
            record = Record(key=self._part(), value=self._part(), headers=headers)
            timestamp_ms = int(time.time() * 1000) - self._rng.randrange(DAY_MS)
            self._sender.send(TOPIC, record, self._rng.choice(PARTITIONS), timestamp_ms)
            self.sent += 1
        self._sender.flush()

    def _part(self) -> bytes | None:
        return self._rng.choice([None, b"", self._rng.randbytes(8), self._rng.randbytes(300)])


def abort_some_records(bootstrap: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": "x", "log_level": 2})
    with closing(producer):
        producer.init_transactions(PATIENCE_S)
        producer.begin_transaction()
        for partition in PARTITIONS:
            producer.produce(TOPIC, b"aborted", partition=partition)
        assert producer.flush(PATIENCE_S) == 0
        producer.abort_transaction(PATIENCE_S)


def without_offsets(stored: list[Stored]) -> list[tuple[int, int, Record]]:
    return [(each.partition, each.timestamp_ms, each.record) for each in stored]


def commit(bootstrap: str, group: str, offsets: dict[int, int]) -> None:
    with Confluent(bootstrap).consumer(group) as consumer:
        positions = [TopicPartition(TOPIC, index, offset) for index, offset in offsets.items()]
        consumer.commit(offsets=positions, asynchronous=False)


def unread(stored: list[Stored], offsets: dict[int, int]) -> set[Record]:
    return {each.record for each in stored if each.offset >= offsets[each.partition]}


@pytest.mark.slow
def test_mirror_maker_copies_each_record_once_through_a_kill_and_then_the_groups_offsets(
    worker: Worker, source: str, cluster: Cluster, admin: Admin, rng: random.Random
) -> None:
    with (
        closing(Admin(source)) as source_admin,
        Confluent(source).sender() as sender,
        closing(Onlooker(cluster.bootstrap)) as onlooker,
    ):
        source_admin.create(TOPIC, len(PARTITIONS), TOPIC_SETTINGS)
        feed = Feed(sender, rng)
        feed.send(BACKLOG // 2)
        abort_some_records(source)
        feed.send(BACKLOG // 2)

        worker.wait_until_ready()
        create(worker, "records", source, cluster.bootstrap)
        eventually(
            "the connector to create the topic",
            lambda: TOPIC in admin.client.list_topics(timeout=PATIENCE_S).topics,
            ASKING_PAUSE_S,
        )
        cluster.wait_until_in_sync(TOPIC)
        with Confluent(cluster.bootstrap).reader(TOPIC) as tail:
            # The new process must resume after what was committed, and repeat what was not.
            tail.read_until(1)
            for _ in range(KILL_TRIES):
                opened = onlooker.wait_until_open(TOPIC, PARTITIONS, feed.send)
                worker.kill()
                worker.start()
                feed.send(BACKLOG // 10)
                tail.read_until(feed.sent)
                if onlooker.was_aborted(TOPIC, opened):
                    break
            else:
                pytest.fail("no kill hit a transaction")

        originals, copies = Confluent(source).read(TOPIC), onlooker.read(TOPIC)
        print(f"{len(copies)} records were copied, and {len(onlooker.aborted(TOPIC))} aborted")
        assert len(originals) == feed.sent
        assert without_offsets(copies) == without_offsets(originals)
        (described,) = admin.client.describe_configs([ConfigResource("topic", TOPIC)]).values()
        assert described.result(PATIENCE_S)["retention.ms"].value == TOPIC_SETTINGS["retention.ms"]

        ends = source_admin.ends(TOPIC)
        behind = {index: end - 100 for index, end in ends.items()}
        commit(source, "billing", ends)
        commit(source, "audit", behind)
        create(worker, "groups", source, cluster.bootstrap)

        past_copies = {each.partition: each.offset + 1 for each in copies}
        eventually(
            "billing to be just past the last copies, and audit to have offsets",
            lambda: (
                admin.committed("billing", TOPIC) == past_copies
                and len(admin.committed("audit", TOPIC)) == len(PARTITIONS)
            ),
            ASKING_PAUSE_S,
        )
        # A group that is behind may read some records again, but must skip none.
        due, left = unread(originals, behind), unread(copies, admin.committed("audit", TOPIC))
        print(f"audit had {len(due)} records to read in Kafka, and has {len(left)} here")
        assert left >= due
        assert worker.states("records") == worker.states("groups") == ["RUNNING", "RUNNING"]
