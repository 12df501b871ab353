"""Plugin projects, made and built by a copy of the program that is outside the checkout."""

import base64
import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.records import Record

CHECKOUT = Path(__file__).parents[4]
LANGUAGES = ("rust", "go", "c", "zig", "assemblyscript", "python", "javascript")
COMPONENTS = ("python", "javascript")
KINDS = ("partitioner", "dedup", "dead-letter", "retention", "compaction")
# A first build may download its toolchain's packages.
PATIENCE_S = 800

Json = dict[str, Any]


class Projects:
    """Builds each project once."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.folder = folder
        self._binary = Path(shutil.copy(binary, folder / "weirlog"))
        self._env = os.environ | {
            "PATH": f"{folder}:{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self._built: set[Path] = set()

    def run(self, *command: str | Path, cwd: Path | None = None, status: int = 0) -> str:
        """Gives its standard output, and then its standard error."""
        done = self._run(command, cwd, status)
        return done.stdout + done.stderr

    def report(self, *args: str | Path, status: int = 0) -> Json:
        """Runs the program with `--json`."""
        return dict(json.loads(self._run(("weirlog", *args, "--json"), None, status).stdout))

    def starter(self, language: str, kind: str) -> Path:
        return self._project(language, kind, kind, None)

    def probe(self, language: str) -> Path:
        source = CHECKOUT / "sdk-guest/probes" / language
        return self._project(language, "dead-letter", "probe", source)

    def _project(self, language: str, kind: str, name: str, source: Path | None) -> Path:
        project = self.folder / language / name
        if project not in self._built:
            shutil.rmtree(project, ignore_errors=True)
            self.run("weirlog", "plugin", "new", project, "--kind", kind, "--lang", language)
            if source:
                shutil.copytree(source, project, dirs_exist_ok=True)
            self.run("weirlog", "plugin", "build", project)
            self._built.add(project)
            # From here, the language's later projects find the packages too.
            if (project / "node_modules").exists():
                (project / "node_modules").rename(project.parent / "node_modules")
        return project

    def _run(
        self, command: Iterable[str | Path], cwd: Path | None, status: int
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            list(command),
            cwd=cwd or self.folder,
            env=self._env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert done.returncode == status, f"{command}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done


def to_data(data: bytes | None) -> str | dict[str, str] | None:
    """Bytes as the program writes them in JSON."""
    if data is None:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def write_records(path: Path, records: Iterable[tuple[int, Record]]) -> Path:
    """Each record comes after its timestamp."""
    with path.open("w") as file:
        for timestamp, record in records:
            headers = [[name, to_data(value)] for name, value in record.headers]
            parts = {"key": to_data(record.key), "value": to_data(record.value), "headers": headers}
            print(json.dumps(parts | {"timestamp": timestamp}), file=file)
    return path
