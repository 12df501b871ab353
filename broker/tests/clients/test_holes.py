"""Records that a pipeline does not store leave holes in the offsets, which trouble no client."""

import pytest
from confluent_kafka import TopicPartition

from harness.clients import Clients
from harness.cluster import Cluster
from harness.records import Record, numbered
from harness.waiting import PATIENCE_S

PIPELINE = """
[topics.t]
partitions = 2
dead_letter = { plugin = "builtin:json-required", config = { pointers = ["/n"] } }
dedup = { plugin = "builtin:guid", config = { pointer = "/n" }, scope = "partition" }
"""
BAD = Record(value=b"not JSON")


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_a_topic_whose_last_batches_were_wholly_dropped_is_read_to_its_end(
    cluster: Cluster, clients: Clients, restart: bool
) -> None:
    a, b, c = numbered(range(3))
    cluster.apply(PIPELINE)
    for batch in [[BAD], [BAD, a, a, b, BAD], [a, b], [c, c], [a, b, c], [BAD, BAD]]:
        clients.confluent.produce("t", 0, batch)
    clients.confluent.produce("t", 1, [BAD, BAD])
    if restart:
        cluster.nodes[0].kill()
        cluster.nodes[0].start()

    stored = [(each.partition, each.offset, each.record) for each in clients.read("t")]
    assert stored == [(0, 2, a), (0, 4, b), (0, 8, c)]
    with clients.confluent.consumer() as consumer:
        edges = [consumer.get_watermark_offsets(TopicPartition("t", p), PATIENCE_S) for p in (0, 1)]
    assert edges == [(0, 9), (0, 0)]


def test_a_tailing_consumer_crosses_a_hole_at_the_end(cluster: Cluster, clients: Clients) -> None:
    a, b = numbered(range(2))
    cluster.apply(PIPELINE)
    clients.confluent.produce("t", 0, [a])
    clients.confluent.produce("t", 0, [a, BAD])
    with clients.confluent.reader("t") as reader:
        reader.read_to_end()
        clients.confluent.produce("t", 0, [b])
        reader.read_until(2)
    assert [(each.offset, each.record) for each in reader.stored] == [(0, a), (3, b)]
