"""Measures hot swaps under a steady load, on three real processes with default settings.

WEIRLOG_BIN names the program. Prints a Markdown table, and exits with status 1 if a target is
missed. A failed write or a lost record ends the run.
"""

import argparse
import gc
import json
import random
import statistics
import sys
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "clients"))

from figures import HEADING, Row, program

from harness.cluster import Cluster
from harness.confluent import Ack, Confluent
from harness.modules import first_header
from harness.resends import DEDUPS, pipeline, resending, stored_ids

NODES = 3
# After a swap, the first is left out and the second counts as steady. So both share any noise.
SETTLING_S, STEADY_S = 0.05, 0.15

# From when to when, by the monotonic clock.
Span = tuple[float, float]


@dataclass
class Round:
    """When nothing happened, when each swap did, and when the large module was applied."""

    steady: list[Span] = field(default_factory=list)
    swaps: list[Span] = field(default_factory=list)
    large: list[Span] = field(default_factory=list)
    back_to_large: list[Span] = field(default_factory=list)


def timed_apply(cluster: Cluster, dedup: str) -> Span:
    path = cluster.save("pipeline.toml", pipeline(dedup=dedup))
    began_s = time.monotonic()
    (change,) = cluster.report("apply", path)["topics"]
    assert change["pipeline_version"], "it was no swap"
    return began_s, time.monotonic()


def rest(seconds: float) -> Span:
    began_s = time.monotonic()
    time.sleep(seconds)
    return began_s, time.monotonic()


def play(cluster: Cluster, large: str, swaps: int, steady_s: float) -> Round:
    played = Round()
    for swap in range(swaps):
        played.swaps.append(timed_apply(cluster, DEDUPS[swap % len(DEDUPS)]))
        rest(SETTLING_S)
        played.steady.append(rest(STEADY_S))
    played.large.append(timed_apply(cluster, large))
    rest(SETTLING_S)
    played.steady.append(rest(steady_s))
    timed_apply(cluster, DEDUPS[0])
    played.back_to_large.append(timed_apply(cluster, large))
    rest(1)
    return played


class Latencies:
    """How long each record took, from when it was due to be sent until it was acknowledged."""

    def __init__(self, acks: list[Ack]) -> None:
        self._times_s = sorted((json.loads(ack.value or b"")["due_s"], ack.at_s) for ack in acks)

    def p99_ms(self, spans: list[Span]) -> float:
        """Of the records that were due within these spans."""
        times_s = self._times_s
        runs = (times_s[bisect_left(times_s, (a,)) : bisect_left(times_s, (b,))] for a, b in spans)
        waits_s = [acked_s - due_s for run in runs for due_s, acked_s in run]
        return float(1000 * statistics.quantiles(waits_s, n=100)[98])


def rows(rounds: list[Round], latencies: Latencies, size: str) -> list[Row]:
    def lengths_s(spans: list[list[Span]]) -> list[float]:
        return [end_s - began_s for some in spans for began_s, end_s in some]

    steady = [latencies.p99_ms(each.steady) for each in rounds]
    swaps = [latencies.p99_ms(each.swaps) for each in rounds]
    large = [latencies.p99_ms(each.large) for each in rounds]
    small_s = lengths_s([each.swaps for each in rounds])
    compiled_s = lengths_s([each.back_to_large for each in rounds])
    fresh_s = lengths_s([each.large for each in rounds])
    return [
        Row("`apply` of a compiled module, until it is active on every node", "s", 1, small_s),
        Row(f"The same, for a module of {size}", "s", 1, compiled_s),
        Row("The same, with its upload and compiling", "s", None, fresh_s),
        Row("Produce p99, steady", "ms", None, steady),
        Row("Produce p99 during swaps, against steady", "x", 2, ratios(swaps, steady)),
        Row("The same, during that upload and compiling", "x", 2, ratios(large, steady)),
    ]


def ratios(these: list[float], those: list[float]) -> list[float]:
    return [this / that for this, that in zip(these, those, strict=True)]


def measure(cluster: Cluster, args: argparse.Namespace) -> list[Row]:
    cluster.save("own.wasm", first_header())
    # Each round's is new to the nodes.
    large = [
        cluster.save(f"large-{salt}.wasm", first_header(salt, int(args.megabytes * 1e6)))
        for salt in range(1, args.rounds + 1)
    ]
    for dedup in DEDUPS:
        cluster.apply(pipeline(dedup=dedup))
    cluster.wait_until_in_sync("t")
    client = Confluent(cluster.bootstrap)
    with resending(client, random.Random(0), args.rate, {"linger.ms": args.linger_ms}) as load:
        rest(2)
        dedups = [f'plugin = "{module.name}"' for module in large]
        rounds = [play(cluster, dedup, args.swaps, args.seconds) for dedup in dedups]
    assert stored_ids(client) == Counter(load.sendings.keys())
    return rows(rounds, Latencies(load.acks), f"{large[0].stat().st_size / 1e6:.1f} MB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=3, help="samples of each ratio (%(default)s)")
    add("--swaps", type=int, default=100, help="swaps in a round (%(default)s)")
    add("--seconds", type=float, default=5, help="steady load after the large module (%(default)s)")
    add("--rate", type=int, default=500, help="records a second (%(default)s)")
    add("--megabytes", type=float, default=4, help="the large module's size (%(default)s)")
    add("--linger-ms", type=int, default=5, help="the producer's linger.ms (%(default)s)")
    args = parser.parse_args()
    if min(args.rounds, args.swaps, args.seconds, args.rate, args.megabytes) <= 0:
        parser.error("--rounds, --swaps, --seconds, --rate and --megabytes must be above 0")
    # Its pauses would count as the broker's.
    gc.disable()
    with tempfile.TemporaryDirectory(prefix="weirlog-bench-") as folder:
        cluster = Cluster(program(parser), Path(folder), NODES)
        try:
            with cluster.running():
                measured = measure(cluster, args)
        except Exception:
            print(cluster.logs(), file=sys.stderr)
            raise
    print(HEADING, *measured, sep="\n")
    print(f"\nRounds: {args.rounds}. {args.rate} records a second, each read back exactly once.")
    return int(any(row.is_missed() for row in measured))


if __name__ == "__main__":
    sys.exit(main())
