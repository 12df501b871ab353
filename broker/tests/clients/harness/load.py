"""A steady stream of writes in the background, every one of which must be stored exactly once."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, cycle

from harness.confluent import Confluent, Sender, Settings
from harness.records import numbered
from harness.waiting import eventually

WRITE_PAUSE_S = 0.002


class Load:
    """An idempotent producer's thread, which writes numbered records to partitions in turn."""

    def __init__(self, sender: Sender, topic: str, partitions: Sequence[int], first: int) -> None:
        self.acks = sender.acks
        self.sent_at_s: dict[bytes | None, float] = {}
        self._partitions = partitions
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(1)
        self._writing = self._pool.submit(self._write, sender, topic, first)

    def wait_for_writes(self) -> float:
        """Waits until each partition acknowledges a record sent from now on, and says when."""
        since_s, seen = time.monotonic(), len(self.acks)
        first_at_s: dict[int, float] = {}

        def all_written() -> bool:
            nonlocal seen
            if self._writing.done():
                self._writing.result()
            for ack in self.acks[seen:]:
                seen += 1
                if self.sent_at_s[ack.value] > since_s:
                    first_at_s.setdefault(ack.partition, ack.at_s)
            return len(first_at_s) == len(self._partitions)

        eventually("a write to each partition", all_written)
        return max(first_at_s.values())

    def longest_wait_s(self) -> float:
        """The longest that any record waited for its acknowledgement."""
        return max(ack.at_s - self.sent_at_s[ack.value] for ack in self.acks)

    def stop(self) -> None:
        self._stopping.set()
        self._pool.shutdown()
        self._writing.result()

    def _write(self, sender: Sender, topic: str, first: int) -> None:
        for number, partition in zip(count(first), cycle(self._partitions)):
            if self._stopping.wait(WRITE_PAUSE_S):
                return
            (record,) = numbered(range(number, number + 1))
            self.sent_at_s[record.value] = time.monotonic()
            sender.send(topic, record, partition)
            sender.poll()


@contextmanager
def checked_load(
    client: Confluent,
    topic: str,
    partitions: Sequence[int],
    settings: Settings | None = None,
    first: int = 0,
) -> Iterator[Load]:
    """Writes throughout the block. Asserts that no write failed, and that each is where its
    acknowledgement said, once and in order. The records are numbered from `first`."""
    with client.sender(settings) as sender:
        load = Load(sender, topic, partitions, first)
        try:
            load.wait_for_writes()
            yield load
            load.wait_for_writes()
        finally:
            load.stop()
        sender.flush()

    assert len(load.acks) == len(load.sent_at_s)
    in_order = sorted(load.acks, key=lambda ack: (ack.partition, load.sent_at_s[ack.value]))
    stored = client.read(topic, start=min(ack.offset for ack in load.acks))
    found = [(each.partition, each.offset, each.record.value) for each in stored]
    promised = [(ack.partition, ack.offset, ack.value) for ack in in_order]
    assert found == promised, f"{topic} does not hold exactly the records that were acknowledged"
