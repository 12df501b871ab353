"""The classic matrix, on Weirlog with its default syncing: what each promise costs and survives.

There are five nodes, and the partitions are on the first three, so the metadata quorum outlives
the loss of two.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product

from confluent_kafka.cimpl import NewTopic

from beside import brokers
from beside.brokers import Broker, Topic, fresh_name
from beside.load import Load, finish, note, put, start
from beside.report import Plot, Report, Samples, figure, table
from beside.stage import Stage
from harness.admin import Admin
from harness.waiting import PATIENCE_S

NODES, HOSTS = 5, 3
ACKS = {0: "acks=0", 1: "acks=1", -1: "acks=all"}
SETTINGS = {"weirlog.fsync": "interval"}
# Each partition gets one record at a time, so one that refuses them holds up no other.
PROBE = Load(batch_bytes=0, warm_records=0, records=0, patience_s=8)


@dataclass(frozen=True)
class Layout:
    replicas: int
    min_insync: int
    partitions: int = 12

    def __str__(self) -> str:
        return f"{self.replicas} replicas, {self.min_insync} in sync, {self.partitions}p"

    def create(self, broker: Broker) -> Topic:
        name, config = fresh_name(), {"min.insync.replicas": str(self.min_insync)}
        hosts = [
            [1 + (index + replica) % HOSTS for replica in range(self.replicas)]
            for index in range(self.partitions)
        ]
        with closing(Admin(",".join(broker.addresses))) as admin:
            new = NewTopic(name, self.partitions, replica_assignment=hosts, config=config)
            admin.client.create_topics([new])[name].result(PATIENCE_S)
        return Topic(name, self.partitions, broker.addresses, broker.pids)


LAYOUTS = [Layout(replicas, least) for replicas in (1, 2, 3) for least in range(1, replicas + 1)]
WIDTHS = [Layout(3, 2, partitions) for partitions in (1, 120)]


def speeds(stage: Stage, layouts: list[Layout], samples: Samples) -> None:
    load = Load(record_bytes=1024, seconds=stage.seconds, records=300_000)
    with brokers.weirlog(NODES, SETTINGS) as broker:
        for _, layout, acks in product(range(stage.rounds), layouts, ACKS):
            topic = layout.create(broker)
            # A record counts once a consumer has it, since with acks=0 nothing else says so.
            cost = put(replace(load, acks=acks, reader="tailing"), topic).writing
            broker.delete(topic.name)
            samples.add(layout, acks, rate=cost.rate / 1000)
            note(f"{layout}, {ACKS[acks]}: {cost.rate:,.0f}/s")


def survival(layouts: list[Layout], samples: Samples) -> None:
    """Kills a node and then another, and each time sends one record to every partition."""
    with brokers.weirlog(NODES, SETTINGS) as broker:
        assert broker.cluster is not None
        trials = product(layouts, (1, -1), (1, 2))
        topics = {trial: trial[0].create(broker) for trial in trials}
        for down, node in enumerate(broker.cluster.nodes[:2], start=1):
            node.kill()
            broker.cluster.wait_until_replaced(node, topics[layouts[-1], -1, 2].name)
            loads = {
                (layout, acks): start(
                    replace(PROBE, acks=acks, reader="none"),
                    replace(topic, brokers=broker.addresses[down:], pids=[]),
                )
                for (layout, acks, when), topic in topics.items()
                if when == down
            }
            for (layout, acks), process in loads.items():
                samples.add(layout, acks, down, taking=finish(process).acknowledged)


def measure(stage: Stage) -> Report:
    samples = Samples()
    layouts = [layout for layout in LAYOUTS + WIDTHS if stage.wants(str(layout))]
    speeds(stage, layouts, samples)
    survival([layout for layout in layouts if layout in LAYOUTS], samples)

    def row(layout: Layout) -> list[str]:
        shape = map(str, (layout.replicas, layout.min_insync, layout.partitions))
        rates = [figure(samples.median(layout, acks, "rate")) for acks in ACKS]
        taking = [
            samples.median(layout, acks, down, "taking") for down in (1, 2) for acks in (1, -1)
        ]
        return [*shape, *rates, *map(figure, taking)]

    heading = ["Replicas", "In sync, at least", "Partitions"]
    heading += ["Thousands a second: `acks=0`", "`1`", "`all`"]
    heading += ["Partitions taking writes, one down: `1`", "`all`", "Two down: `1`", "`all`"]
    plot = Plot(
        "Thousands of 1 KiB records a second, written and read",
        [str(layout) for layout in layouts],
        {name: [samples.median(it, acks, "rate") for it in layouts] for acks, name in ACKS.items()},
    )
    return Report({"reliability": table(heading, map(row, layouts))}, {"reliability": plot})
