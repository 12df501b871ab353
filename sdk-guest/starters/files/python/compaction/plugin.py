"""Keeps the newest few records of each device, which a header names, or else of each key."""

from dataclasses import dataclass

from weirlog import Compaction, Rank, Record, Standing


@dataclass
class Plugin(Compaction):
    """The stage's `config` table."""

    header: str = "device"
    keep: int = 2

    def standing(self, record: Record) -> Standing | Rank:
        if record.value == b"":
            return Standing.DROP
        group = record.header(self.header)
        if group is None and record.key is None:
            return Standing.KEEP
        return Rank(group, record.timestamp_ms, self.keep)
