"""A plugin that burns all its fuel on every record slows its own topic, and nothing else."""

import pytest

from harness import modules
from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.load import checked_load
from harness.records import numbered

PARTITIONS = 6
# Together these keep every core busy for longer than a follower may lag.
RECORDS_IN_A_BATCH, FUEL = 10, 1_000_000_000


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.mark.slow
def test_other_topics_are_served_and_no_isr_shrinks(cluster: Cluster) -> None:
    cluster.save("burn.wasm", modules.looping_dedup())
    cluster.apply(f"""
        [topics.burning]
        partitions = {PARTITIONS}
        dedup = {{ plugin = "burn.wasm", limits.fuel_per_call = {FUEL} }}
        [topics.plain]
        partitions = {PARTITIONS}
        [topics.piped]
        partitions = {PARTITIONS}
        dead_letter = {{ plugin = "builtin:json-required", config.pointers = ["/n"] }}
    """)
    topics, partitions = ("burning", "plain", "piped"), range(PARTITIONS)
    for topic in topics:
        cluster.wait_until_in_sync(topic)
    epochs = [[each["partition_epoch"] for each in cluster.partitions(it)] for it in topics]

    client = Confluent(cluster.bootstrap)
    with (
        checked_load(client, "plain", partitions) as plain,
        checked_load(client, "piped", partitions) as piped,
        client.sender() as sender,
    ):
        for number, record in enumerate(numbered(range(PARTITIONS * RECORDS_IN_A_BATCH))):
            sender.send("burning", record, number % PARTITIONS)
        # Both topics take writes on every partition, again and again, before any batch is through.
        for _ in range(5):
            plain.wait_for_writes()
            piped.wait_for_writes()
        assert not sender.poll().acks
        sender.flush()

    assert cluster.settled_tally("burning")["dead_lettered"] == PARTITIONS * RECORDS_IN_A_BATCH
    # This epoch counts every change of an ISR, even one that was undone.
    assert [[each["partition_epoch"] for each in cluster.partitions(it)] for it in topics] == epochs
    assert all(len(each["isr"]) == 3 for it in topics for each in cluster.partitions(it))
