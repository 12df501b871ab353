"""What topics show at each isolation level, and so which transactions are open or were aborted."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from harness.admin import PASSING
from harness.confluent import READ_COMMITTED, READ_UNCOMMITTED, Confluent
from harness.records import Stored
from harness.waiting import PATIENCE_S, eventually

ASKING_PAUSE_S = 0.02
LEADER_MOVED = PASSING | {KafkaError.FENCED_LEADER_EPOCH, KafkaError.UNKNOWN_LEADER_EPOCH}


class Onlooker:
    """Looks at one cluster from outside any transaction."""

    def __init__(self, bootstrap: str) -> None:
        self._bootstrap = bootstrap
        self._exits = ExitStack()
        # They stay connected, so that a question is answered within a transaction's short life.
        self._askers = {
            level: self._exits.enter_context(Confluent(bootstrap, level).consumer())
            for level in (READ_COMMITTED, READ_UNCOMMITTED)
        }

    def close(self) -> None:
        self._exits.close()

    def read(self, topic: str, level: str = READ_COMMITTED) -> list[Stored]:
        return Confluent(self._bootstrap, level).read(topic)

    def aborted(self, topic: str) -> list[Stored]:
        """The records of aborted transactions. It waits for those that are open to end."""
        written = self.read(topic, READ_UNCOMMITTED)
        partitions = {each.partition for each in written}
        eventually(
            f"the transactions on {topic} to end",
            lambda: not self.open_since(topic, partitions),
            ASKING_PAUSE_S,
        )
        committed = set(self.read(topic))
        return [each for each in written if each not in committed]

    def was_aborted(self, topic: str, opened: Mapping[int, int]) -> bool:
        """Whether a transaction that `open_since` gave, or a later one, was aborted."""
        return any(
            each.partition in opened and each.offset >= opened[each.partition]
            for each in self.aborted(topic)
        )

    def open_since(self, topic: str, partitions: Collection[int]) -> dict[int, int]:
        """For each of the partitions with an open transaction, the offset at which that began."""
        # In this order, a transaction that ends between the two questions is not taken for open.
        ends = self._ends(topic, partitions, READ_UNCOMMITTED)
        stable = self._ends(topic, partitions, READ_COMMITTED)
        return {index: stable[index] for index in partitions if stable[index] < ends[index]}

    def wait_until_open(
        self, topic: str, partitions: Collection[int], feed: Callable[[], object]
    ) -> dict[int, int]:
        """Gives the first open transaction to be seen. `feed` keeps its producer at work."""
        opened: dict[int, int] = {}

        def is_open() -> bool:
            feed()
            opened.update(self.open_since(topic, partitions))
            return bool(opened)

        eventually(f"an open transaction on {topic}", is_open, ASKING_PAUSE_S)
        return opened

    def _ends(self, topic: str, partitions: Collection[int], level: str) -> dict[int, int]:
        # To the broker, the time -1 means the end.
        asked = [TopicPartition(topic, index, -1) for index in partitions]
        asker = self._askers[level]
        ends: dict[int, int] = {}

        def is_answered() -> bool:
            try:
                for answer in asker.offsets_for_times(asked, PATIENCE_S) if asked else []:
                    if answer.error:
                        raise KafkaException(answer.error)
                    ends[answer.partition] = answer.offset
            except KafkaException as error:
                if error.args[0].code() not in LEADER_MOVED:
                    raise
                asker.list_topics(topic, PATIENCE_S)
                return False
            return True

        eventually(f"the ends of {topic}", is_answered, ASKING_PAUSE_S)
        return ends
