"""The contenders: Weirlog, Apache Kafka and the floor. Each load gets a topic of its own."""

import itertools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.cimpl import NewTopic

from harness.admin import Admin
from harness.cluster import Cluster
from harness.node import free_address
from harness.waiting import PATIENCE_S
from reference import kafka

# What kafka-server-start.sh gives a broker.
JVM_OPTIONS = (
    "-Xms1g -Xmx1g -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20"
    " -XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15"
)
KAFKA_SETTINGS = {
    # Or the files of one load would be deleted during a later one.
    "log.segment.delete.delay.ms": "0",
    "log.initial.task.delay.ms": "0",
    "group.initial.rebalance.delay.ms": "0",
    # Let the kernel size the buffers, as it does for Weirlog.
    "socket.send.buffer.bytes": "-1",
    "socket.receive.buffer.bytes": "-1",
}
# Kafka's durability: no answer waits for a sync, and no timer asks for one.
AS_DURABLE_AS_KAFKA = {"weirlog.fsync": "interval", "weirlog.fsync.interval.ms": "3600000"}
QUIET_SPELL_S, QUIET_SHARE = 0.25, 0.08

_numbers = itertools.count()


def program(variable: str) -> Path:
    """One of the programs that broker/bench/speed has built."""
    return Path(os.environ[variable])


def cpu_s(pids: Sequence[int]) -> float:
    """User plus system, from each process's CPU clock."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def compiling_s(pids: Sequence[int]) -> float:
    """The part of that which a JVM's compilers took."""
    total_ns = 0
    for thread in (thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()):
        with suppress(FileNotFoundError, ProcessLookupError):
            if "CompilerThre" in (thread / "comm").read_text():
                total_ns += int((thread / "schedstat").read_text().split()[0])
    return total_ns / 1e9


@dataclass(frozen=True)
class Topic:
    """Somewhere to put a load, and the processes that bear it."""

    name: str
    partitions: int
    brokers: Sequence[str]
    pids: Sequence[int]

    def await_quiet(self) -> None:
        """Waits, though not for ever, until earlier work has ended. It then resets peak memory."""
        os.sync()
        for _ in range(80):
            before_s = cpu_s(self.pids)
            time.sleep(QUIET_SPELL_S)
            if cpu_s(self.pids) - before_s < QUIET_SPELL_S * QUIET_SHARE * len(self.pids):
                break
        for pid in self.pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")

    def peak_resident_mb(self) -> float:
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self.pids)
        return sum(int(kb) for kb in re.findall(r"VmHWM:\s*(\d+)", statuses)) * 1024 / 1e6


def fresh_name() -> str:
    return f"load-{next(_numbers)}"


@dataclass(frozen=True)
class Broker:
    """A running cluster of either kind."""

    addresses: Sequence[str]
    pids: Sequence[int]
    folder: Path
    # For Weirlog, the way to its own commands.
    cluster: Cluster | None = None

    @contextmanager
    def topic(
        self,
        partitions: int,
        replicas: int | None = None,
        config: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> Iterator[Topic]:
        """By default it is on every node, and two of three must have a write."""
        name, replicas = name or fresh_name(), replicas or len(self.addresses)
        settings = {"min.insync.replicas": str(min(replicas, 2)), **(config or {})}
        with closing(Admin(",".join(self.addresses))) as admin:
            new = NewTopic(name, partitions, replicas, config=settings)
            admin.client.create_topics([new])[name].result(PATIENCE_S)
        yield Topic(name, partitions, self.addresses, self.pids)
        self.delete(name)

    def delete(self, topic: str) -> None:
        """Returns once the files are gone, so that the next load does not pay for that."""
        with closing(Admin(",".join(self.addresses))) as admin:
            admin.client.delete_topics([topic])[topic].result(PATIENCE_S)
        deadline_s = time.monotonic() + PATIENCE_S
        places = (f"node-*/data/{topic}-[0-9]*", f"node-*/data/logs/{topic}-[0-9]*")
        while any(any(self.folder.glob(place)) for place in places):
            assert time.monotonic() < deadline_s, f"the files of {topic} were not deleted"
            time.sleep(0.1)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="weirlog-bench-") as folder:
        yield Path(folder)


@contextmanager
def weirlog(nodes: int, settings: Mapping[str, str] = AS_DURABLE_AS_KAFKA) -> Iterator[Broker]:
    with scratch() as folder:
        cluster = Cluster(program("WEIRLOG_BIN"), folder, nodes, settings)
        with cluster.running():
            pids = [node.pid for node in cluster.nodes]
            try:
                yield Broker(cluster.bootstrap.split(","), pids, folder, cluster)
            except Exception as error:
                error.add_note(cluster.logs()[-5000:])
                raise


@contextmanager
def apache_kafka(nodes: int) -> Iterator[Broker]:
    with scratch() as folder, kafka.serving(folder, nodes, KAFKA_SETTINGS, JVM_OPTIONS) as at:
        yield Broker(at, [int(pid.read_text()) for pid in folder.glob("node-*/pid")], folder)


@contextmanager
def floor(partitions: int) -> Iterator[Topic]:
    with ExitStack() as exits:
        address, folder = free_address(), exits.enter_context(scratch())
        command = [str(program("WEIRLOG_FLOOR")), address, str(folder), str(partitions)]
        process = exits.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        exits.callback(process.kill)
        assert process.stdout is not None
        assert process.stdout.readline(), "the floor did not start"
        yield Topic(fresh_name(), partitions, [address], [process.pid])
