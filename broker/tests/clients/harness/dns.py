"""Zeek's DNS events, their pipeline, and what must become of them."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from harness.clients import Clients
from harness.cluster import Cluster
from harness.confluent import Sender, Settings
from harness.java import place
from harness.records import Record, Stored

DATA = (Path(__file__).parents[4] / "../shared/data/dns.jsonl.gz").resolve()
SENT, STORED, DUPLICATES, DEAD_LETTERS = 53_615, 19_182, 34_431, 2
PARTITIONS = 12
PIPELINE = f"""
[topics.dns]
partitions = {PARTITIONS}
dead_letter = {{ plugin = "builtin:json-required", config = {{ pointers = ["/query"] }} }}
dedup = {{ plugin = "builtin:guid", config = {{ pointer = "/uid" }} }}
partitioner = {{ plugin = "builtin:json-field", config = {{ pointer = "/id.orig_h" }} }}
"""
# A short queue keeps the test in step with the broker, so that faults spread over the stream.
SMALL_BATCHES: Settings = {"queue.buffering.max.messages": 1000, "batch.num.messages": 100}


@dataclass(frozen=True)
class Event:
    """A line, as Python's JSON parser reads it and the Java client's murmur2 places it."""

    line: bytes
    uid: str
    partition: int
    valid: bool


def read_events(java_class_path: str) -> list[Event]:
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
