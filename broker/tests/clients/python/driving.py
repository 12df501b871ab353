"""The command line and the line formats of harness/drivers.py, for the Python clients."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass

NULL = b"NULL"

Batch = list[tuple[bytes | None, bytes | None]]


@dataclass(frozen=True)
class Membership:
    """What `consume` is asked for."""

    bootstrap: str
    topic: str
    group: str
    settings: dict[str, str]
    ended: threading.Event

    @property
    def keywords(self) -> dict[str, str]:
        """The settings, as kafka-python and aiokafka name them."""
        return {name.replace(".", "_"): value for name, value in self.settings.items()}


def main(
    produce: Callable[[str, str, list[Batch]], None], consume: Callable[[Membership], None]
) -> None:
    command, bootstrap, topic, *rest = sys.argv[1:]
    if command == "produce":
        batches = sys.stdin.buffer.read().rstrip().split(b"\n\n")
        produce(bootstrap, topic, [list(map(_decode_record, b.splitlines())) for b in batches])
        return

    ended = threading.Event()

    def watch_input() -> None:
        sys.stdin.read()
        ended.set()

    threading.Thread(target=watch_input, daemon=True).start()
    consume(Membership(bootstrap, topic, rest[0], given_settings(), ended))


def given_settings() -> dict[str, str]:
    return dict(word.split("=", 1) for word in sys.argv[4:] if "=" in word)


def report(*words: object) -> None:
    print(" ".join(map(str, words)), flush=True)


def report_record(partition: int, offset: int, key: bytes | None, value: bytes | None) -> None:
    words = ((NULL if content is None else content).decode() for content in (key, value))
    report("record", partition, offset, *words)


def decode(word: bytes) -> bytes | None:
    return None if word == NULL else word


def _decode_record(line: bytes) -> tuple[bytes | None, bytes | None]:
    key, value = map(decode, line.split(b" "))
    return key, value
