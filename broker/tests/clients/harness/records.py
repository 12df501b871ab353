"""Records in one form for every client, so that their readings compare. Null and empty differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

Headers = tuple[tuple[str, bytes | None], ...]


@dataclass(frozen=True, kw_only=True)
class Record:
    """What a producer sends."""

    key: bytes | None = None
    value: bytes | None = None
    headers: Headers = ()


@dataclass(frozen=True, order=True)
class Stored:
    """What a consumer gets."""

    partition: int
    offset: int
    timestamp_ms: int
    record: Record


class Client(Protocol):
    """What every outside client can do."""

    def produce(
        self, topic: str, partition: int, records: Sequence[Record], *, codec: str, acks: str
    ) -> None:
        """Sends the records in order, and fails unless the client reports success for all."""

    def read(self, topic: str) -> list[Stored]:
        """Reads until the client itself sees the end. Gives one partition after another."""


def by_partition(stored: list[Stored]) -> list[Stored]:
    """Groups by partition, and keeps the order in which each partition's records came."""
    return sorted(stored, key=lambda each: each.partition)


def numbered(numbers: range) -> list[Record]:
    """Records that differ from each other."""
    return [Record(value=b'{"n": %d}' % number) for number in numbers]
