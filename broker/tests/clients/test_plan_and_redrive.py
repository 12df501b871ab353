"""`plan` and `dlq redrive` on real events, on three processes."""

from collections import Counter

import pytest

from harness import dns
from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.relay import relay
from harness.waiting import eventually

QUAKES = dns.DATA.with_name("earthquakes.jsonl")
ALL_QUAKES, WITHOUT_NST = 1707, 465
REDRIVE_KEY = 32_018
FATES = ("stored", "duplicates", "dead_lettered", "dropped")

pytestmark = pytest.mark.skipif(not QUAKES.exists(), reason=f"the input {QUAKES} is absent")


@pytest.fixture
def node_count() -> int:
    return 3


def quakes(pointer: str, more: str = "") -> str:
    rule = f'plugin = "builtin:json-required", config.pointers = ["{pointer}"]'
    return f"[topics.quakes]\npartitions = 6\ndead_letter = {{ {rule} }}\n{more}"


def test_plan_counts_what_apply_then_does(cluster: Cluster) -> None:
    dedup = 'dedup = { plugin = "builtin:guid", config.pointer = "/id" }'
    cases = [
        ("dns", dns.PIPELINE, dns.DATA, [dns.STORED, dns.DUPLICATES, dns.DEAD_LETTERS, 0]),
        ("quakes", quakes("/properties/nst", dedup), QUAKES, [1242, 0, WITHOUT_NST, 0]),
    ]
    for topic, text, data, expected in cases:
        path = cluster.save("pipeline.toml", text)
        (plan,) = cluster.report("plan", path, "--input", data)["topics"]
        assert [plan["proposed"][fate] for fate in FATES] == expected

        cluster.apply(text)
        cluster.weirlog("produce", topic, data)
        tally = cluster.settled_tally(topic)
        assert [tally[fate] for fate in FATES] == expected
        load = [each["status"]["tally"]["stored"] for each in cluster.partitions(topic)]
        assert load == plan["proposed"]["stored_by_partition"]
        letters = cluster.report("dlq", "summary", topic)["groups"]
        assert {each["reason"]: each["waiting"] for each in letters} == {
            each["reason"]: each["count"]
            for each in plan["newly_refused"]
            if each["fate"] == "dead-lettered"
        }


def test_a_redrive_that_is_killed_midway_and_run_again_stores_each_record_once(
    cluster: Cluster,
) -> None:
    # With no dedup stage, nothing would hide a letter that was taken twice.
    by_network = (
        'partitioner = { plugin = "builtin:json-field", config.pointer = "/properties/net" }'
    )
    # A step reads from one partition of the dead-letter topic.
    cluster.apply(quakes("/properties/nst", f"{by_network}\n[topics.'quakes.dlq']\npartitions = 6"))
    cluster.weirlog("produce", "quakes", QUAKES, "--key-pointer", "/id")
    assert cluster.report("dlq", "summary", "quakes")["waiting"] == WITHOUT_NST
    relaxed = cluster.save("relaxed.toml", quakes("/id", by_network))
    (plan,) = cluster.report("plan", relaxed)["topics"]
    assert plan["dead_letters_accepted"] == {"count": WITHOUT_NST, "of": WITHOUT_NST}
    cluster.weirlog("apply", relaxed)

    steps: list[int] = []

    def passes_answer(key: int) -> bool:
        steps.extend([key] if key == REDRIVE_KEY else [])
        return len(steps) < 2

    # The command and its node both die while the second step is under way.
    asked = cluster.controller()
    with (
        relay(asked, passes_answer) as address,
        cluster.spawn(address, "dlq", "redrive", "quakes") as redrive,
    ):
        try:
            eventually("the second step", lambda: len(steps) == 2)
        finally:
            redrive.kill()
        asked.kill()

    again = cluster.report("dlq", "redrive", "quakes")
    assert min(again["redriven"], again["redriven_before"]) > 0, "it was not stopped midway"
    assert again["redriven"] + again["redriven_before"] == WITHOUT_NST
    stored = Counter(each.record.value for each in Confluent(cluster.bootstrap).read("quakes"))
    assert stored == Counter(QUAKES.read_bytes().splitlines())
    assert stored.total() == ALL_QUAKES
    summary = cluster.report("dlq", "summary", "quakes")
    assert (summary["waiting"], summary["redriven"]) == (0, WITHOUT_NST)
