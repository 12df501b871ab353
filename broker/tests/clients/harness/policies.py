"""What the five starters and the probe must answer, worked out with none of the SDKs' code."""

import json
import uuid

from kafka.partitioner.default import murmur2

from harness.projects import Json, to_data
from harness.records import Record

MASK = 2**64 - 1
UNREADABLE = "the value is not a JSON object"


def seed(index: int) -> int:
    """SplitMix64, as `plugin test` seeds its records."""
    bits = (index + 0x9E3779B97F4A7C15) & MASK
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def place(index: int, record: Record, vip: str, count: int) -> Json:
    if record.key is None:
        partition = seed(index) % count
    elif record.key == vip.encode():
        partition = count - 1
    else:
        partition = (murmur2(record.key) & 0x7FFFFFFF) % (count - 1)
    return {"verdict": "partition", "partition": partition}


def identify(record: Record, header: str) -> Json:
    found = dict(record.headers).get(header)
    if found is None:
        return {"verdict": "reject", "reason": f"the header {header} is missing"}
    if not found:
        return {"verdict": "pass"}
    try:
        normal = uuid.UUID(found.decode())
        spellings = [form % it for form in ("%s", "{%s}") for it in (normal, normal.hex)]
        found = str(normal).encode() if found.decode().lower() in spellings else found
    except ValueError:
        pass
    return {"verdict": "id", "id": to_data(found)}


def validate(record: Record, required: str) -> Json:
    if not record.value:
        return {"verdict": "pass" if record.value is None else "drop"}
    try:
        value = json.loads(record.value.decode(), parse_constant=int)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        return {"verdict": "reject", "reason": UNREADABLE, "topic": "events.unreadable"}
    if value.get(required) is None:
        reason = f"the field {required} is missing"
        return {"verdict": "reject", "reason": reason, "topic": "events.dlq"}
    return {"verdict": "pass"}


def retain(timestamps: list[int], segment: int, committed: int, since_ms: int) -> list[Json]:
    young = next((at for at, ms in enumerate(timestamps) if ms > since_ms), None)
    start = committed if young is None else min(committed, young - young % segment)
    return [{"verdict": "delete" if at < start else "keep"} for at in range(len(timestamps))]


def compact(timestamp: int, record: Record, header: str, keep: int) -> Json:
    group = dict(record.headers).get(header)
    if record.value == b"":
        return {"verdict": "drop"}
    if group is None and record.key is None:
        return {"verdict": "keep"}
    return {"verdict": "rank", "group": to_data(group), "rank": timestamp, "keep": keep}


def probe(index: int, timestamp: int, record: Record) -> Json:
    def describe(data: bytes | None) -> str:
        return "null" if data is None else f"{len(data)}/{murmur2(data[-64:]) & 0xFFFFFFFF}"

    pairs = [(record.key, record.value), *((name.encode(), it) for name, it in record.headers)]
    text = " ".join(f"{describe(key)}={describe(value)}" for key, value in pairs)
    return {"verdict": "reject", "reason": f"{timestamp} -1 {seed(index)} {text}", "topic": "dlq"}
