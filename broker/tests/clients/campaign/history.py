"""What the clients sent, were told and read. No two sendings have both the same
key and the same value, so a record that is read says which it is."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Outcome = Literal["acknowledged", "aborted", "unknown"]


class Place(NamedTuple):
    topic: str
    partition: int
    offset: int


class Content(NamedTuple):
    key: bytes | None
    value: bytes | None


class Seen(NamedTuple):
    place: Place
    content: Content


@dataclass(slots=True)
class Sending:
    content: Content
    # A resend has the id of the first sending, and a number of its own.
    id: str
    # It grows with each sending of a writer.
    number: int
    writer: str
    topic: str
    partition: int
    # Where it belongs: in its topic, or among the dead letters.
    home: str
    # Whether a retry by its producer may store it twice.
    may_repeat: bool = False
    # A plain producer's retry may be overtaken by its sendings up to this number.
    overtaken_until: int = 0
    # The number of its transaction's first sending.
    transaction: int | None = None
    outcome: Outcome = "unknown"
    promised: Place | None = None


@dataclass(frozen=True)
class History:
    sendings: list[Sending] = field(default_factory=list)
    # By topic: all that its group's members read while the faults went on.
    followed: dict[str, list[Seen]] = field(default_factory=dict)
    # Reads from the start of a topic that is cleaned, one after another. Any may stop early.
    scans: list[list[Seen]] = field(default_factory=list)
    # By topic: a read from start to end, after the faults.
    final: dict[str, list[Seen]] = field(default_factory=dict)
