"""kcat, which Debian builds on an older librdkafka."""

import io
from collections.abc import Sequence
from itertools import groupby

from harness.records import Headers, Record, Stored, by_partition
from harness.waiting import run

KEY_END = "<key>"
RECORD_END = "<record>"
# With the lengths first, a key or value may hold any bytes. A null has length -1.
FORMAT = r"%p %o %T %K %S %h\n%k%s"


class Kcat:
    """Its text forms limit headers: no commas or newlines, and no value that spells NULL."""

    def __init__(self, bootstrap: str) -> None:
        self._command = ["kcat", "-b", bootstrap]

    def produce(
        self, topic: str, partition: int, records: Sequence[Record], *, codec: str, acks: str
    ) -> None:
        command = [*self._command, "-P", "-t", topic, "-p", str(partition), "-z", codec]
        command += ["-X", f"acks={acks}", "-K", KEY_END, "-D", RECORD_END]
        # Headers, and whether empty means null, hold for a whole run of kcat.
        for (headers, null), alike in groupby(records, lambda r: (r.headers, r.value is None)):
            flags = ["-Z"] if null else []
            for name, value in headers:
                flags += ["-H", name if value is None else f"{name}={value.decode()}"]
            run(*command, *flags, stdin=b"".join(map(_encode, alike)))

    def read(self, topic: str) -> list[Stored]:
        flags = ["-C", "-t", topic, "-o", "beginning", "-e", "-f", FORMAT]
        flags += ["-X", "check.crcs=true", "-X", "auto.offset.reset=error"]
        output, stored = io.BytesIO(run(*self._command, *flags)), []
        while line := output.readline():
            *numbers, headers = line.removesuffix(b"\n").split(b" ", 5)
            partition, offset, timestamp_ms, *lengths = map(int, numbers)
            key, value = (None if length < 0 else output.read(length) for length in lengths)
            record = Record(key=key, value=value, headers=_decode_headers(headers))
            stored.append(Stored(partition, offset, timestamp_ms, record))
        return by_partition(stored)


def _encode(record: Record) -> bytes:
    # kcat skips empty input, so a null value needs a key's end before it. With -Z that key is null.
    keyless = record.key is None and record.value is not None
    key = b"" if keyless else (record.key or b"") + KEY_END.encode()
    return key + (record.value or b"") + RECORD_END.encode()


def _decode_headers(text: bytes) -> Headers:
    pairs = (header.split(b"=", 1) for header in text.split(b",") if header)
    return tuple((name.decode(), None if value == b"NULL" else value) for name, value in pairs)
