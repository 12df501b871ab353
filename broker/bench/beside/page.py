"""Puts a report into docs/performance.md."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from beside.report import Plot, Report

PAGE = Path(__file__).parents[3] / "docs" / "performance.md"


def write(report: Report) -> None:
    """Each table goes between the two comments that bear its name."""
    text = PAGE.read_text()
    for name, table in report.tables.items():
        place = re.search(rf"<!-- {name} -->\n(.*?)<!-- /{name} -->", text, re.DOTALL)
        assert place, f"{PAGE} has no place for the table {name}"
        text = f"{text[: place.start(1)]}{table}\n{text[place.end(1) :]}"
    PAGE.write_text(text)
    for name, plot in report.plots.items():
        draw(plot, PAGE.with_name("plots") / f"{name}.svg")


def draw(plot: Plot, path: Path) -> None:
    bars = len(plot.series)
    figure = Figure(figsize=(9, 1.2 + len(plot.rows) * (0.1 + 0.09 * bars)), layout="constrained")
    axes = figure.subplots()
    for index, (name, amounts) in enumerate(plot.series.items()):
        places = [row + 0.8 * (index + 0.5) / bars - 0.4 for row in range(len(plot.rows))]
        axes.barh(places, amounts, height=0.8 / bars, label=name)
    for mark in plot.marks:
        axes.axvline(mark, color="black", linewidth=0.7, linestyle="dashed")
    axes.set_yticks(range(len(plot.rows)), plot.rows, fontsize=8)
    axes.set_ylim(len(plot.rows) - 0.5, -0.5)
    axes.set_xlabel(plot.axis)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=bars, frameon=False)
    path.parent.mkdir(exist_ok=True)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weirlog"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
