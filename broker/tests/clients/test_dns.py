"""The main job on real input: Zeek's DNS events are validated, deduplicated and partitioned."""

import os
import random
import time

import pytest

from harness.clients import Clients
from harness.cluster import Cluster
from harness.confluent import Sender
from harness.dns import (
    DEAD_LETTERS,
    PIPELINE,
    SENT,
    SMALL_BATCHES,
    STORED,
    Event,
    check_fates,
    send,
    send_all,
)
from harness.node import Node
from harness.records import CODECS
from harness.waiting import eventually

KILLS = int(os.environ.get("WEIRLOG_KILLS", "3"))
MIN_RECORDS_BETWEEN_KILLS = 250


def check_codec(node: Node, codec: str) -> None:
    # librdkafka leaves the odd tiny batch uncompressed, if it would not shrink.
    counts = node.records_by_codec("dns")
    assert counts[codec] + (counts["none"] if codec != "none" else 0) == STORED, counts
    assert counts[codec] >= 0.99 * STORED, counts


def crash(node: Node, sender: Sender, rng: random.Random) -> int:
    """Kills and restarts the node. Counts the records that it had written and not acknowledged."""
    errors = sender.poll().connection_errors
    time.sleep(rng.uniform(0, 0.01))
    node.kill()
    # The client reports in order, so every answer of the dead process comes before this error.
    eventually("the producer to notice", lambda: sender.poll().connection_errors > errors)
    acknowledged = len(sender.acks)
    ends = node.verified_ends("dns")

    if rng.random() < 1 / 3:
        node.spawn()
        time.sleep(rng.uniform(0, 0.3))
        node.kill()
    node.start()
    sender.flush()
    return sum(ack.offset < ends[ack.partition] for ack in sender.acks[acknowledged:])


@pytest.mark.parametrize("codec", CODECS)
def test_each_uid_is_stored_once_on_the_partition_of_its_host(
    cluster: Cluster, clients: Clients, events: list[Event], codec: str
) -> None:
    cluster.apply(PIPELINE)
    send_all(clients, events, codec)
    check_fates(cluster, clients, events)
    check_codec(cluster.nodes[0], codec)


@pytest.mark.slow
@pytest.mark.parametrize("codec", CODECS)
def test_kills_while_it_is_sent_change_nothing(
    cluster: Cluster, clients: Clients, events: list[Event], rng: random.Random, codec: str
) -> None:
    cluster.apply(PIPELINE)
    with clients.confluent.sender({"compression.type": codec, **SMALL_BATCHES}) as sender:
        sent, hits, missed = 0, 0, False
        # Only a kill that falls between a write and its acknowledgement counts.
        while hits < KILLS:
            assert sent < SENT, f"the input ran out after {hits} of {KILLS} kills in mid-write"
            # A quick broker is often missed, so the next try must cost little of the input.
            share = 0 if missed else (SENT - sent) // (KILLS - hits + 1)
            upto = sent + MIN_RECORDS_BETWEEN_KILLS + rng.randint(0, share)
            send(sender, events[sent:upto])
            sent = upto
            in_doubt = crash(cluster.nodes[0], sender, rng)
            print(f"killed after {sent} records, with {in_doubt} written and unacknowledged")
            missed = in_doubt == 0
            hits += not missed
        send(sender, events[sent:])
        sender.flush()
        assert len(sender.acks) == SENT
    check_fates(cluster, clients, events)
    check_codec(cluster.nodes[0], codec)


@pytest.mark.slow
def test_sent_again_after_a_restart_it_stores_nothing_new(
    cluster: Cluster, clients: Clients, events: list[Event]
) -> None:
    (node,) = cluster.nodes
    cluster.apply(PIPELINE)
    send_all(clients, events, "none")
    stored = check_fates(cluster, clients, events)

    for sendings, end in enumerate([node.kill, node.stop], start=2):
        end()
        node.start()
        send_all(clients, events, "lz4")
        assert cluster.settled_tally("dns")["received"] == sendings * SENT
        assert clients.read("dns") == stored
        # A dead letter leaves no id behind, so that it can be corrected and sent again.
        assert len(clients.confluent.read("dns.dlq")) == sendings * DEAD_LETTERS
