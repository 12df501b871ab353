"""Clients hash keys differently, and a pipeline makes them agree."""

from collections import Counter

import pytest

from harness.clients import Clients
from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.drivers import Driver
from harness.java import place
from harness.records import Record, Stored
from harness.waiting import eventually

PRODUCERS = ("java", "confluent-kafka", "sarama")
PARTITIONS = 6
KEYS = [b"customer-%d" % n for n in range(100)]


@pytest.fixture
def node_count() -> int:
    return 3


def send_with_each(
    cluster: Cluster, drivers: dict[str, Driver], topic: str, records: list[Record]
) -> dict[str, int]:
    """Gives the topic's tally, once every record has met its fate."""
    for name in PRODUCERS:
        drivers[name].produce(topic, records)

    def is_settled() -> bool:
        tally = cluster.settled_tally(topic)
        return tally["stored"] + tally["duplicates"] >= len(PRODUCERS) * len(records)

    # sarama's default is acks=1, which waits neither for replicas nor for a move.
    eventually(f"the records of {topic} to settle", is_settled, ASKING_PAUSE_S)
    return cluster.settled_tally(topic)


def read(clients: Clients, topic: str, count: int) -> list[Stored]:
    eventually(f"{count} records", lambda: len(clients.confluent.read(topic)) >= count)
    return clients.confluent.read(topic)


def test_a_record_sent_by_java_and_resent_by_confluent_kafka_and_sarama_is_stored_once(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients
) -> None:
    cluster.apply(f"""
        [topics.t]
        partitions = {PARTITIONS}
        dedup = {{ plugin = "builtin:guid", config = {{ pointer = "/id" }} }}
    """)
    keys = [*KEYS, *[None] * 100]
    records = [Record(key=key, value=b'{"id":%d}' % n) for n, key in enumerate(keys)]

    tally = send_with_each(cluster, drivers, "t", records)
    assert (tally["received"], tally["stored"], tally["duplicates"]) == (600, 200, 400)
    assert Counter(each.record for each in read(clients, "t", 200)) == Counter(records)


def test_with_murmur2_a_key_has_one_partition_whichever_client_sends_it(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients, java_class_path: str
) -> None:
    cluster.apply(f"""
        [topics.plain]
        partitions = {PARTITIONS}

        [topics.placed]
        partitions = {PARTITIONS}
        partitioner = {{ plugin = "builtin:murmur2" }}
    """)
    records = [Record(key=key, value=b"v") for key in KEYS]
    for name in PRODUCERS:
        drivers[name].produce("plain", records)
    send_with_each(cluster, drivers, "placed", records)

    def copies(topic: str) -> Counter[tuple[bytes | None, int]]:
        return Counter((each.record.key, each.partition) for each in read(clients, topic, 300))

    assert len(copies("plain")) > 2 * len(KEYS), "left alone, the three should disagree"
    assert copies("placed") == dict.fromkeys(place(java_class_path, KEYS, PARTITIONS).items(), 3)
