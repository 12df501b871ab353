"""Measures what a large message costs, and works an example from that."""

from beside import brokers
from beside.load import Load, put
from beside.report import Report, Samples, figure, table
from beside.stage import Stage

MESSAGE_BYTES, A_DAY, PEAK, REPLICAS, DAYS = 50_000, 1e9, 55_000, 2, 3


def measure(stage: Stage) -> Report:
    samples = Samples()
    load = Load(MESSAGE_BYTES, batch_bytes=1_000_000, seconds=stage.seconds, reader="tailing")
    with brokers.weirlog(3, {"weirlog.fsync": "interval"}) as broker:
        for _ in range(stage.rounds):
            with broker.topic(12, REPLICAS) as topic:
                samples.add(cpu_s=1 / put(load, topic).writing.per_cpu_s)
    cpu_s = samples.median("cpu_s")

    def row(what: str, each: float, unit: str) -> list[str]:
        return [what, figure(each * A_DAY / 86_400, unit), figure(each * PEAK, unit)]

    stored_tb = figure(A_DAY * MESSAGE_BYTES * DAYS * REPLICAS / 1e12, " TB")
    rows = [
        row("Messages a second", 1, ""),
        row(f"Cores, at the measured {figure(cpu_s * 1e6)} µs a message", cpu_s, ""),
        row("Disk writes", MESSAGE_BYTES * REPLICAS / 1e9, " GB/s"),
        row("Network in, and as much out", MESSAGE_BYTES * REPLICAS * 8 / 1e9, " Gbit/s"),
        ["Stored", stored_tb, ""],
    ]
    return Report({"sizing": table(["Whole cluster", "On average", "At the peak"], rows)})
