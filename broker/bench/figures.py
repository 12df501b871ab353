"""What the benchmarks on real processes share: the program, and the table that they print."""

import argparse
import os
import statistics
from dataclasses import dataclass
from pathlib import Path

HEADING = "| Figure | Median | Worst | Target, at most | Met |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """One figure's samples, of which the worst must not pass the limit."""

    what: str
    unit: str
    limit: float | None
    samples: list[float]

    def is_missed(self) -> bool:
        return self.limit is not None and max(self.samples) > self.limit

    def __str__(self) -> str:
        def show(amount: float) -> str:
            return f"{round(amount, 2):g} {self.unit}".strip()

        figures = [show(statistics.median(self.samples)), show(max(self.samples))]
        verdict = "NO" if self.is_missed() else "yes"
        target = ["", ""] if self.limit is None else [show(self.limit), verdict]
        return f"| {' | '.join([self.what, *figures, *target])} |"


def program(parser: argparse.ArgumentParser) -> Path:
    binary = Path(os.environ.get("WEIRLOG_BIN", "")).resolve()
    if not binary.is_file():
        parser.error("set WEIRLOG_BIN to the weirlog program, such as target/release/weirlog")
    return binary
