"""What a plugin is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, Flag


class Kind(Enum):
    """The stage that a plugin is for."""

    PARTITIONER = 0
    DEDUP = 1
    DEAD_LETTER = 2
    RETENTION = 3
    COMPACTION = 4


class Fields(Flag):
    """The parts of a record, to be joined with `|`."""

    KEY = 1
    VALUE = 2
    HEADERS = 4
    ALL = 7


class Reject(Exception):  # noqa: N818 (it is a verdict, and no error)
    """Makes the record a dead letter. In retention and compaction it keeps the data."""


@dataclass(slots=True)
class Record:
    """A Kafka record. None differs from empty, and the value is None in a tombstone."""

    key: bytes | None = None
    value: bytes | None = None
    headers: Sequence[tuple[bytes, bytes | None]] = ()
    timestamp_ms: int = 0
    offset: int = -1
    """-1 on the produce path."""
    seed: int = 0
    """Stands in for randomness. Copies of a record share it, if the topic has dedup."""

    def header(self, name: str) -> bytes | None:
        """The value of the last header with this name."""
        return dict(self.headers).get(name.encode())


@dataclass(frozen=True, slots=True)
class Partitions:
    """How many the topic has, and the one that the client sent the record to."""

    count: int
    chosen: int = 0

    def by_seed(self, record: Record) -> int:
        """An even spread for records that have nothing to hash."""
        return record.seed % self.count


class Decision(Enum):
    """What becomes of a record that is not rejected. DROP leaves no dead letter."""

    ACCEPT = "accept"
    DROP = "drop"


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a record became a dead letter."""

    stage: Kind
    reason: str


@dataclass(frozen=True, slots=True)
class Segment:
    """Event times are those of its records, and append times the broker's."""

    first_offset: int = 0
    last_offset: int = 0
    size_bytes: int = 0
    min_event_ms: int = 0
    max_event_ms: int = 0
    first_append_ms: int = 0
    last_append_ms: int = 0


@dataclass(frozen=True, slots=True)
class Log:
    """A partition, as a retention plugin sees it."""

    now_ms: int
    start_offset: int
    end_offset: int
    """The highest log start that is allowed."""
    segments: Sequence[Segment]
    """The oldest is first."""
    committed: Mapping[str, int]
    """The next offset that each consumer group will read."""


class Standing(Enum):
    """A record stays and removes no other, or it goes."""

    KEEP = "keep"
    DROP = "drop"


@dataclass(frozen=True, slots=True)
class Rank:
    """The `keep` highest ranks of a group stay. A group of None is the record's key."""

    group: bytes | None
    rank: int
    keep: int = 1
