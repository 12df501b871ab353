"""What a record costs one node with ten times the data, ids, partitions or connections."""

from dataclasses import dataclass, replace

from beside import brokers
from beside.brokers import AS_DURABLE_AS_KAFKA
from beside.load import Load, note, put
from beside.plugins import PARTITIONS, STAGES, keyed, piped
from beside.report import Report, Samples, figure, judged, table, times
from beside.stage import Stage

CAPPED_IDS, RESENT = 50_000_000, 100_000
# For the id windows, and for the whole process.
BUDGET_BYTES, CAP_BYTES = 640 << 20, 1 << 30


@dataclass(frozen=True)
class Size:
    load: Load
    partitions: int = PARTITIONS

    def cpu_ns(self) -> float:
        with brokers.weirlog(1) as broker:
            count = self.partitions
            with piped(broker, count, STAGES) if self.load.keyed else broker.topic(count) as topic:
                return put(self.load, topic).writing.cpu_ns


def pairs(seconds: float) -> dict[str, tuple[Size, Size]]:
    full = Load(seconds=seconds)
    single = full.one_by_one()

    def volume(records: int) -> Size:
        return Size(Load(record_bytes=1024, records=records, warm_records=50_000, seconds=1800))

    return {
        "Data: 0.5 and 5 GB of 1 KiB records": (volume(500_000), volume(5_000_000)),
        "Ids: 2 and 20 million": (Size(keyed(2_000_000)), Size(keyed(20_000_000))),
        "Partitions: 100 and 1,000, batches": (Size(full, 100), Size(full, 1000)),
        "Partitions: 100 and 1,000, one a request": (Size(single, 100), Size(single, 1000)),
        "Connections: 100 and 1,000, one a request": (
            Size(replace(single, producers=100)),
            Size(replace(single, producers=1000)),
        ),
    }


def under_a_cap() -> list[str]:
    """Fills one node's windows, and sends the earliest records again."""
    settings = {**AS_DURABLE_AS_KAFKA, "weirlog.dedup.memory.bytes": str(BUDGET_BYTES)}
    load = replace(keyed(CAPPED_IDS), record_bytes=16, warm_records=0)
    with brokers.weirlog(1, settings) as broker, piped(broker, PARTITIONS, STAGES) as topic:
        assert broker.cluster is not None
        filled = put(load, topic)
        resident_mb = topic.peak_resident_mb()
        resent = put(replace(load, records=RESENT, reader="none"), topic)
        tally = broker.cluster.settled_tally(topic.name)
    assert (tally["stored"], tally["duplicates"]) == (filled.acknowledged, resent.acknowledged)
    return [
        f"{filled.acknowledged:,}",
        figure(BUDGET_BYTES / 1e6, " MB"),
        judged(figure(resident_mb, " MB"), resident_mb <= CAP_BYTES / 1e6),
        figure(filled.writing.cpu_ns, " ns"),
        f"{tally['duplicates']:,} of {resent.acknowledged:,}",
    ]


def measure(stage: Stage) -> Report:
    samples, rows = Samples(), []
    for name, (small, large) in pairs(stage.seconds).items():
        if not stage.wants(name):
            continue
        for _ in range(stage.rounds):
            samples.add(name, small=small.cpu_ns(), large=large.cpu_ns())
        small_ns, large_ns = samples.median(name, "small"), samples.median(name, "large")
        ratio = judged(times(large_ns / small_ns), large_ns / small_ns <= 1.3)
        rows.append([name, figure(small_ns, " ns"), figure(large_ns, " ns"), ratio])
        note(" ".join(rows[-1]))
    capped = ["Ids", "Their budget", "Peak resident memory", "CPU a record", "Earliest caught"]
    return Report(
        {
            "scale": table(["Ten times the", "Before", "After", "Ratio"], rows),
            "capped": table(capped, [under_a_cap()] if stage.wants("Capped") else []),
        }
    )
