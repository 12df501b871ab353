"""Runs one of Kafka's tools in a JVM of its own, as an operator would."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.cluster import Cluster
from harness.waiting import PATIENCE_S

from ..kafka import ENVIRONMENT, SCRIPT

# Several tools report a failure only in words, and exit with 0.
TROUBLE = re.compile(r"Exception|\bERROR\b|Error\b")


class Tools:
    """A command is the tool's name and its arguments, split at spaces."""

    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self.cluster = cluster
        self._folder = folder

    def run(self, command: str, stdin: str = "") -> str:
        """Gives the standard output of a tool that must succeed and complain of nothing."""
        done = self.attempt(command, stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        assert not TROUBLE.search(done.stdout + done.stderr), done.stdout + done.stderr
        return done.stdout

    def refusal(self, command: str) -> str:
        """Gives all that a tool said, which must be that it failed."""
        done = self.attempt(command)
        assert TROUBLE.search(done.stdout + done.stderr), done.stdout + done.stderr
        return done.stdout + done.stderr

    def attempt(self, command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        name, *args = command.split()
        if name != "dump-log":
            args = ["--bootstrap-server", self.cluster.bootstrap, *args]
        return subprocess.run(
            [SCRIPT, name, *args],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self._folder,
            env=ENVIRONMENT,
            timeout=PATIENCE_S,
        )

    def json_file(self, content: object) -> str:
        """Writes a file for the next command, and gives its name."""
        (self._folder / "input.json").write_text(json.dumps(content))
        return "input.json"


def table(output: str) -> list[dict[str, str]]:
    """Reads aligned columns under a line of headings."""
    headings, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def json_values(output: str) -> Iterator[Any]:
    """Reads what a formatter prints: one JSON value after another."""
    while output := output.lstrip():
        value, end = json.JSONDecoder().raw_decode(output)
        output = output[end:]
        yield value
