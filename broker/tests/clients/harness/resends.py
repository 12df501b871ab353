"""A steady stream of records, some of them sent again, and the plugins to swap under it."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.confluent import Confluent, Sender, Settings
from harness.records import Record
from harness.waiting import eventually

RESEND_SHARE = 0.1
GUID = 'plugin = "builtin:guid", config'
# All give a record the same id.
DEDUPS = [f'{GUID}.header = "id"', 'plugin = "own.wasm"', f'{GUID}.pointer = "/id"']
PARTITIONERS = [
    'plugin = "builtin:murmur2"',
    'plugin = "builtin:jump-hash"',
    'plugin = "builtin:json-field", config.pointer = "/id"',
    'plugin = "builtin:hot-key", config.contains = "7"',
]


def pipeline(dedup: str = DEDUPS[0], partitioner: str = PARTITIONERS[0]) -> str:
    stages = f"dedup = {{ {dedup} }}\npartitioner = {{ {partitioner} }}"
    return f"[topics.t]\npartitions = 6\n{stages}\n"


class Resends:
    """A producer's thread, which keeps to a schedule. Each value says when it was due."""

    def __init__(self, sender: Sender, rng: random.Random, per_second: int) -> None:
        self.acks = sender.acks
        self.sendings: Counter[int] = Counter()
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(1)
        self._writing = self._pool.submit(self._write, sender, rng, per_second)

    def wait_for_writes(self, count: int = 20) -> None:
        """Waits until so many more records are acknowledged."""
        wanted = len(self.acks) + count
        eventually("more writes", lambda: len(self.acks) >= wanted or self._writing.done())
        if self._writing.done():
            self._writing.result()

    def stop(self) -> None:
        self._stopping.set()
        self._pool.shutdown()
        self._writing.result()

    def _write(self, sender: Sender, rng: random.Random, per_second: int) -> None:
        due_s = time.monotonic()
        while not self._stopping.wait(max(0, due_s - time.monotonic())):
            number = len(self.sendings)
            if number and rng.random() < RESEND_SHARE:
                # As likely one from a moment ago as one from many swaps back.
                number -= round(number ** rng.random())
            self.sendings[number] += 1
            value = json.dumps({"id": str(number), "due_s": due_s}).encode()
            headers = (("id", b"%d" % number),)
            sender.send("t", Record(key=b"key %d" % (number % 50), value=value, headers=headers))
            sender.poll()
            due_s += 1 / per_second


@contextmanager
def resending(
    client: Confluent, rng: random.Random, per_second: int, settings: Settings | None = None
) -> Iterator[Resends]:
    """Writes to topic `t` throughout the block, and asserts that every write succeeded."""
    with client.sender(settings) as sender:
        load = Resends(sender, rng, per_second)
        try:
            load.wait_for_writes()
            yield load
            load.wait_for_writes()
        finally:
            load.stop()
        sender.flush()
    assert len(load.acks) == load.sendings.total() > len(load.sendings)


def stored_ids(client: Confluent) -> Counter[int]:
    return Counter(int(json.loads(each.record.value or b"")["id"]) for each in client.read("t"))
