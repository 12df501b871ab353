"""Writes record batches, valid or not, and reads those that come back."""

import gzip
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from harness.records import Headers

from .protocol import Message, Reader, varint

HOUR_MS = 3_600_000
# Far enough back not to be taken for a broker's clock, and too recent for default retention.
YESTERDAY_MS = int(time.time()) * 1000 - 24 * HOUR_MS

GZIP, SNAPPY, LZ4, ZSTD = 1, 2, 3, 4
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 8, 16, 32
HEADER = "qiibIhiqqqhii"
HEADER_FIELDS = (
    *("BaseOffset", "Length", "LeaderEpoch", "Magic", "Crc", "Attributes", "LastOffsetDelta"),
    *("BaseTimestamp", "MaxTimestamp", "Producer", "ProducerEpoch", "BaseSequence", "Count"),
)

# Each format can hold a short input as it is, so none needs a library.
FRAMINGS: dict[int, Callable[[bytes], bytes]] = {
    GZIP: lambda raw: gzip.compress(raw, mtime=0),
    SNAPPY: lambda raw: varint(len(raw)) + struct.pack("<BH", 61 << 2, len(raw) - 1) + raw,
    LZ4: lambda raw: (
        b"\x04\x22\x4d\x18\x60\x40\x82%b%b\0\0\0\0" % (struct.pack("<I", 1 << 31 | len(raw)), raw)
    ),
    ZSTD: lambda raw: b"\x28\xb5\x2f\xfd\0\x38" + (len(raw) << 3 | 1).to_bytes(3, "little") + raw,
}
CRC_TABLE = [
    reduce(lambda crc, _: crc >> 1 ^ 0x82F63B78 * (crc & 1), range(8), byte) for byte in range(256)
]


@dataclass(frozen=True)
class Record:
    """Its offset is its place in the batch, unless it says otherwise."""

    key: bytes | None = b"key"
    value: bytes | None = b"value"
    time_ms: int = YESTERDAY_MS
    headers: Headers = ()
    offset_delta: int | None = None


def batch(*records: Record, payload: bytes | None = None, **header: int) -> bytes:
    """A valid batch, but for the `payload` and the HEADER_FIELDS that are given."""
    times = [record.time_ms for record in records] or [YESTERDAY_MS]
    if payload is None:
        raw = b"".join(_record(record, index, times[0]) for index, record in enumerate(records))
        payload = FRAMINGS.get(header.get("Attributes", 0) & 7, bytes)(raw)
    count = len(records)
    valid = (0, 49 + len(payload), -1, 2, 0, 0, count - 1, times[0], max(times), -1, -1, -1, count)
    fields = dict(zip(HEADER_FIELDS, valid, strict=True)) | header
    checked = struct.pack(f">{HEADER}", *fields.values())[21:] + payload
    fields["Crc"] = header.get("Crc", _crc32c(checked))
    return struct.pack(f">{HEADER}", *fields.values()) + payload


def plain(count: int = 1, **header: int) -> bytes:
    return batch(*[Record()] * count, payload=None, **header)


def timed(*times_ms: int, **header: int) -> bytes:
    return batch(*(Record(time_ms=time_ms) for time_ms in times_ms), payload=None, **header)


def read_batches(content: bytes) -> list[Message]:
    """As a client does, passes over a last batch that is cut short."""
    batches = []
    while len(content) >= (size := 12 + int.from_bytes(content[8:12])):
        reader = Reader(content[:size])
        fields = dict(zip(HEADER_FIELDS, reader.unpack(HEADER), strict=True))
        fields["Crc"] = fields["Crc"] == _crc32c(content[21:size])
        if fields["Attributes"] & 7:
            fields["Compressed"] = reader.read()
        else:
            fields["Records"] = [_read_record(reader, fields) for _ in range(fields["Count"])]
        batches.append(fields)
        content = content[size:]
    return batches


def _crc32c(content: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in content:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def _signed(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


def _sized(content: bytes | None) -> bytes:
    return _signed(-1) if content is None else _signed(len(content)) + content


def _record(record: Record, index: int, base_ms: int) -> bytes:
    delta = index if record.offset_delta is None else record.offset_delta
    parts: Sequence[bytes] = [
        *(b"\0", _signed(record.time_ms - base_ms), _signed(delta)),
        *(_sized(record.key), _sized(record.value), _signed(len(record.headers))),
        *(_sized(name.encode()) + _sized(value) for name, value in record.headers),
    ]
    return _sized(b"".join(parts))


def _read_record(reader: Reader, header: Message) -> Message:
    def signed() -> int:
        number = reader.varint()
        return number >> 1 ^ -(number & 1)

    def sized() -> bytes | None:
        return None if (size := signed()) < 0 else reader.take(size)

    signed()
    reader.take(1)
    return {
        "Timestamp": header["BaseTimestamp"] + signed(),
        "Offset": header["BaseOffset"] + signed(),
        "RecordKey": sized(),
        "Value": sized(),
        "Headers": [(sized(), sized()) for _ in range(signed())],
    }
