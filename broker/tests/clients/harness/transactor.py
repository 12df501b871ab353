"""A transactional producer: a driver's process, which obeys one line at a time.

init
    Takes over the transactional id.
begin, commit, abort
send TOPIC [PARTITION KEY VALUE]...
    Sends one batch to each partition named, and waits for every acknowledgement.
take COUNT
    Reads that many committed records as a member of its group, prints each as `consume` does, and
    makes their offsets part of the transaction. After an abort it reads them again.

The answer to each is `ok`, or `fenced WHY` if the producer's epoch is over, or `failed WHY`.
"""

import select
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from harness.member import NULL, Read, parse_read
from harness.records import Record
from harness.waiting import PATIENCE_S

Outcome = Literal["commit", "abort"]
OUTCOMES: tuple[Outcome, ...] = ("commit", "abort")


class Placed(NamedTuple):
    """A record, and the partition that it is sent to or found on."""

    partition: int
    record: Record


class RefusedError(Exception):
    """The client has reported an error."""


class FencedError(RefusedError):
    """The client has reported that its epoch is over."""


class Transactor:
    """It takes over its id when it first begins a transaction."""

    def __init__(self, name: str, command: Sequence[str | Path], folder: Path) -> None:
        self.name = name
        self._has_id = False
        self._log = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=folder)) / "stderr.log"
        with self._log.open("wb") as stderr:
            # With no buffer, `select` knows of every line that has not been read.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, bufsize=0
            )

    def begin(self) -> None:
        if not self._has_id:
            self._ask(b"init")
            self._has_id = True
        self._ask(b"begin")

    def send(self, topic: str, records: Sequence[Placed]) -> None:
        words = (b"%d %s %s" % (at, each.key or NULL, each.value or NULL) for at, each in records)
        self._ask(b"send", topic.encode(), *words)

    def take(self, count: int) -> list[Read]:
        return self._ask(b"take %d" % count)

    def end(self, outcome: Outcome) -> None:
        self._ask(outcome.encode())

    @contextmanager
    def transaction(self, outcome: Outcome) -> Iterator[None]:
        self.begin()
        yield
        self.end(outcome)

    def write(self, outcome: Outcome, topic: str, records: Sequence[Placed]) -> None:
        """A whole transaction."""
        with self.transaction(outcome):
            self.send(topic, records)

    def close(self) -> None:
        """Kills it. Its log is shown if the test fails."""
        with self._process:
            self._process.kill()
        print(f"== {self._log.parent.name}\n{self._log.read_text(errors='replace')[-4000:]}")

    def _ask(self, *words: bytes) -> list[Read]:
        commands, answers = self._process.stdin, self._process.stdout
        assert commands is not None
        assert answers is not None
        commands.write(b" ".join(words) + b"\n")
        asked = f"{self.name}, asked to {words[0].decode()},"
        reads: list[Read] = []
        while select.select([answers], [], [], PATIENCE_S)[0]:
            line = answers.readline().removesuffix(b"\n")
            match line.split(b" ", 1):
                case [b"ok"]:
                    return reads
                case [b"record", rest]:
                    reads.append(parse_read(*rest.split(b" ")))
                case [b"fenced", why]:
                    raise FencedError(f"{asked} is fenced: {why.decode()}")
                case [b"failed", why]:
                    raise RefusedError(f"{asked} failed: {why.decode()}")
                case _:
                    raise ValueError(f"{asked} ended or printed {line!r}")
        raise TimeoutError(f"{asked} gave no answer in {PATIENCE_S} s")
