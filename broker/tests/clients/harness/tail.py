"""Consumers that run beside a test, and print a line for each record: partition, offset, value."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import java
from harness.waiting import eventually


def java_tail(class_path: str, bootstrap: str, topic: str, count: int) -> list[str]:
    return java.command(class_path, "tail", bootstrap, topic, str(count))


def kcat_tail(bootstrap: str, topic: str, count: int) -> list[str]:
    flags = ["-C", "-t", topic, "-o", "beginning", "-c", str(count), "-u", "-f", r"%p %o %s\n"]
    return ["kcat", "-b", bootstrap, *flags, "-X", "auto.offset.reset=error"]


class Tail:
    """One such process."""

    def __init__(self, process: subprocess.Popen[bytes], output: Path) -> None:
        self._process = process
        self._output = output

    def read_until(self, count: int) -> list[tuple[int, int, bytes]]:
        """Gives all that it has printed, one partition after another."""

        def has_printed() -> bool:
            status = self._process.poll()
            is_done = self._output.read_bytes().count(b"\n") >= count
            assert is_done or status is None, f"{self._output.name} ended with status {status}"
            return is_done

        eventually(f"{self._output.name} to print {count} records", has_printed)
        lines = (line.split(b" ", 2) for line in self._output.read_bytes().splitlines())
        printed = [(int(partition), int(offset), value) for partition, offset, value in lines]
        return sorted(printed, key=lambda each: each[0])


@contextmanager
def tailing(command: Sequence[str], folder: Path) -> Iterator[Tail]:
    output = folder / command[0]
    with (
        output.open("wb") as stdout,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout) as process,
    ):
        try:
            yield Tail(process, output)
        finally:
            process.kill()
