"""Measures Weirlog beside Apache Kafka, and rewrites the tables and plots of docs/performance.md.

A run with any option is a trial: it prints its tables, and leaves the page alone.
"""

import argparse
from collections.abc import Callable

from beside import cells, dns_job, page, plugins, reliability, scale, sizing, starting, syncing
from beside.report import Report
from beside.stage import Stage

PARTS: dict[str, Callable[[Stage], Report]] = {
    "cells": cells.measure,
    "starting": starting.measure,
    "syncing": syncing.measure,
    "plugins": plugins.measure,
    "dns": dns_job.measure,
    "scale": scale.measure,
    "reliability": reliability.measure,
    "sizing": sizing.measure,
}
FULL = Stage(rounds=3, seconds=3, match="", with_kafka=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="broker/bench/speed", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"among {', '.join(PARTS)} (all)")
    add("--rounds", type=int, default=FULL.rounds, help="samples of each figure (%(default)s)")
    add("--seconds", type=float, default=FULL.seconds, help="a load's length (%(default)s)")
    add("--match", default=FULL.match, metavar="REGEX", help="measure only the rows named so")
    add("--alone", action="store_true", help="leave Kafka out")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
    if min(args.rounds, args.seconds) <= 0:
        parser.error("--rounds and --seconds must be above 0")
    stage = Stage(args.rounds, args.seconds, args.match, not args.alone)
    for part in args.parts or PARTS:
        report = PARTS[part](stage)
        print(*report.tables.values(), sep="\n\n", end="\n\n", flush=True)
        if stage == FULL:
            page.write(report)


main()
