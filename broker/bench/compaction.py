"""Measures compaction by plugin, on one real process with default memory settings.

WEIRLOG_BIN names the program. Prints a Markdown table, and exits with status 1 if a target is
missed. A wrong record ends the run.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "clients"))

from figures import HEADING, Row, program

from harness.cluster import Cluster

RECORD_BYTES = 1024
VERSIONS = 4
STAGES = {
    "highest-version": 'config.pointer = "/v"',
    "keep-last": "config.count = 1",
    "erase": 'config = { pointer = "/v", values = [0] }',
}


@dataclass(frozen=True)
class Cost:
    """Of one `weirlog topic clean`, for the broker's whole process."""

    cpu_s: float
    wall_s: float
    peak_mb: float
    read_mb: float


@contextmanager
def filled(binary: Path, plugin: str, lines: Iterable[bytes]) -> Iterator[Cluster]:
    """A node that has just started, with these records in a topic that only compacts on request."""
    with tempfile.TemporaryDirectory(prefix="weirlog-bench-") as folder:
        cluster, path = Cluster(binary, Path(folder), 1), Path(folder) / "input.jsonl"
        with path.open("wb") as file:
            file.writelines(lines)
        with cluster.running():
            config = 'config = { "cleanup.policy" = "compact", "min.cleanable.dirty.ratio" = 1 }'
            stage = f'compaction = {{ plugin = "builtin:{plugin}", {STAGES[plugin]} }}'
            cluster.apply(f"[topics.t]\n{config}\n{stage}")
            cluster.weirlog("produce", "t", path, "--key-pointer", "/k")
            path.unlink()
            cluster.restart_in_turn("t")
            yield cluster


def clean(cluster: Cluster, kept: int) -> Cost:
    process = Path(f"/proc/{cluster.nodes[0].pid}")

    def cpu_s() -> float:
        fields = (process / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    began_cpu_s, began_s = cpu_s(), time.monotonic()
    (replica,) = cluster.report("topic", "clean", "t")["partitions"][0]["replicas"]
    spent_s, wall_s = cpu_s() - began_cpu_s, time.monotonic() - began_s
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    assert replica["kept"]["records"] == kept, replica
    size_bytes = replica["kept"]["bytes"] + replica["removed"]["bytes"]
    return Cost(spent_s, wall_s, int(status["VmHWM"].split()[0]) * 1024 / 1e6, size_bytes / 1e6)


def versions_left(cluster: Cluster) -> Iterator[int]:
    for line in cluster.weirlog("consume", "t", "--from-beginning").splitlines():
        yield json.loads(line)["v"]


def large_records(keys: int) -> Iterator[bytes]:
    """Each key has every version, and version 1 comes last. Most of a record is short fields."""
    rng = random.Random(0)
    fields = json.dumps({f"field_{n}": rng.choice([n * 977, f"text {n}", True]) for n in range(45)})
    for version in (0, 3, 2, 1):
        for key in rng.sample(range(keys), keys):
            start = f'{{"k":"key-{key}","fields":{fields},"v":{version},"note":"'
            yield (start.ljust(RECORD_BYTES - 2, "x") + '"}\n').encode()


def speed(binary: Path, plugin: str, keys: int) -> Cost:
    left = {"highest-version": {3}, "keep-last": {1}, "erase": {1, 2, 3}}[plugin]
    with filled(binary, plugin, large_records(keys)) as cluster:
        cost = clean(cluster, keys * len(left))
        assert set(versions_left(cluster)) == left
    return cost


def many_keys(binary: Path, keys: int) -> Cost:
    """Every tenth key is sent again at the end, with a lower version."""
    runs = [(range(keys), 2), (range(0, keys, 10), 1)]
    lines = (b'{"k":%d,"v":%d}\n' % (key, version) for some, version in runs for key in some)
    with filled(binary, "highest-version", lines) as cluster:
        cost = clean(cluster, keys)
        assert b'"v":1' not in cluster.weirlog("consume", "t", "--from-beginning")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rounds", type=int, default=3, help="samples of each speed (%(default)s)")
    add("--records", type=int, default=1_000_000, help="records of 1 KiB (%(default)s)")
    add("--keys", type=int, default=20_000_000, help="distinct keys, for memory (%(default)s)")
    args, rows = parser.parse_args(), []
    if min(args.rounds, args.records // VERSIONS, args.keys) <= 0:
        parser.error("--rounds, --records and --keys must be above 0")
    for plugin in STAGES:
        keys = args.records // VERSIONS
        costs = [speed(program(parser), plugin, keys) for _ in range(args.rounds)]
        # 100 MB/s a core is 10 s for each GB.
        per_gb = [1000 * cost.cpu_s / cost.read_mb for cost in costs]
        rows.append(Row(f"`{plugin}`: CPU for each GB of log", "s", 10, per_gb))
        rows.append(Row("Its time, disk included", "s", None, [cost.wall_s for cost in costs]))
    cost = many_keys(program(parser), args.keys)
    rows.append(Row(f"{args.keys:,} keys: peak resident memory", "MB", 256, [cost.peak_mb]))
    rows.append(Row("Its time, disk included", "s", None, [cost.wall_s]))
    print(HEADING, *rows, sep="\n")
    return int(any(row.is_missed() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
