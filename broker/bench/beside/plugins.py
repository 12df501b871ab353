"""What dedup on a header and a key partitioner add, when they leave every record in place."""

from collections.abc import Iterator
from contextlib import contextmanager

from beside import brokers
from beside.brokers import Broker, Topic
from beside.load import Load, note, put
from beside.report import Report, Samples, figure, judged, table
from beside.stage import Stage

PARTITIONS = 12
STAGES = """
dedup = { plugin = "builtin:guid", config = { header = "id" } }
partitioner = { plugin = "builtin:murmur2" }
"""
AIM_NS = 500


def keyed(records: int) -> Load:
    return Load(keyed=True, records=records, warm_records=100_000, seconds=1800)


@contextmanager
def piped(broker: Broker, partitions: int, stages: str) -> Iterator[Topic]:
    assert broker.cluster is not None
    with broker.topic(partitions) as topic:
        broker.cluster.apply(f"[topics.{topic.name}]\npartitions = {partitions}\n{stages}")
        yield topic


def measure(stage: Stage) -> Report:
    samples, load, rows = Samples(), keyed(int(stage.seconds * 1e6)), []
    for nodes in (nodes for nodes in (1, 3) if stage.wants(f"{nodes}n")):
        with brokers.weirlog(nodes) as broker:
            assert broker.cluster is not None
            for _ in range(stage.rounds):
                with broker.topic(PARTITIONS) as topic:
                    plain_ns = put(load, topic).writing.cpu_ns
                with piped(broker, PARTITIONS, STAGES) as topic:
                    piped_ns = put(load, topic).writing.cpu_ns
                    assert broker.cluster.settled_tally(topic.name)["moved"] == 0
                samples.add(nodes, plain=plain_ns, piped=piped_ns, added=piped_ns - plain_ns)
                note(f"{nodes}n: {plain_ns:.0f} ns plain, {piped_ns:.0f} ns with plugins")
        costs = [figure(samples.median(nodes, what), " ns") for what in ("plain", "piped")]
        added_ns = samples.median(nodes, "added")
        rows.append([str(nodes), *costs, judged(figure(added_ns, " ns"), added_ns <= AIM_NS)])
    return Report({"plugins": table(["Nodes", "No pipeline", "Both plugins", "Added"], rows)})
