"""Write Weirlog plugins in Python.

A plugin is the class `Plugin` in plugin.py: a dataclass whose fields are its config, and which
extends `Partitioner`, `Dedup`, `DeadLetter`, `Retention` or `Compaction`. Its answer must depend on
its input and its config alone: the broker may ask again, or ask another instance.

What it prints, or writes with `logging`, goes to the broker's log. An exception other than `Reject`
is a fault. Import at the top of a file: a module that the build did not see does not exist later.
"""

from .keys import murmur2, normalize_uuid, partition_for
from .plugins import Compaction, DeadLetter, Dedup, Partitioner, Retention, configure
from .values import (
    Decision,
    Fields,
    Kind,
    Log,
    Partitions,
    Rank,
    Record,
    Reject,
    Rejection,
    Segment,
    Standing,
)

__all__ = [
    "Compaction",
    "DeadLetter",
    "Decision",
    "Dedup",
    "Fields",
    "Kind",
    "Log",
    "Partitioner",
    "Partitions",
    "Rank",
    "Record",
    "Reject",
    "Rejection",
    "Retention",
    "Segment",
    "Standing",
    "configure",
    "murmur2",
    "normalize_uuid",
    "partition_for",
]
