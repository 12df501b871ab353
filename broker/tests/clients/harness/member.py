"""A member of a consumer group: a driver's process, and what it has printed."""

import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.records import Record, Stored
from harness.waiting import PATIENCE_S, eventually

NULL = b"NULL"
# Many members are watched at once, and must leave the nodes some CPU.
WATCHING_PAUSE_S = 0.05


class Read(NamedTuple):
    """A record as a member got it."""

    partition: int
    offset: int
    record: Record


def as_read(stored: Sequence[Stored]) -> list[Read]:
    return [Read(each.partition, each.offset, each.record) for each in stored]


def parse_read(partition: bytes, offset: bytes, *words: bytes) -> Read:
    key, value = (None if word == NULL else word for word in words)
    return Read(int(partition), int(offset), Record(key=key, value=value))


class Member:
    """Its attributes are as of the last `refresh`."""

    def __init__(
        self, name: str, command: Sequence[str | Path], folder: Path, *, reads_input: bool = True
    ) -> None:
        self.name = name
        self.reads: list[Read] = []
        self.partitions: set[int] = set()
        self.revoked: list[int] = []
        self.commits: list[tuple[int, int]] = []
        self._reads_input = reads_input
        self._is_ended = False
        self._unfinished_line = b""
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=folder))
        self._log = folder / "stderr.log"
        with (folder / "stdout.log").open("wb") as stdout, self._log.open("wb") as stderr:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr
            )
        self._output = (folder / "stdout.log").open("rb")

    def refresh(self) -> "Member":
        """Takes in what it has printed. It must not have ended by itself."""
        status = self._process.poll()
        assert self._is_ended or status is None, f"{self.name} ended with status {status}"
        *lines, self._unfinished_line = (self._unfinished_line + self._output.read()).split(b"\n")
        for line in lines:
            self._take(line)
        return self

    def wait_until(self, what: str, holds: Callable[[], object]) -> None:
        eventually(f"{self.name} {what}", lambda: self.refresh() and holds(), WATCHING_PAUSE_S)

    def by_partition(self) -> list[Read]:
        """Its reads, one partition after another, each in the order in which they came."""
        return sorted(self.reads, key=lambda each: each.partition)

    def leave(self) -> None:
        """Closes the client, as an application does when it stops."""
        self.refresh()
        if not self._reads_input:
            self._process.terminate()
        self._process.communicate(timeout=PATIENCE_S)
        self._ended(expected_status=0)

    def kill(self) -> None:
        self.refresh()
        self._process.kill()
        self._process.communicate(timeout=PATIENCE_S)
        self._ended(expected_status=-signal.SIGKILL)

    def close(self) -> None:
        """Ends it in whatever state it is. Its log is shown if the test fails."""
        with self._process, self._output:
            self._process.kill()
        print(f"== {self._log.parent.name}\n{self._log.read_text(errors='replace')[-4000:]}")

    def _ended(self, expected_status: int) -> None:
        self._is_ended = True
        self.refresh()
        status = self._process.returncode
        assert status == expected_status, f"{self.name} ended with status {status}"

    def _take(self, line: bytes) -> None:
        match line.split(b" ", 4):
            case [b"record", *words]:
                self.reads.append(parse_read(*words))
            case [b"assigned", partition]:
                self.partitions.add(int(partition))
            case [b"revoked", partition]:
                self.partitions.discard(int(partition))
                self.revoked.append(int(partition))
            case [b"committed", partition, offset]:
                self.commits.append((int(partition), int(offset)))
            case _:
                raise ValueError(f"{self.name} printed {line!r}")
