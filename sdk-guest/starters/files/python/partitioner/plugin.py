"""Gives one key the last partition to itself, and spreads the others over the rest."""

from dataclasses import dataclass

from weirlog import Fields, Partitioner, Partitions, Record, partition_for


@dataclass
class Plugin(Partitioner):
    """The stage's `config` table."""

    vip: str = "acme"

    fields = Fields.KEY

    def place(self, record: Record, partitions: Partitions) -> int:
        last = partitions.count - 1
        if record.key is None:
            return partitions.by_seed(record)
        return last if record.key == self.vip.encode() else partition_for(record.key, last)
