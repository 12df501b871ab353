"""Waits for conditions and programs. Every wait has a bound."""

import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

# Only a test that is about to fail waits this long.
PATIENCE_S = 120


def eventually(
    what: str, holds: Callable[[], object], pause_s: float = 0.002, patience_s: int = PATIENCE_S
) -> None:
    """Returns once `holds` gives something true."""
    deadline = time.monotonic() + patience_s
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {patience_s} s")
        time.sleep(pause_s)


def run(*command: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Runs a program that must end and succeed, and gives its standard output."""
    done = subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=PATIENCE_S)
    if done.returncode != 0:
        said = (done.stdout[-2000:] + done.stderr).decode(errors="replace")
        raise RuntimeError(f"{command} ended with status {done.returncode}:\n{said}")
    return done.stdout
