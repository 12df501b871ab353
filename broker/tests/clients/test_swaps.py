"""Plugins are swapped under load on three processes, while leaders are killed."""

import os
import random
import time
from collections import Counter

import pytest

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.modules import first_header
from harness.records import Record
from harness.resends import DEDUPS, PARTITIONERS, Resends, pipeline, resending, stored_ids
from harness.waiting import PATIENCE_S, eventually

SWAPS = int(os.environ.get("WEIRLOG_SWAPS", "10"))
SWAPS_FOR_EACH_KILL = 10
RECORDS_A_SECOND = 500


@pytest.fixture
def node_count() -> int:
    return 3


def apply_during_a_kill(cluster: Cluster, text: str, within_s: float, rng: random.Random) -> None:
    """The node that is killed leads partitions, and may be the controller or the one asked."""
    cluster.wait_until_in_sync("t")
    leader = rng.choice([node for node in cluster.nodes if cluster.led_by(node, "t")])
    path = cluster.save("pipeline.toml", text)
    with cluster.spawn(rng.choice(cluster.nodes).address, "apply", path) as apply:
        time.sleep(rng.uniform(0, within_s))
        leader.kill()
        status = apply.wait(PATIENCE_S)
    print(f"node {leader.id} was killed, and apply ended with {status}")
    assert status in (0, 1)
    if status != 0:
        survivor = cluster.others(leader)[0].address
        eventually("the swap", lambda: cluster.spawn(survivor, "apply", path).wait() == 0)
    leader.start()


def swap_under_load(cluster: Cluster, files: list[str], rng: random.Random) -> Resends:
    cluster.save("own.wasm", first_header())
    for text in files:
        # A debug build would take long to compile them beside the load.
        cluster.report("apply", "--dry-run", cluster.save("pipeline.toml", text))
    cluster.apply(files[0])
    with resending(Confluent(cluster.bootstrap), rng, RECORDS_A_SECOND) as load:
        took_s = 0.0
        for swap in range(1, SWAPS + 1):
            text, began_s = files[swap % len(files)], time.monotonic()
            if swap % SWAPS_FOR_EACH_KILL == SWAPS_FOR_EACH_KILL // 2:
                apply_during_a_kill(cluster, text, took_s, rng)
            else:
                cluster.apply(text)
                took_s = time.monotonic() - began_s
            load.wait_for_writes()
    cluster.wait_until_in_sync("t")
    assert cluster.report("pipeline", "show", "t")["version"] == SWAPS + 1
    tally = cluster.settled_tally("t")
    assert (tally["received"], tally["dead_lettered"]) == (load.sendings.total(), 0)
    print(f"{len(load.sendings)} records, {load.sendings.total()} sendings: {tally}")
    return load


@pytest.mark.slow
def test_swaps_of_the_dedup_plugin_lose_nothing_and_let_no_duplicate_through(
    cluster: Cluster, rng: random.Random
) -> None:
    load = swap_under_load(cluster, [pipeline(dedup=dedup) for dedup in DEDUPS], rng)
    assert stored_ids(Confluent(cluster.bootstrap)) == Counter(load.sendings.keys())
    cluster.check_replicas("t", len(load.sendings))


@pytest.mark.slow
def test_swaps_of_the_partitioner_lose_nothing_and_repeat_nothing_that_was_sent_once(
    cluster: Cluster, rng: random.Random
) -> None:
    load = swap_under_load(cluster, [pipeline(partitioner=each) for each in PARTITIONERS], rng)
    stored = stored_ids(Confluent(cluster.bootstrap))
    assert stored.keys() == load.sendings.keys()
    assert stored <= load.sendings
    cluster.check_replicas("t", stored.total())


def test_after_a_swap_to_content_hash_resends_are_caught_though_the_fill_lost_its_controller(
    cluster: Cluster,
) -> None:
    count, client = 20_000, Confluent(cluster.bootstrap)

    def send_all() -> None:
        with client.sender() as sender:
            for number in range(count):
                key = b"key %d" % number if number % 2 else None
                sender.send("t", Record(key=key, value=b'{"id": "%d"}' % number))
            sender.flush()

    topic = "[topics.t]\npartitions = 6\n"
    cluster.apply(f"{topic}dedup = {{ {DEDUPS[2]} }}")
    send_all()
    controller = cluster.controller()
    path = cluster.save("pipeline.toml", f'{topic}dedup.plugin = "builtin:content-hash"')
    with cluster.spawn(cluster.others(controller)[0].address, "apply", path) as apply:
        eventually("the switch", lambda: cluster.report("pipeline", "show", "t")["version"] == 2)
        controller.kill()
        assert apply.wait(PATIENCE_S) == 0
    send_all()
    assert stored_ids(client) == Counter(range(count))
