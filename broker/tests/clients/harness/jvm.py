"""Java programs that run until they are killed, and the jars that they need."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.java import JVM_FLAGS

REPOSITORY = Path(__file__).parents[4]
LOG_TAIL_CHARS = 30_000


def install_jars(name: str) -> str:
    """Gives the class path of one of .ci/kafka's sets of jars."""
    command = [str(REPOSITORY / ".ci" / "kafka"), "install", name]
    return f"{subprocess.check_output(command, text=True).strip()}/*"


class Jvm:
    """One program, through all its restarts. Its folder takes its log and its temporary files."""

    def __init__(self, folder: Path, class_path: str, main: str, args: Sequence[str]) -> None:
        self._log = folder / f"{main}.log"
        self._command = [
            "java",
            *JVM_FLAGS,
            # A killed JVM would leave its statistics and its native libraries in /tmp.
            "-XX:-UsePerfData",
            f"-Djava.io.tmpdir={folder}",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
            *("-cp", class_path, main, *args),
        ]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Does not wait for it."""
        assert self._process is None, "the program is running already"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def check_running(self) -> None:
        assert self._process is not None, "the program is not running"
        status = self._process.poll()
        assert status is None, f"the program ended by itself, with status {status}"

    def kill(self) -> None:
        """As `kill -9`."""
        self.check_running()
        assert self._process is not None
        self._process.kill()
        self._process.wait()
        self._process = None

    def close(self) -> None:
        """Ends it in whatever state it is, and prints the end of its log for a failed test."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        if self._log.exists():
            print(f"== {self._log}\n{self._log.read_text(errors='replace')[-LOG_TAIL_CHARS:]}")
