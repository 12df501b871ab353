"""Puts a load on a topic, through the program in ../load."""

import json
import mmap
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from typing import Literal

from beside.brokers import Broker, Topic, compiling_s, cpu_s, program

# The Java client's batch.size.
BATCH_BYTES = 16 << 10
# A load ends sooner than planned once it has written this much, and so stays in the page cache.
MAX_BYTES = 600_000_000
WARM_SHARE, MAX_WARMING_PASSES = 0.1, 8


@dataclass(frozen=True)
class Load:
    record_bytes: int = 100
    # With none, each producer sends one record and waits for the answer.
    batch_bytes: int = BATCH_BYTES
    producers: int = 1
    acks: int = -1
    lz4: bool = False
    # Whether a record has an `id` header, and a key that belongs on its partition.
    keyed: bool = False
    # A file of DNS events, to send in place of made-up records.
    lines: str = ""
    # Records a second, or else as many as are taken.
    rate: float = 0
    # It warms up for a third of this, and each part ends early at its count of records.
    seconds: float = 3
    warm_records: int | None = None
    records: int | None = None
    # The consumer that checks every record: one that keeps up, or one that starts at the end.
    reader: Literal["tailing", "catch-up", "none"] = "catch-up"
    # The topic that it reads, if that is another.
    output: str = ""
    # How long a record may go unanswered, or the consumer get nothing.
    patience_s: float = 120

    def one_by_one(self) -> "Load":
        return replace(self, batch_bytes=0, producers=16)


@dataclass(frozen=True)
class Cost:
    records: int
    seconds: float
    cpu_s: float

    @property
    def rate(self) -> float:
        return self.records / self.seconds

    @property
    def per_cpu_s(self) -> float:
        return self.records / self.cpu_s

    @property
    def cpu_ns(self) -> float:
        """For each record."""
        return 1e9 / self.per_cpu_s


@dataclass(frozen=True)
class Outcome:
    """../load/main.go documents the fields."""

    writing: Cost
    catching_up: Cost
    first_ack_s: float
    records_per_batch: float
    produce_p99_ms: float
    end_to_end_p99_ms: float
    acknowledged: int
    failed: int
    missing: int
    repeated: int

    def checked(self) -> "Outcome":
        assert self.writing.records > 0, self
        assert (self.failed, self.missing, self.repeated) == (0, 0, 0), self
        return self


def start(load: Load, topic: Topic) -> subprocess.Popen[bytes]:
    records = MAX_BYTES // load.record_bytes if load.records is None else load.records
    spec = {
        **asdict(load),
        "records": records,
        "warm_records": records // 6 if load.warm_records is None else load.warm_records,
        "topic": topic.name,
        "partitions": topic.partitions,
        "brokers": topic.brokers,
        "pids": topic.pids,
    }
    return subprocess.Popen([program("WEIRLOG_LOAD"), json.dumps(spec)], stdout=subprocess.PIPE)


def finish(process: subprocess.Popen[bytes]) -> Outcome:
    try:
        printed, _ = process.communicate(timeout=1800)
    finally:
        process.kill()
    assert process.returncode == 0, "the load failed"
    fields = json.loads(printed)
    return Outcome(Cost(**fields.pop("writing")), Cost(**fields.pop("catching_up")), **fields)


def put(load: Load, topic: Topic) -> Outcome:
    """Fails unless every record was acknowledged, and read exactly once."""
    topic.await_quiet()
    if load.batch_bytes:
        touch_memory(MAX_BYTES * len(topic.brokers) * 4 // 3)
    return finish(start(load, topic)).checked()


def touch_memory(size_bytes: int) -> None:
    """A virtual machine may lend its free pages to its host. Whoever used them next would pay."""
    mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def warm_up(broker: Broker, seconds: float) -> None:
    """Takes every path that the loads take, until the JVMs have little to compile."""
    full = Load(seconds=seconds)
    tailed = replace(full, reader="tailing")
    kinds = [full.one_by_one(), tailed.one_by_one(), tailed, replace(full, lz4=True), full]
    for _ in range(MAX_WARMING_PASSES):
        before_s, compiling_before_s = cpu_s(broker.pids), compiling_s(broker.pids)
        for load, partitions in [*((kind, 12) for kind in kinds), (full, 1000)]:
            with broker.topic(partitions) as topic:
                finish(start(load, topic)).checked()
        share = (compiling_s(broker.pids) - compiling_before_s) / (cpu_s(broker.pids) - before_s)
        note(f"warming up: compiling took {share:.0%} of the CPU")
        if share < WARM_SHARE:
            return


def note(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
