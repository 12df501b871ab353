"""What Weirlog's syncs cost one node. The other parts go without them, as Kafka does."""

from itertools import product

from beside import brokers
from beside.brokers import AS_DURABLE_AS_KAFKA
from beside.load import Load, put
from beside.report import Report, Samples, figure, table
from beside.stage import Stage

MODES = {
    "At checkpoints only": AS_DURABLE_AS_KAFKA,
    "Every second: the default with three replicas": {"weirlog.fsync": "interval"},
    "Before each answer: the default with fewer": {"weirlog.fsync": "always"},
}


def measure(stage: Stage) -> Report:
    samples, full = Samples(), Load(record_bytes=1024, seconds=stage.seconds)
    loads = {"One a request": full.one_by_one(), "Batches": full}
    for _, mode, kind in product(range(stage.rounds), MODES, loads):
        with brokers.weirlog(1, MODES[mode]) as broker, broker.topic(12) as topic:
            cost = put(loads[kind], topic).writing
        samples.add(mode, kind, cpu=cost.cpu_ns / 1000, rate=cost.rate)

    def row(mode: str) -> list[str]:
        figures = product(loads, {"rate": "", "cpu": " µs"}.items())
        return [
            mode,
            *(figure(samples.median(mode, kind, what), unit) for kind, (what, unit) in figures),
        ]

    heading = [part for kind in loads for part in (f"{kind}: a second", "CPU a record")]
    return Report({"syncing": table(["Syncs", *heading], map(row, MODES))})
