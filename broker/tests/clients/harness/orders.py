"""Topics of orders, whose pipeline keeps, moves, drops or dead-letters each as a test chooses."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.confluent import READ_COMMITTED, READ_UNCOMMITTED, Confluent
from harness.records import Record
from harness.transactor import Placed
from harness.waiting import eventually

# murmur2 puts each on the partition of its index.
HOMES = ("down", "west", "north", "south")
PARTITIONS = range(len(HOMES))
CHECK = 'dead_letter = { plugin = "builtin:json-required", config.pointers = ["/id", "/valid"] }\n'
DEDUP = 'dedup = { plugin = "builtin:guid", config.pointer = "/id" }\n'
PLACE = 'partitioner = { plugin = "builtin:json-field", config.pointer = "/to" }\n'
PIPELINE = CHECK + DEDUP + PLACE
# For nodes. One partition is one coordinator, which a test can find.
ONE_COORDINATOR = {"transaction.state.log.num.partitions": "1"}

T = TypeVar("T")


def order(name: str, home: int) -> Placed:
    """The name is its key and its id. It is placed where the pipeline would put it."""
    value = f'{{"id":"{name}","to":"{HOMES[home]}","valid":true}}'
    return Placed(home, Record(key=name.encode(), value=value.encode()))


def invalid(name: str, home: int) -> Placed:
    """It would pass every stage but CHECK."""
    value = f'{{"id":"{name}","to":"{HOMES[home]}"}}'
    return Placed(home, Record(key=name.encode(), value=value.encode()))


def sent_to(partition: int, records: Iterable[Placed]) -> list[Placed]:
    return [Placed(partition, each.record) for each in records]


@dataclass(frozen=True)
class Load:
    """Records as they are sent, and then by their fates."""

    sent: list[Placed] = field(default_factory=list)
    staying: list[Placed] = field(default_factory=list)
    moved: list[Placed] = field(default_factory=list)
    letters: list[Record] = field(default_factory=list)

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.sent + other.sent,
            self.staying + other.staying,
            self.moved + other.moved,
            self.letters + other.letters,
        )

    @property
    def stored(self) -> list[Placed]:
        return self.staying + self.moved


@dataclass(frozen=True)
class Orders:
    """One topic, with no stages or with PIPELINE."""

    cluster: Cluster
    name: str
    stages: str = PIPELINE

    @property
    def table(self) -> str:
        return f"[topics.{self.name}]\npartitions = {len(PARTITIONS)}\n{self.stages}"

    def load(self, label: str) -> Load:
        """For each partition, an order that moves on, one that stays and an invalid one."""
        staying = [order(f"{label}-stays-{at}", at) for at in PARTITIONS]
        moved = [order(f"{label}-moves-{at}", (at + 1) % len(PARTITIONS)) for at in PARTITIONS]
        refused = [invalid(f"{label}-fails-{at}", at) for at in PARTITIONS]
        sent = [Placed(at, each.record) for at, each in enumerate(moved)] + staying + refused
        if not self.stages:
            return Load(sent, staying=sent)
        return Load(sent, staying, moved, [each.record for each in refused])

    def produce(self, records: Iterable[Placed]) -> None:
        """Outside any transaction."""
        with Confluent(self.cluster.bootstrap).sender() as sender:
            for partition, record in records:
                sender.send(self.name, record, partition)
            sender.flush()

    def read(self, isolation: str = READ_COMMITTED) -> Counter[Placed]:
        stored = Confluent(self.cluster.bootstrap, isolation).read(self.name)
        return Counter(Placed(each.partition, each.record) for each in stored)

    def letters(self) -> Counter[Record]:
        """Without their headers, and at the level that would show a letter of any transaction."""
        stored = Confluent(self.cluster.bootstrap, READ_UNCOMMITTED).read(f"{self.name}.dlq")
        return Counter(Record(key=each.record.key, value=each.record.value) for each in stored)

    def expect(self, committed: Load, uncommitted: Load | None = None) -> None:
        """Waits until what is committed has arrived, and asserts that nothing else has.

        Of the loads that are open or aborted, only what stays may be read, and only uncommitted.
        """
        stored = Counter(committed.stored)
        assert _read_at_least(f"the records of {self.name}", stored, self.read) == stored
        if self.stages:
            letters = Counter(committed.letters)
            assert _read_at_least(f"the letters of {self.name}", letters, self.letters) == letters
        assert self.read(READ_UNCOMMITTED) == stored + Counter((uncommitted or Load()).staying)


def create(*topics: Orders) -> None:
    topics[0].cluster.apply("".join(topic.table for topic in topics))


def _read_at_least(what: str, expected: Counter[T], read: Callable[[], Counter[T]]) -> Counter[T]:
    """Gives the first reading that is as long as expected, or that has a record too many."""
    readings = []

    def is_enough() -> bool:
        readings.append(read())
        return not readings[-1] < expected

    try:
        eventually(what, is_enough, ASKING_PAUSE_S)
    except TimeoutError as error:
        error.add_note(f"still missing: {list((expected - readings[-1]).elements())}")
        raise
    return readings[-1]
