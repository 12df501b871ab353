"""A transactional producer as a conversation sees it: its coordinator, and its requests.

It follows the protocol of its talk's versions. With Produce 12 or TxnOffsetCommit 5 a write adds
its own partition, and with EndTxn 5 each transaction takes an epoch.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from .batches import TRANSACTIONAL, plain
from .group import COORDINATOR_ERRORS, Group
from .protocol import Message
from .requests import TIMEOUT_MS, Request, Topic, find_coordinator, found_node, produce
from .talk import Talk

TRANSACTION_KEY = 1
NOT_ENOUGH_REPLICAS, CONCURRENT_TRANSACTIONS = 19, 51
# Produce gives NOT_ENOUGH_REPLICAS for any of the others, so that old clients try again.
PASSING_ERRORS = {*COORDINATOR_ERRORS, CONCURRENT_TRANSACTIONS, NOT_ENOUGH_REPLICAS}
FIRST_PRODUCE_THAT_ADDS, FIRST_COMMIT_THAT_ADDS = 12, 5
COMMIT, ABORT = True, False
OUTCOMES = {"a commit": COMMIT, "an abort": ABORT}
# The subjects that give a round of the old protocol and one of the new.
BOTH_PROTOCOLS = ("Produce 11-12", "EndTxn 4-5", "TxnOffsetCommit 4-5")
STRANGER_ID = 1 << 40


def error_codes(part: object) -> Iterator[int]:
    if isinstance(part, dict):
        for name, value in part.items():
            yield from [value] if name.endswith("ErrorCode") else error_codes(value)
    elif isinstance(part, list):
        for item in part:
            yield from error_codes(item)


def is_final(answer: Message) -> bool:
    return PASSING_ERRORS.isdisjoint(error_codes(answer))


def find_transaction_coordinator(*ids: str) -> Request:
    return find_coordinator(*ids).but(KeyType=TRANSACTION_KEY)


def describe_transactions(*ids: str) -> Request:
    return Request("DescribeTransactions", TransactionalIds=ids)


def coordinator_of(talk: Talk, transactional_id: str) -> int:
    """Waits until it is ready."""
    finding = find_transaction_coordinator(transactional_id)
    node = found_node(talk.call(finding, until=lambda answer: found_node(answer) > 0))
    talk.call(describe_transactions(transactional_id), node, is_final)
    return node


@dataclass
class Transactor:
    """Remembers its id, epoch and sequences, as a client does. Its topics are led by node 1."""

    talk: Talk
    name: str
    node: int
    timeout_ms: int = TIMEOUT_MS
    id: int = -1
    epoch: int = -1
    sequences: dict[tuple[str, int], int] = field(default_factory=dict)

    @classmethod
    def unknown(cls, talk: Talk, suffix: str = "") -> "Transactor":
        """One that its coordinator has not heard of."""
        name = talk.name + suffix
        return cls(talk, name, coordinator_of(talk, name))

    @classmethod
    def started(cls, talk: Talk, suffix: str = "", timeout_ms: int = TIMEOUT_MS) -> "Transactor":
        """At epoch 1, so that there is an earlier one."""
        transactor = replace(cls.unknown(talk, suffix), timeout_ms=timeout_ms)
        transactor.restart()
        transactor.restart()
        return transactor

    @property
    def other_node(self) -> int:
        return self.node % 3 + 1

    def shifted(self, epochs: int) -> "Transactor":
        return replace(self, epoch=self.epoch + epochs, sequences=dict(self.sequences))

    def impostors(self) -> dict[str, "Transactor"]:
        """Each has one thing wrong, and is named by it."""
        return {
            "an earlier epoch": self.shifted(-1),
            "a later epoch": self.shifted(1),
            "another producer id": replace(self, id=STRANGER_ID),
            "an unknown transactional id": replace(
                self.unknown(self.talk, "-unknown"), id=self.id, epoch=self.epoch
            ),
            "an empty transactional id": replace(self, name=""),
        }

    # Requests

    def init(self) -> Request:
        """As a new process sends it."""
        return Request(
            "InitProducerId", TransactionalId=self.name, TransactionTimeoutMs=self.timeout_ms
        )

    def bump(self) -> Request:
        """As a process sends it to recover from an error."""
        return self.init().but(ProducerId=self.id, ProducerEpoch=self.epoch)

    def add(self, *topics: tuple[Topic, list[int]]) -> Request:
        return Request(
            "AddPartitionsToTxn",
            V3AndBelowTransactionalId=self.name,
            V3AndBelowProducerId=self.id,
            V3AndBelowProducerEpoch=self.epoch,
            V3AndBelowTopics=[{"Name": it.name, "Partitions": indexes} for it, indexes in topics],
        )

    def add_group(self, group_id: str) -> Request:
        return self._request("AddOffsetsToTxn").but(GroupId=group_id)

    def produce(self, topic: Topic, partition: int = 0, **header: int) -> Request:
        """Two records, which are next in sequence unless the header says otherwise."""
        stamp = {
            "Attributes": TRANSACTIONAL,
            "Producer": self.id,
            "ProducerEpoch": self.epoch,
            "BaseSequence": self.sequences.get((topic.name, partition), 0),
        }
        return produce(topic, plain(2, **stamp | header), partition).but(TransactionalId=self.name)

    def offset(
        self, group: Group, topic: Topic, offset: int, partition: int = 0, **fields: object
    ) -> Request:
        plain_commit = group.commit(topic, offset, partition, **fields)
        return self._request("TxnOffsetCommit").but(**plain_commit.body)

    def end(self, is_commit: bool) -> Request:
        return self._request("EndTxn").but(Committed=is_commit)

    def _request(self, api: str) -> Request:
        return Request(api, TransactionalId=self.name, ProducerId=self.id, ProducerEpoch=self.epoch)

    # Exchanges. A step that is given no label only sets the scene, and must succeed.

    def ask(self, label: str | None, request: Request, node: int | None = None) -> Message:
        """Asks its coordinator, unless a node is named, until the answer is final."""
        answer = self.talk.call(request, node or self.node, is_final)
        if answer.get("ErrorCode") == 0 and answer.get("ProducerId", -1) >= 0:
            self.talk.name_producer(answer["ProducerId"], self.name)
        if label is None:
            assert set(error_codes(answer)) == {0}, f"{request.api} failed: {answer}"
            return answer
        return self.talk.note(label, request.api, answer)

    def ask_leader(self, label: str | None, request: Request) -> Message:
        return self.ask(label, request, node=1)

    def restart(self, label: str | None = None) -> None:
        self._adopt(self.ask(label, self.init()))

    def write(self, topic: Topic, partition: int = 0, label: str | None = None) -> None:
        if self.talk.version("Produce") < FIRST_PRODUCE_THAT_ADDS:
            self.ask(None, self.add((topic, [partition])))
        self.ask_leader(label, self.produce(topic, partition))
        self.sequences[topic.name, partition] = self.sequences.get((topic.name, partition), 0) + 2

    def include(self, group: Group) -> None:
        """Does what must come before a commit of the group's offsets."""
        if self.talk.version("TxnOffsetCommit") < FIRST_COMMIT_THAT_ADDS:
            self.ask(None, self.add_group(group.name))

    def finish(self, is_commit: bool, label: str | None = None) -> None:
        """Returns once the markers are written."""
        self._adopt(self.ask(label, self.end(is_commit)))
        self.show(None)

    def show(self, label: str | None, past: tuple[str, ...] = ("Prepare",)) -> None:
        """Describes the transaction, once it is past the states whose names begin so."""

        def is_past(answer: Message) -> bool:
            return not answer["TransactionStates"][0]["TransactionState"].startswith(past)

        answer = self.talk.call(describe_transactions(self.name), self.node, is_past)
        if label is not None:
            self.talk.note(label, "DescribeTransactions", answer)

    def wait_for_timeout(self, label: str | None = None) -> None:
        self.show(label, past=("Ongoing", "Prepare"))

    def _adopt(self, answer: Message) -> None:
        if answer["ErrorCode"] == 0 and "ProducerEpoch" in answer:
            self.id, self.epoch, self.sequences = answer["ProducerId"], answer["ProducerEpoch"], {}
