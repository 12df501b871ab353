"""Topics with no pipeline: CPU, throughput, latency and memory in each cell."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from beside import brokers
from beside.brokers import Broker
from beside.load import BATCH_BYTES, Load, note, put
from beside.report import Plot, Report, Samples, figure, judged, table, times
from beside.stage import FLOOR, KAFKA, WEIRLOG, Stage

SIZES = {100: "100 B", 1024: "1 KiB"}


@dataclass(frozen=True)
class Cell:
    nodes: int
    partitions: int
    load: Load

    def __str__(self) -> str:
        load = self.load
        batches = {0: "one a request", BATCH_BYTES: "batches"}.get(load.batch_bytes, "1 MB batches")
        extras = ["lz4"] * load.lz4 + ["tailed"] * self.is_tailed
        where = f"{self.nodes}n {self.partitions:,}p"
        return ", ".join([where, SIZES[load.record_bytes], batches, *extras])

    @property
    def is_tailed(self) -> bool:
        return self.load.reader == "tailing"

    @property
    def has_catch_up(self) -> bool:
        """One record a request leaves too little to time the reading of."""
        return self.load.batch_bytes == BATCH_BYTES and not self.is_tailed

    @property
    def aim(self) -> float:
        return 2 if self.load.batch_bytes else 3


def cells(nodes: int, seconds: float) -> Iterator[Cell]:
    loads = [Load(record_bytes=size, seconds=seconds) for size in SIZES]
    for load, partitions in product([*map(Load.one_by_one, loads), *loads], (1, 12, 1000)):
        yield Cell(nodes, partitions, load)
    yield from (Cell(nodes, 12, replace(load, batch_bytes=1_000_000)) for load in loads)
    yield from (Cell(nodes, 12, replace(load, lz4=True)) for load in loads)
    for load in [*map(Load.one_by_one, loads), *loads]:
        yield Cell(nodes, 12, replace(load, reader="tailing"))


def measure(stage: Stage) -> Report:
    samples, measured = Samples(), []
    for nodes in (1, 3):
        chosen = [cell for cell in cells(nodes, stage.seconds) if stage.wants(str(cell))]
        if not chosen:
            continue
        measured += chosen
        with stage.rivals(nodes) as rivals:
            for index, cell in product(range(stage.rounds), chosen):
                for name, broker in stage.turns(rivals, index):
                    at_full_speed(cell, name, broker, samples)
                if nodes == 1 and not cell.is_tailed:
                    on_the_floor(cell, samples)
            tailed = [cell for cell in chosen if cell.is_tailed]
            for index, cell in product(range(stage.rounds), tailed):
                peak = samples.median(cell, KAFKA if stage.with_kafka else WEIRLOG, "rate")
                for name, broker in stage.turns(rivals, index):
                    at_a_rate(cell, peak / 2, name, broker, samples)
    return report(measured, samples)


def at_full_speed(cell: Cell, name: str, broker: Broker, samples: Samples) -> None:
    with broker.topic(cell.partitions) as topic:
        outcome = put(cell.load, topic)
        cost, resident_mb = outcome.writing, topic.peak_resident_mb()
    samples.add(cell, name, cpu=cost.per_cpu_s, rate=cost.rate, resident=resident_mb / cell.nodes)
    said = f"{cost.cpu_ns:,.0f} ns, {cost.rate:,.0f}/s, {outcome.records_per_batch:.0f} a batch"
    if cell.has_catch_up:
        reading = outcome.catching_up
        samples.add(cell, name, read_cpu=reading.per_cpu_s, read_rate=reading.rate)
        said += f"; read in {reading.cpu_ns:,.0f} ns, {reading.rate:,.0f}/s"
    note(f"{cell}: {name}: {said}; {resident_mb:.0f} MB")


def on_the_floor(cell: Cell, samples: Samples) -> None:
    with brokers.floor(cell.partitions) as topic:
        cost = put(replace(cell.load, reader="none"), topic).writing
    samples.add(cell, FLOOR, cpu=cost.per_cpu_s)
    # Each of three replicas must do as much, and the leader must send too.
    samples.add(replace(cell, nodes=3), FLOOR, cpu=cost.per_cpu_s / 3)
    note(f"{cell}: {FLOOR}: {cost.cpu_ns:,.0f} ns, {cost.rate:,.0f}/s")


def at_a_rate(cell: Cell, rate: float, name: str, broker: Broker, samples: Samples) -> None:
    seconds = 2 * cell.load.seconds
    load = replace(cell.load, rate=rate, seconds=seconds, records=math.ceil(rate * seconds))
    with broker.topic(cell.partitions) as topic:
        outcome = put(load, topic)
    produce_ms, end_to_end_ms = outcome.produce_p99_ms, outcome.end_to_end_p99_ms
    samples.add(cell, name, fixed_rate=rate, produce=produce_ms, end_to_end=end_to_end_ms)
    note(f"{cell}: {name}: p99 at {rate:,.0f}/s: {produce_ms:.2f} ms, {end_to_end_ms:.2f} ms")


def report(measured: list[Cell], samples: Samples) -> Report:
    def ratio(cell: Cell, what: str) -> float:
        return samples.median(cell, WEIRLOG, what) / samples.median(cell, KAFKA, what)

    def both(cell: Cell, what: str, scale: float = 1) -> list[str]:
        return [figure(samples.median(cell, name, what) * scale) for name in (WEIRLOG, KAFKA)]

    def at_least(cell: Cell, what: str, aim: float) -> list[str]:
        return [*both(cell, what, 1e-3), judged(times(ratio(cell, what)), ratio(cell, what) >= aim)]

    def at_most(cell: Cell, what: str, aim: float) -> list[str]:
        return [*both(cell, what), judged(times(ratio(cell, what)), ratio(cell, what) <= aim)]

    def writing(cell: Cell) -> list[str]:
        over_floor = samples.median(cell, FLOOR, "cpu") / samples.median(cell, WEIRLOG, "cpu")
        is_met = ratio(cell, "cpu") >= cell.aim or (over_floor <= 1.3 and cell.aim == 2)
        cpu = [*both(cell, "cpu", 1e-3), judged(times(ratio(cell, "cpu")), is_met)]
        return [str(cell), *cpu, times(over_floor), *at_least(cell, "rate", 1)]

    def reading(cell: Cell) -> list[str]:
        return [str(cell), *at_least(cell, "read_cpu", 2), *at_least(cell, "read_rate", 1)]

    def latency(cell: Cell) -> list[str]:
        rate = figure(samples.median(cell, WEIRLOG, "fixed_rate"))
        return [str(cell), rate, *at_most(cell, "produce", 0.5), *at_most(cell, "end_to_end", 0.5)]

    def memory(nodes: int) -> Iterator[list[str]]:
        group = [cell for cell in measured if cell.nodes == nodes]
        group.sort(key=lambda cell: ratio(cell, "resident"))
        for cell in dict.fromkeys(group[:1] + group[len(group) // 2 :][:1] + group[-1:]):
            yield [str(cell), *at_most(cell, "resident", 1 / 8)]

    def trio(what: str) -> list[str]:
        return [f"{what}: {WEIRLOG}", KAFKA, "Ratio"]

    cpu, rate = trio("Thousands a CPU-second"), trio("Thousands a second")
    p99 = [*trio("Produce p99, ms"), *trio("End to end")]
    tables = {
        "writing": table(["Cell", *cpu, "CPU against the floor", *rate], map(writing, measured)),
        "reading": table(["Cell", *cpu, *rate], [reading(c) for c in measured if c.has_catch_up]),
        "latency": table(["Cell", "A second", *p99], [latency(c) for c in measured if c.is_tailed]),
        "memory": table(["Cell", *trio("MB a node")], [*memory(1), *memory(3)]),
    }
    series = {"Records a CPU-second": "cpu", "Records a second": "rate"}
    plot = Plot(
        "Weirlog, as a multiple of Kafka",
        [str(cell) for cell in measured],
        {name: [ratio(cell, what) for cell in measured] for name, what in series.items()},
        marks=(1, 2, 3),
    )
    return Report(tables, {"writing": plot})
