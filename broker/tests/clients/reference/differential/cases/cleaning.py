"""What retention and compaction leave. When they run, and where segments end, is not compared."""

import time
from collections.abc import Callable

from harness.waiting import eventually

from ..batches import HOUR_MS, YESTERDAY_MS, Record, batch, plain, read_batches, timed
from ..comparison import conversation
from ..protocol import Message
from ..requests import (
    EARLIEST,
    LATEST,
    Topic,
    alter_config,
    at,
    fetch,
    list_offsets,
    listed_offset,
    produce,
)
from ..talk import Talk

EAGER = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
# Three of these do not fit in the smallest segment.
LARGE = Record(value=bytes(400_000))


def _kept(talk: Talk, topic: Topic, end: int) -> list[Message]:
    """The records below `end`. Kafka gives one segment a fetch."""
    records: list[Message] = []
    offset = 0
    while offset < end:
        answer = talk.call(fetch(topic, at(offset)))
        for each in read_batches(answer["Responses"][0]["Partitions"][0]["Records"]):
            records += [record for record in each["Records"] if offset <= record["Offset"] < end]
            offset = each["BaseOffset"] + each["LastOffsetDelta"] + 1
    return records


def _compact(talk: Talk, topic: Topic, end: int, done: Callable[[list[int]], bool]) -> Message:
    """Writes on, so that segments roll, until the offsets that are left below `end` will do."""

    def is_done() -> bool:
        talk.call(produce(topic, batch(Record(b"filler", time_ms=int(time.time() * 1000)))))
        return done([record["Offset"] for record in _kept(talk, topic, end)])

    eventually(f"{topic.name} to be compacted", is_done, 0.1)
    return {"Kept": _kept(talk, topic, end)}


@conversation()
def compaction(talk: Talk) -> None:
    topic = talk.topic(settings=EAGER)
    writes = [
        [Record(b"a", b"1"), Record(b"b", b"1"), Record(b"c", b"1", headers=(("h", b"1"),))],
        [Record(b"a", b"2"), Record(b"", b"1")],
        [Record(b"d", b"1"), Record(b"b", None), Record(b"", b"2"), Record(b"d", b"")],
        [Record(b"e", None), Record(b"e", b"1", YESTERDAY_MS - 5)],
    ]
    for records in writes:
        talk.call(produce(topic, batch(*records)))
    talk.note("the last of each key", "Fetch", _compact(talk, topic, 11, lambda it: 9 not in it))
    talk.ask("the start stays", list_offsets(topic, EARLIEST))
    talk.ask("by time", list_offsets(topic, YESTERDAY_MS))


@conversation()
def tombstones(talk: Talk) -> None:
    topic = talk.topic(settings=EAGER | {"delete.retention.ms": "0"})
    talk.call(produce(topic, batch(Record(b"a"), Record(b"b"))))
    talk.call(produce(topic, batch(Record(b"a", None), Record(b"c"))))
    talk.note("a tombstone goes too", "Fetch", _compact(talk, topic, 4, lambda it: 2 not in it))


@conversation()
def retention_by_time(talk: Talk) -> None:
    topic = talk.topic()
    talk.call(produce(topic, timed(YESTERDAY_MS, YESTERDAY_MS)))
    talk.call(alter_config(topic.name, "retention.ms", str(HOUR_MS)))
    talk.ask("even the last segment goes", list_offsets(topic, EARLIEST), until=listed_offset)
    talk.ask("the end stays", list_offsets(topic, LATEST))
    talk.ask("before the start", fetch(topic, at(0)))
    talk.ask("at the start", fetch(topic, at(2)))
    talk.call(alter_config(topic.name, "retention.ms", "-1"))
    talk.ask("a write after it", produce(topic, plain()))


@conversation()
def retention_by_size(talk: Talk) -> None:
    topic = talk.topic(settings={"segment.bytes": str(1 << 20)})
    large = batch(LARGE)
    for _ in range(7):
        talk.call(produce(topic, large))
    talk.call(alter_config(topic.name, "retention.bytes", str(4 * len(large))))
    talk.ask("no less than the limit stays", list_offsets(topic, EARLIEST), until=listed_offset)
