"""The main job on real input: Zeek's DNS events are validated, deduplicated and partitioned."""

import gzip
import json
import os
import random
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.clients import Clients
from harness.cluster import Cluster, Node
from harness.confluent import Sender, Settings
from harness.java import place
from harness.records import CODECS, Record, Stored
from harness.waiting import eventually

DATA = (Path(__file__).parents[3] / "../shared/data/dns.jsonl.gz").resolve()
SENT, STORED, DUPLICATES, DEAD_LETTERS = 53_615, 19_182, 34_431, 2
PARTITIONS = 12
PIPELINE = f"""
[topics.dns]
partitions = {PARTITIONS}
dead_letter = {{ plugin = "builtin:json-required", config = {{ pointers = ["/query"] }} }}
dedup = {{ plugin = "builtin:guid", config = {{ pointer = "/uid" }} }}
partitioner = {{ plugin = "builtin:json-field", config = {{ pointer = "/id.orig_h" }} }}
"""
KILLS = int(os.environ.get("WEIRLOG_KILLS", "3"))
MIN_RECORDS_BETWEEN_KILLS = 250
# A short queue keeps the test in step with the broker, so that kills spread over the stream.
SMALL_BATCHES: Settings = {"queue.buffering.max.messages": 1000, "batch.num.messages": 100}

pytestmark = pytest.mark.skipif(not DATA.exists(), reason=f"the input {DATA} is absent")


@dataclass(frozen=True)
class Event:
    """A line, as Python's JSON parser reads it and the Java client's murmur2 places it."""

    line: bytes
    uid: str
    partition: int
    valid: bool


@pytest.fixture(scope="module")
def events(java_class_path: str) -> list[Event]:
    lines = gzip.decompress(DATA.read_bytes()).splitlines()
    parsed = [json.loads(line) for line in lines]
    hosts = [fields["id.orig_h"].encode() for fields in parsed]
    partitions = place(java_class_path, sorted(set(hosts)), PARTITIONS)
    return [
        Event(line, fields["uid"], partitions[host], fields.get("query") is not None)
        for line, fields, host in zip(lines, parsed, hosts, strict=True)
    ]


def send(sender: Sender, events: list[Event]) -> None:
    for event in events:
        sender.send("dns", Record(value=event.line))


def send_all(clients: Clients, events: list[Event], codec: str) -> None:
    with clients.confluent.sender({"compression.type": codec}) as sender:
        send(sender, events)
        sender.flush()
        assert len(sender.acks) == SENT


def check_fates(cluster: Cluster, clients: Clients, events: list[Event]) -> list[Stored]:
    """Asserts what became of one sending of the events, and gives the topic's records."""
    # Read before anything settles: a record must be readable once it is acknowledged.
    stored = clients.read("dns")
    valid: dict[bytes | None, Event] = {event.line: event for event in events if event.valid}
    assert len(stored) == STORED
    kept = [valid[each.record.value] for each in stored]
    assert [each.record for each in stored] == [Record(value=event.line) for event in kept]
    # Which copy of a uid comes first depends on how the client spread them.
    assert sorted(event.uid for event in kept) == sorted({event.uid for event in valid.values()})
    assert [each.partition for each in stored] == [event.partition for event in kept]

    # The id window would hide a retry that was taken twice, but these counts would not.
    tally = cluster.settled_tally("dns")
    fates = [tally[fate] for fate in ("received", "stored", "duplicates", "dead_lettered")]
    assert fates == [SENT, STORED, DUPLICATES, DEAD_LETTERS]

    letters = [each.record for each in clients.read("dns.dlq")]
    assert len(letters) == DEAD_LETTERS
    invalid = [event.line for event in events if not event.valid]
    assert sorted(letter.value or b"" for letter in letters) == sorted(invalid)
    for letter in letters:
        assert b"/query" in (dict(letter.headers)["weirlog.dlq.reason"] or b"")
    return stored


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
    return sum(
        partition is not None and offset is not None and offset < ends[partition]
        for partition, offset in sender.acks[acknowledged:]
    )


@pytest.mark.parametrize("codec", CODECS)
def test_each_uid_is_stored_once_on_the_partition_of_its_host(
    cluster: Cluster, clients: Clients, events: list[Event], codec: str
) -> None:
    cluster.apply(PIPELINE)
    send_all(clients, events, codec)
    check_fates(cluster, clients, events)
    check_codec(cluster.nodes[0], codec)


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
