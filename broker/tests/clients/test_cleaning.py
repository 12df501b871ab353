"""On three nodes, cleaning forgets no id, and what it has deleted stays deleted."""

import pytest

from harness.admin import Admin
from harness.cleaning import QUICK_CLEANER, QUICK_COMPACTION
from harness.clients import Clients
from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.records import Record, numbered
from harness.waiting import eventually

PARTITIONS = range(3)
DEDUP = f"""
[topics.t]
partitions = {len(PARTITIONS)}
config = {{ "segment.ms" = 100 }}
dedup = {{ plugin = "builtin:guid", config = {{ pointer = "/n" }} }}
"""


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return QUICK_CLEANER


def test_deleted_records_are_still_duplicates_after_restarts_and_on_new_disks(
    cluster: Cluster, clients: Clients, admin: Admin
) -> None:
    deleted = numbered(range(300))
    fresh: list[Record] = []

    def resend() -> None:
        """With a new record, to show that the topic still takes those."""
        cluster.wait_until_in_sync("t")
        fresh.append(Record(value=b'{"n":"fresh-%d"}' % len(fresh)))
        clients.confluent.produce("t", 0, [*deleted, fresh[-1]])
        stored = [each.record for each in clients.confluent.read("t")]
        assert sorted(stored, key=repr) == fresh
        assert cluster.settled_tally("t")["duplicates"] == len(fresh) * len(deleted)

    cluster.apply(DEDUP)
    clients.confluent.produce("t", 0, deleted)
    assert all(admin.ends("t").values())
    assert all(node.holds("t", b'{"n": ') for node in cluster.nodes)
    admin.delete_records("t")
    eventually(
        "the segments to be deleted",
        lambda: not any(node.holds("t", b'{"n": ') for node in cluster.nodes),
        ASKING_PAUSE_S,
    )

    first, *others = cluster.nodes
    first.kill(*others)
    cluster.start()
    resend()

    cluster.restart_in_turn("t")
    resend()

    # After this no node has anything but what it copied, whichever of them leads.
    for node in cluster.nodes:
        node.stop()
        cluster.wait_until_replaced(node, "t")
        node.wipe()
        node.start()
        cluster.wait_until_in_sync("t")
    resend()


@pytest.mark.parametrize(
    "stage", ["", 'partitioner = { plugin = "builtin:murmur2" }'], ids=["plain", "pipeline"]
)
def test_a_record_stays_deleted_when_a_replica_that_missed_its_tombstone_leads(
    cluster: Cluster, clients: Clients, admin: Admin, stage: str
) -> None:
    config = ", ".join(f'"{name}" = "{value}"' for name, value in QUICK_COMPACTION.items())
    cluster.apply(f"[topics.t]\npartitions = {len(PARTITIONS)}\nconfig = {{ {config} }}\n{stage}")
    cluster.wait_until_in_sync("t")
    doomed = [Record(key=b"doomed-%d" % n, value=b"secret") for n in range(20)]
    kept = [Record(key=b"kept-%d" % n, value=b"public") for n in range(20)]
    away = cluster.others(cluster.controller())[0]

    def send(records: list[Record]) -> None:
        with clients.confluent.sender({"partitioner": "murmur2"}) as sender:
            for record in records:
                sender.send("t", record)
            sender.flush()

    def stored() -> set[Record]:
        return {each.record for each in clients.confluent.read("t")}

    send(doomed + kept)
    homes = {(each.partition, each.record.value) for each in clients.confluent.read("t")}
    assert len(homes) == 2 * len(PARTITIONS), "each partition should have both kinds"
    away.stop()
    cluster.wait_until_replaced(away, "t")
    # A log's last record is never cleaned, so it must not be a tombstone.
    send([*(Record(key=record.key) for record in doomed), *kept])
    eventually(
        "the others to clean the records and their tombstones",
        lambda: not any(node.holds("t", b"doomed") for node in cluster.others(away)),
        ASKING_PAUSE_S,
    )
    assert stored() == set(kept)
    assert away.holds("t", b"secret")

    away.start()
    cluster.wait_until_in_sync("t")
    admin.elect_preferred_leaders("t")
    eventually(f"node {away.id} to lead", lambda: cluster.led_by(away, "t"), ASKING_PAUSE_S)
    assert stored() == set(kept)
    assert not away.holds("t", b"secret")
