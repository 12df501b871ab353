"""Kafka's admin API, through confluent-kafka."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TypeVar

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    ElectionType,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConsumerGroupDescription, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from harness.confluent import QUICK_RECONNECT, Confluent, Settings
from harness.waiting import PATIENCE_S, eventually

# A request that was queued for a dead node waits this long, and is then made again.
TRY_S = 2
# What a client meets while a leader or a coordinator moves.
PASSING = {
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._WAIT_COORD,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
}

T = TypeVar("T")


class Admin:
    """Its questions are repeated through a failover. Offsets are given by partition.

    librdkafka's admin client can crash its process when a coordinator that it has asked dies
    (confluentinc/librdkafka#4605 and #5040), so a group's offsets are asked of a consumer.
    """

    def __init__(self, bootstrap: str) -> None:
        settings: Settings = {"bootstrap.servers": bootstrap, "log_level": 2}
        self._confluent = Confluent(bootstrap)
        self._exits = ExitStack()
        self._onlookers: dict[str, Consumer] = {}
        self.client = self._exits.enter_context(AdminClient({**settings, **QUICK_RECONNECT}))

    def close(self) -> None:
        self._exits.close()

    def create(self, topic: str, partitions: int, config: Mapping[str, str] | None = None) -> None:
        new = NewTopic(topic, partitions, config=dict(config or {}))
        self.client.create_topics([new])[topic].result(PATIENCE_S)

    def delete_records(self, topic: str) -> None:
        """Deletes all that the topic holds."""
        ends = [TopicPartition(topic, index, OFFSET_END) for index in self._indexes(topic)]
        for outcome in self.client.delete_records(ends).values():
            outcome.result(PATIENCE_S)

    def elect_preferred_leaders(self, topic: str) -> None:
        partitions = [TopicPartition(topic, index) for index in self._indexes(topic)]
        self.client.elect_leaders(ElectionType.PREFERRED, partitions).result(PATIENCE_S)

    def group(self, group: str) -> ConsumerGroupDescription:
        """Only for a cluster whose nodes stay up."""

        def ask() -> ConsumerGroupDescription:
            answers = self.client.describe_consumer_groups([group], request_timeout=TRY_S)
            description: ConsumerGroupDescription = answers[group].result()
            return description

        return self._answer(f"a description of {group}", ask)

    def committed(self, group: str, topic: str) -> dict[int, int]:
        def ask() -> dict[int, int]:
            asked = [TopicPartition(topic, index) for index in self._indexes(topic)]
            partitions = self._onlooker(group).committed(asked, TRY_S)
            for each in partitions:
                if each.error:
                    raise KafkaException(each.error)
            return {each.partition: each.offset for each in partitions if each.offset >= 0}

        return self._answer(f"the offsets of {group}", ask)

    def lag(self, group: str, topic: str) -> dict[int, int]:
        """As monitoring tools have it. Where nothing is committed, it counts from the start."""
        positions = self.starts(topic) | self.committed(group, topic)
        return {index: end - positions[index] for index, end in self.ends(topic).items()}

    def starts(self, topic: str) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.earliest())

    def ends(self, topic: str) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.latest())

    def _offsets(self, topic: str, which: OffsetSpec) -> dict[int, int]:
        def ask() -> dict[int, int]:
            asked = {TopicPartition(topic, index): which for index in self._indexes(topic)}
            answers = self.client.list_offsets(asked, request_timeout=TRY_S)
            return {at.partition: answer.result().offset for at, answer in answers.items()}

        return self._answer(f"the offsets of {topic}", ask)

    def _indexes(self, topic: str) -> list[int]:
        indexes = list(self.client.list_topics(topic, PATIENCE_S).topics[topic].partitions)
        assert indexes, f"there is no topic {topic}"
        return indexes

    def _onlooker(self, group: str) -> Consumer:
        """It follows the group's coordinator, but neither joins nor commits."""
        if group not in self._onlookers:
            self._onlookers[group] = self._exits.enter_context(self._confluent.consumer(group))
        return self._onlookers[group]

    def _answer(self, what: str, ask: Callable[[], T]) -> T:
        answers: list[T] = []

        def is_answered() -> bool:
            try:
                answers.append(ask())
            except KafkaException as error:
                if error.args[0].code() not in PASSING:
                    raise
                print(f"asking again for {what}, after {error}")
            return bool(answers)

        eventually(what, is_answered, pause_s=0.05)
        return answers[0]
