"""The retention and compaction stages, on three processes."""

import json
import random
import re
import time
from collections import defaultdict
from collections.abc import Iterable

import pytest
from confluent_kafka import TopicPartition

from harness import dns
from harness.admin import Admin
from harness.cleaning import QUICK_CLEANER
from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.confluent import NOW, Confluent
from harness.modules import trapping_compaction
from harness.records import Record, numbered
from harness.waiting import eventually

QUAKES = dns.DATA.with_name("earthquakes.jsonl")
DAY_MS = 24 * 60 * 60 * 1000
TABLE = 'config."cleanup.policy" = "compact"'
QUICKLY = 'config."max.compaction.lag.ms" = 300\nconfig."delete.retention.ms" = 100'
HIGHEST = 'compaction = { plugin = "builtin:highest-version", config.pointer = "/v" }'


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    # So small that the groups of a few dozen records go through the scratch file.
    return QUICK_CLEANER | {"log.cleaner.dedupe.buffer.size": "1024"}


def topic(name: str, *lines: str) -> str:
    return "\n".join([f"[topics.{name}]", *lines, ""])


def keep_last(count: int) -> str:
    return f'compaction = {{ plugin = "builtin:keep-last", config.count = {count} }}'


def versions(key: bytes, *numbers: int) -> list[Record]:
    return [Record(key=key, value=b'{"v":%d}' % number) for number in numbers]


def send(cluster: Cluster, name: str, records: Iterable[Record], time_ms: int = NOW) -> None:
    with Confluent(cluster.bootstrap).sender() as sender:
        for record in records:
            sender.send(name, record, timestamp_ms=time_ms)
        sender.flush()


def stored(cluster: Cluster, name: str = "t") -> list[Record]:
    return [each.record for each in Confluent(cluster.bootstrap).read(name)]


def clean(cluster: Cluster, name: str = "t") -> list[int]:
    """How many records each node has kept."""
    report = cluster.report("topic", "clean", name)
    assert report["complete"], report
    replicas = [each for partition in report["partitions"] for each in partition["replicas"]]
    return [
        sum(each["kept"]["records"] for each in replicas if each["node"] == node.id)
        for node in cluster.nodes
    ]


def test_the_highest_version_survives_a_lower_one_that_arrives_later(cluster: Cluster) -> None:
    cluster.apply(topic("t", TABLE, QUICKLY, HIGHEST))
    with Confluent(cluster.bootstrap).reader("t") as reader:
        send(cluster, "t", versions(b"k", 1, 3, 2))
        reader.read_until(1)
        eventually("a pass", lambda: stored(cluster) == versions(b"k", 3), ASKING_PAUSE_S)
        # This consumer may be past what is now the log's end.
        send(cluster, "t", versions(b"other", 1))
        while reader.stored[-1].record.key != b"other":
            reader.read_until(len(reader.stored) + 1)
    assert Confluent(cluster.bootstrap).read("t")[0].offset == 1


def test_deletion_follows_the_slow_group_up_to_the_hard_cap(cluster: Cluster, admin: Admin) -> None:
    stage = 'retention = { plugin = "builtin:consumed", config.groups = ["fast", "slow"] }'
    cluster.apply(topic("t", 'config."retention.ms" = "30d"', stage))
    send(cluster, "t", numbered(range(10)), int(time.time() * 1000) - 20 * DAY_MS)
    cluster.weirlog("group", "reset", "fast", "--topic", "t", "--to-latest")
    with pytest.raises(RuntimeError, match='group "slow" has committed no offset'):
        cluster.weirlog("topic", "clean", "t")
    send(cluster, "t", numbered(range(10, 20)))
    cluster.weirlog("group", "reset", "fast", "--topic", "t", "--to-latest")
    with Confluent(cluster.bootstrap).consumer("slow") as consumer:
        consumer.commit(offsets=[TopicPartition("t", 0, 1000)], asynchronous=False)
    assert clean(cluster) == [20] * 3, "the log has never reached that offset"
    cluster.weirlog("group", "reset", "slow", "--topic", "t", "--to-offset", "4")
    eventually("the start to follow", lambda: admin.starts("t") == {0: 4}, ASKING_PAUSE_S)
    assert clean(cluster) == [16] * 3

    cluster.weirlog("topic", "alter", "t", "--set", "retention.ms=10d")
    assert clean(cluster) == [10] * 3
    assert stored(cluster) == numbered(range(10, 20))


def test_a_backfill_stays_and_one_far_future_time_neither_purges_nor_pins(cluster: Cluster) -> None:
    config = 'config = { "retention.ms" = -1, "message.timestamp.after.max.ms" = "100years" }'
    stage = 'retention = { plugin = "builtin:event-time", config.max_age = "7d" }'
    cluster.apply(topic("t", config, stage))
    last_year = int(time.time() * 1000) - 365 * DAY_MS

    def segment(*days: int) -> int:
        for day in days:
            send(cluster, "t", numbered(range(day, day + 1)), last_year + day * DAY_MS)
        (kept,) = set(clean(cluster))
        return kept

    assert [segment(0, 1), segment(2, 20_000, 3), segment(4, 5)] == [2, 5, 7]
    assert segment(20, 21) == 2
    assert stored(cluster) == numbered(range(20, 22))


def test_a_tombstoned_value_leaves_every_file_of_an_idle_topic(cluster: Cluster) -> None:
    # Moved records pass through the outbox's files.
    placed = 'partitions = 3\npartitioner.plugin = "builtin:jump-hash"'
    cluster.apply(topic("t", TABLE, QUICKLY, placed, keep_last(2)))
    keys = [b"doomed-%d" % number for number in range(30)]
    send(cluster, "t", [*(Record(key=key, value=b"secret") for key in keys), *versions(b"k", 1)])
    assert cluster.settled_tally("t")["moved"] > 0
    assert all(node.holds("t", b"secret") for node in cluster.nodes)
    send(cluster, "t", [Record(key=key) for key in keys])

    def is_gone(text: bytes) -> bool:
        return not any(node.holds("t", text, "*") for node in cluster.nodes)

    eventually("the values to go", lambda: is_gone(b"secret"), ASKING_PAUSE_S)
    eventually("the tombstones to go", lambda: is_gone(b"doomed"), ASKING_PAUSE_S)
    assert stored(cluster) == versions(b"k", 1)


@pytest.mark.slow
def test_a_replica_that_was_away_for_several_passes_and_a_swap_leads_with_the_same_records(
    cluster: Cluster, admin: Admin
) -> None:
    settings = f'partitions = 3\n{TABLE}\nconfig."delete.retention.ms" = 0'
    cluster.apply(topic("t", settings, keep_last(2)))
    keys = [b"key-%d" % number for number in range(40)]
    send(cluster, "t", [Record(key=b"doomed-" + key, value=b"secret") for key in keys])
    send(cluster, "t", [record for key in keys for record in versions(key, 9, 7)])
    assert clean(cluster) == [120] * 3
    away = cluster.others(cluster.controller())[0]
    away.stop()
    cluster.wait_until_replaced(away, "t")

    send(cluster, "t", [Record(key=b"doomed-" + key) for key in keys])
    send(cluster, "t", [record for key in keys for record in versions(key, 1)])
    assert f"on node {away.id} may hold".encode() in cluster.weirlog("topic", "clean", "t")
    cluster.apply(topic("t", settings, HIGHEST))
    for _ in range(2):
        assert not cluster.report("topic", "clean", "t")["complete"]
    left = Confluent(cluster.bootstrap).read("t")
    # Version 9 went under the first plugin, which the replica will never run.
    assert {each.record for each in left} == {versions(key, 7)[0] for key in keys}
    assert away.holds("t", b"secret")

    away.start()
    cluster.wait_until_in_sync("t")
    admin.elect_preferred_leaders("t")
    eventually(f"node {away.id} to lead", lambda: cluster.led_by(away, "t"), ASKING_PAUSE_S)
    assert Confluent(cluster.bootstrap).read("t") == left
    assert clean(cluster) == [40] * 3
    assert not away.holds("t", b"doomed", "*")
    cluster.check_replicas("t", 40)


def test_a_plugin_that_traps_keeps_its_data_says_so_and_holds_up_no_other_topic(
    cluster: Cluster,
) -> None:
    cluster.save("traps.wasm", trapping_compaction())
    broken = topic("t", TABLE, QUICKLY, 'compaction.plugin = "traps.wasm"')
    cluster.apply(broken + topic("u", TABLE, QUICKLY, keep_last(1)) + topic("v", TABLE, QUICKLY))
    send(cluster, "t", versions(b"k", 1, 2, 3))

    def troubles() -> list[dict[str, object]]:
        return list(cluster.partitions("t")[0]["status"]["troubles"])

    eventually("the fault", troubles, ASKING_PAUSE_S)
    assert [(each["stage"], each["is_fault"]) for each in troubles()] == [("compaction", True)]
    faults = r'^weirlog_stage_faults_total{topic="t",stage="compaction"} [1-9]'
    assert any(re.search(faults, node.metrics(), re.MULTILINE) for node in cluster.nodes)
    for other in "uv":
        send(cluster, other, versions(b"k", 1, 2, 3))
    eventually(
        "the other topics' passes",
        lambda: stored(cluster, "u") == stored(cluster, "v") == versions(b"k", 3),
        ASKING_PAUSE_S,
    )
    assert stored(cluster) == versions(b"k", 1, 2, 3)


@pytest.mark.skipif(not QUAKES.exists(), reason=f"the input {QUAKES} is absent")
def test_shuffled_earthquakes_compact_to_each_networks_newest_or_last_three(
    cluster: Cluster, rng: random.Random
) -> None:
    common = f"partitions = 4\n{TABLE}"
    newest = HIGHEST.replace("/v", "/properties/updated")
    cluster.apply(topic("newest", common, newest) + topic("last", common, keep_last(3)))
    lines = QUAKES.read_bytes().splitlines()
    rng.shuffle(lines)
    path, by_network = cluster.save("shuffled.jsonl", b"\n".join(lines)), defaultdict(list)
    for line in lines:
        by_network[json.loads(line)["properties"]["net"]].append(line)

    def updated(line: bytes) -> int:
        return int(json.loads(line)["properties"]["updated"])

    for name, count, expected in [
        ("newest", 12, {max(reversed(some), key=updated) for some in by_network.values()}),
        ("last", 34, {line for some in by_network.values() for line in some[-3:]}),
    ]:
        cluster.weirlog("produce", name, path, "--key-pointer", "/properties/net")
        assert clean(cluster, name) == [count] * 3
        assert {record.value for record in stored(cluster, name)} == expected
        cluster.check_replicas(name, count)


def test_removed_records_are_still_duplicates_and_their_producer_goes_on(cluster: Cluster) -> None:
    erase = 'plugin = "builtin:erase", config = { pointer = "/n", values = [7, 8, 9] }'
    stages = [
        'config = { "cleanup.policy" = "delete", "retention.ms" = -1 }',
        'dedup = { plugin = "builtin:guid", config.pointer = "/n" }',
        'retention = { plugin = "builtin:consumed", config.groups = ["g"] }',
        f"compaction = {{ {erase} }}",
    ]
    cluster.apply(topic("t", *stages))
    with Confluent(cluster.bootstrap).sender() as sender:

        def produce(numbers: range) -> None:
            for record in numbered(numbers):
                sender.send("t", record)
            sender.flush()

        produce(range(10))
        cluster.weirlog("group", "reset", "g", "--topic", "t", "--to-offset", "5")
        assert clean(cluster) == [2] * 3
        produce(range(11))
        cluster.restart_in_turn("t")
        produce(range(12))
    assert stored(cluster) == [*numbered(range(5, 7)), *numbered(range(10, 12))]
    assert cluster.settled_tally("t")["duplicates"] == 21
