"""Medians, and how they are written down."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field


class Samples:
    """Each figure's value in each round."""

    def __init__(self) -> None:
        self._values: defaultdict[tuple[Hashable, ...], list[float]] = defaultdict(list)

    def add(self, *key: Hashable, **figures: float) -> None:
        for figure, value in figures.items():
            self._values[*key, figure].append(value)

    def median(self, *key: Hashable) -> float:
        """It is not a number if the figure was not measured."""
        return statistics.median(self._values.get(key, [math.nan]))


@dataclass(frozen=True)
class Plot:
    """Horizontal bars: for each row, one of each series."""

    axis: str
    rows: Sequence[str]
    series: dict[str, Sequence[float]]
    marks: Sequence[float] = ()


@dataclass(frozen=True)
class Report:
    """Markdown and plots, by the names that docs/performance.md has for them."""

    tables: dict[str, str]
    plots: dict[str, Plot] = field(default_factory=dict)


def figure(amount: float, unit: str = "") -> str:
    """To three digits."""
    if math.isnan(amount):
        return ""
    rounded = float(f"{amount:.3g}")
    return (f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}") + unit


def judged(shown: str, is_met: bool) -> str:
    """A figure that misses its target is bold."""
    return shown if is_met or not shown else f"**{shown}**"


def times(ratio: float) -> str:
    return "" if math.isnan(ratio) else f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in [heading, *rows]]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])
