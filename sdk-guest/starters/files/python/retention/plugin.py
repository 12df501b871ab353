"""Deletes what a consumer group has read, except in segments that were written lately."""

from dataclasses import dataclass

from weirlog import Log, Reject, Retention


@dataclass
class Plugin(Retention):
    """The stage's `config` table."""

    group: str = "billing"
    keep_ms: int = 3_600_000

    def start(self, log: Log) -> int:
        if self.group not in log.committed:
            raise Reject(f"the group {self.group} has committed nothing")
        since_ms = log.now_ms - self.keep_ms
        recent = (it.first_offset for it in log.segments if it.last_append_ms > since_ms)
        return max(log.start_offset, min(log.committed[self.group], log.end_offset, *recent))
