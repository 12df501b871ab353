"""A node alone, on a disk that really fills."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import KafkaError

from campaign.hosts import full_disk, give_disk
from conftest import required_path
from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.drivers import Driver
from harness.records import Record, numbered
from harness.waiting import eventually

pytestmark = pytest.mark.usefixtures("hosts")

DISK_BYTES = 80 << 20
FULL = "is full, and takes no record"


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(required_path("WEIRLOG_BIN"), tmp_path, 1)
    give_disk(cluster.nodes[0], DISK_BYTES)
    with cluster.running():
        yield cluster


def assert_refuses_and_serves(cluster: Cluster, records: list[Record]) -> None:
    client = Confluent(cluster.bootstrap)
    with client.sender({"enable.idempotence": False, "retries": 0}) as sender:
        sender.send("t", Record(key=b"refused", value=b"refused"))
        assert sender.refusal().code() == KafkaError.KAFKA_STORAGE_ERROR
    assert [each.record for each in client.read("t")] == records


def test_a_full_disk_refuses_writes_serves_reads_and_takes_the_retries_when_there_is_room(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    [node], client, records = cluster.nodes, Confluent(cluster.bootstrap), numbered(range(200))
    cluster.apply('[topics.t]\ndedup.plugin = "builtin:content-hash"')
    client.produce("t", 0, records[:100])
    with client.sender() as sender:
        with full_disk(node):
            eventually("the node to notice", lambda: FULL in node.log.read_text())
            for record in records[50:]:
                sender.send("t", record)
            assert_refuses_and_serves(cluster, records[:100])
            node.kill()
            node.start()
            assert_refuses_and_serves(cluster, records[:100])
            with drivers["franz-go"].member("t", "g", {"enable.auto.commit": "false"}) as member:
                member.wait_until("to commit", lambda: (0, 100) in member.commits)
        sender.flush()
    assert [each.record for each in client.read("t")] == records
    node.stop()
    assert node.verified_ends("t")[0] >= len(records)


def test_a_disk_that_records_have_filled_has_room_again_once_they_are_deleted(
    cluster: Cluster,
) -> None:
    [node], client, records = cluster.nodes, Confluent(cluster.bootstrap), numbered(range(10))
    cluster.create("t")
    cluster.create("bulk")
    client.produce("t", 0, records[:5])
    with client.sender() as sender:
        for _ in range(DISK_BYTES >> 18):
            sender.send("bulk", Record(key=b"bulk", value=bytes(1 << 18)))
        eventually("the disk to fill", lambda: FULL in node.log.read_text())
        assert_refuses_and_serves(cluster, records[:5])
        cluster.weirlog("topic", "delete", "bulk")
    client.produce("t", 0, records[5:])
    assert [each.record for each in client.read("t")] == records
