"""Measures failover and idle cost on three real processes with default settings, on Linux.

WEIRLOG_BIN names the program. Prints a Markdown table, and exits with status 1 if a target is
missed. A failed write or a lost record ends the run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "clients"))

from figures import HEADING, Row, program

from harness.cluster import Cluster
from harness.confluent import IMPATIENT, Confluent, Settings
from harness.load import checked_load
from harness.node import Node
from harness.records import numbered

NODES = 3
# librdkafka's own values, which the harness would shorten.
STOCK: Settings = {"reconnect.backoff.ms": 100, "reconnect.backoff.max.ms": 10_000}
# With its own values librdkafka looks for a new leader once a second, which would hide a slow one.
EAGER: Settings = {
    "topic.metadata.refresh.interval.ms": 10,
    "metadata.max.age.ms": 900_000,
    "retry.backoff.ms": 5,
    "retry.backoff.max.ms": 5,
}
IDS_IN_A_FILE = 1_000_000
# Long enough for the quorum to elect another, and too short for the node to lose its partitions.
UNSEATING_PAUSE_S = 2.5
SPINNER = """
import sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end: pass
"""


@dataclass(frozen=True)
class Options:
    """The command line's sizes."""

    rounds: int
    ids: int
    partitions: int
    seconds: float


def create_with_dedup(cluster: Cluster, topic: str, partitions: int) -> None:
    cluster.apply(f"""
        [topics.{topic}]
        partitions = {partitions}
        dedup = {{ plugin = "builtin:guid", config = {{ pointer = "/n" }}, scope = "partition" }}
    """)
    cluster.wait_until_in_sync(topic)


def evenly_led_topic(cluster: Cluster, prefix: str) -> str:
    """A new topic of which each node leads one partition. A node that is still fenced gets none."""
    for attempt in range(10):
        topic = f"{prefix}-{attempt}"
        create_with_dedup(cluster, topic, NODES)
        if all(cluster.led_by(node, topic) for node in cluster.nodes):
            return topic
    raise RuntimeError("some node was given no partition of 10 new topics")


def outage_s(
    cluster: Cluster, node: Node, topic: str, settings: Settings, *, is_silent: bool, first: int = 0
) -> float:
    """From the signal until a record sent after it is acknowledged on the node's partition."""
    (partition,) = cluster.led_by(node, topic)
    begin, end = (node.pause, node.resume) if is_silent else (node.kill, node.start)
    with checked_load(Confluent(cluster.bootstrap), topic, [partition], settings, first) as load:
        struck_s = time.monotonic()
        begin()
        resumed_s = load.wait_for_writes()
        end()
        cluster.wait_until_in_sync(topic)
    return resumed_s - struck_s


def failover(
    cluster: Cluster, options: Options, *, is_silent: bool, is_controller: bool, limit_s: float
) -> Iterator[Row]:
    samples, settings = [], STOCK | IMPATIENT if is_silent else STOCK
    for number in range(options.rounds):
        topic = evenly_led_topic(cluster, f"round{number}")
        controller = cluster.controller()
        node = controller if is_controller else cluster.others(controller)[number % (NODES - 1)]
        samples.append(outage_s(cluster, node, topic, settings, is_silent=is_silent))
    fault = "SIGSTOP" if is_silent else "`kill -9`"
    victim = "a leader that is the controller" if is_controller else "a leader"
    yield Row(f"Writes stop after {fault} of {victim}", "s", limit_s, samples)


def send_ids(cluster: Cluster, topic: str, numbers: range) -> None:
    for start in range(0, len(numbers), IDS_IN_A_FILE):
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.writelines(b'{"n": %d}\n' % n for n in numbers[start : start + IDS_IN_A_FILE])
            file.flush()
            cluster.weirlog("produce", topic, file.name)


def plain_leader(cluster: Cluster, topic: str) -> Node:
    """The leader of the topic's one partition, once another node is the controller."""
    for _ in range(10):
        cluster.wait_until_in_sync(topic)
        leader = next(node for node in cluster.nodes if cluster.led_by(node, topic))
        if leader is not cluster.controller():
            return leader
        leader.pause()
        time.sleep(UNSEATING_PAUSE_S)
        leader.resume()
        time.sleep(UNSEATING_PAUSE_S)
    raise RuntimeError(f"the leader of {topic} is still the controller after 10 pauses")


def outage_with_ids_s(cluster: Cluster, topic: str, ids: int) -> float:
    leader, before = plain_leader(cluster, topic), cluster.settled_tally(topic)
    assert before["stored"] >= ids
    outage = outage_s(cluster, leader, topic, EAGER, is_silent=False, first=before["stored"])
    earliest = numbered(range(min(ids, 1000)))
    Confluent(cluster.bootstrap).produce(topic, 0, earliest)
    caught = cluster.settled_tally(topic)["duplicates"] - before["duplicates"]
    assert caught == len(earliest), f"the new leader caught {caught} of {len(earliest)} resends"
    return outage


def full_window(cluster: Cluster, options: Options) -> Iterator[Row]:
    create_with_dedup(cluster, "full", 1)
    create_with_dedup(cluster, "empty", 1)
    send_ids(cluster, "full", range(options.ids))
    empty, full = [], []
    for _ in range(options.rounds):
        empty.append(1000 * outage_with_ids_s(cluster, "empty", 0))
        full.append(1000 * outage_with_ids_s(cluster, "full", options.ids))
    yield Row("An eager producer's writes stop after `kill -9` of a leader", "ms", 2000, empty)
    yield Row(f"The same, with {options.ids:,} ids in the window", "ms", 2000, full)


def rolling_restart(cluster: Cluster, options: Options) -> Iterator[Row]:
    waits, failures = [], []
    for number in range(options.rounds):
        topic = f"round{number}"
        create_with_dedup(cluster, topic, NODES)
        with checked_load(Confluent(cluster.bootstrap), topic, range(NODES), STOCK) as load:
            cluster.restart_in_turn(topic)
        waits.append(load.longest_wait_s())
        failures.append(float(len(load.sent_at_s) - len(load.acks)))
    yield Row("Writes that fail in a rolling restart", "", 0, failures)
    yield Row("The slowest write in a rolling restart", "s", None, waits)


def busy_machine(cluster: Cluster, options: Options) -> Iterator[Row]:
    def leader_epochs() -> int:
        return sum(each["leader_epoch"] for each in cluster.partitions("t"))

    create_with_dedup(cluster, "t", NODES)
    spinners = 4 * len(os.sched_getaffinity(0))
    elections: list[float] = []
    controller_changes: list[float] = []
    with checked_load(Confluent(cluster.bootstrap), "t", range(NODES), STOCK):
        for _ in range(options.rounds):
            epochs, controller, changes = leader_epochs(), cluster.controller(), 0
            with ExitStack() as stack:
                command = [sys.executable, "-c", SPINNER, str(options.seconds)]
                spinning = [stack.enter_context(subprocess.Popen(command)) for _ in range(spinners)]
                while any(process.poll() is None for process in spinning):
                    time.sleep(0.5)
                    previous, controller = controller, cluster.controller()
                    changes += controller is not previous
            assert all(process.returncode == 0 for process in spinning)
            elections.append(leader_epochs() - epochs)
            controller_changes.append(changes)
    setting = f"in {options.seconds:g} s beside {spinners} spinning processes"
    yield Row(f"New leader epochs {setting}", "", 0, elections)
    yield Row(f"Changes of controller {setting}", "", 0, controller_changes)


def cpu_s(node: Node) -> float:
    after_name = Path(f"/proc/{node.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, after_name[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def resident_mb(node: Node) -> float:
    pages = int(Path(f"/proc/{node.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def idle(cluster: Cluster, options: Options) -> Iterator[Row]:
    cluster.create("t", options.partitions)
    cluster.wait_until_in_sync("t")
    # Followers may still be opening their replicas.
    time.sleep(options.seconds)
    cpu, memory = [], []
    for _ in range(options.rounds):
        began_s, before = time.monotonic(), [cpu_s(node) for node in cluster.nodes]
        time.sleep(options.seconds)
        for node, used_s in zip(cluster.nodes, before, strict=True):
            cpu.append(100 * (cpu_s(node) - used_s) / (time.monotonic() - began_s))
            memory.append(resident_mb(node))
    assert all(len(each["isr"]) == NODES for each in cluster.partitions("t"))
    setting = f"an idle node with {options.partitions:,} partitions at replication factor {NODES}"
    yield Row(f"CPU of {setting}", "% of a core", 5, cpu)
    yield Row(f"Resident memory of {setting}", "MB", 300, memory)


CASES: dict[str, Callable[[Cluster, Options], Iterator[Row]]] = {
    "kill": partial(failover, is_silent=False, is_controller=False, limit_s=2),
    "kill-controller": partial(failover, is_silent=False, is_controller=True, limit_s=5),
    "silent": partial(failover, is_silent=True, is_controller=False, limit_s=8),
    "silent-controller": partial(failover, is_silent=True, is_controller=True, limit_s=8),
    "window": full_window,
    "rolling": rolling_restart,
    "busy": busy_machine,
    "idle": idle,
}


def measure(binary: Path, case: str, options: Options) -> list[Row]:
    """Runs a case on a cluster of its own, and shows the nodes' logs if it fails."""
    with tempfile.TemporaryDirectory(prefix="weirlog-bench-") as folder:
        cluster = Cluster(binary, Path(folder), NODES)
        try:
            with cluster.running():
                return list(CASES[case](cluster, options))
        except Exception:
            print(cluster.logs(), file=sys.stderr)
            raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)} (default: all)")
    add("--rounds", type=int, default=3, help="samples of each case (%(default)s)")
    add("--ids", type=int, default=10_000_000, help="ids for `window` (%(default)s)")
    add("--partitions", type=int, default=3000, help="partitions for `idle` (%(default)s)")
    add("--seconds", type=float, default=10, help="a round of `busy` or `idle` (%(default)s)")
    args = parser.parse_args()
    options = Options(args.rounds, args.ids, args.partitions, args.seconds)
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; the cases are {', '.join(CASES)}")
    if min(vars(options).values()) <= 0:
        parser.error("--rounds, --ids, --partitions and --seconds must be above 0")
    binary = program(parser)

    print(HEADING, flush=True)
    is_missed = False
    for case in args.cases or CASES:
        for row in measure(binary, case, options):
            print(row, flush=True)
            is_missed |= row.is_missed()
    timeouts = ", ".join(f"`{name}={value}`" for name, value in IMPATIENT.items())
    print(f"\nRounds: {options.rounds}. Each acknowledged write of the load was read back.")
    print(f"The producer is confluent-kafka with idempotence on, and for SIGSTOP {timeouts}.")
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
