"""Listing and describing transactions and producers, and aborting a transaction by force."""

from dataclasses import replace

from ..batches import HOUR_MS, plain
from ..brokers import NODES
from ..comparison import conversation
from ..requests import UNKNOWN, Request, Topic, at, fetch_committed, produce
from ..talk import Talk
from ..transactor import (
    ABORT,
    BOTH_PROTOCOLS,
    COMMIT,
    STRANGER_ID,
    Transactor,
    describe_transactions,
    is_final,
)
from .transaction_states import a_partition_for_each_state, heading_for


def describe_producers(topic: Topic, *partitions: int) -> Request:
    return Request(
        "DescribeProducers", Topics=[{"Name": topic.name, "PartitionIndexes": partitions}]
    )


def marker(producer: Transactor, topic: Topic, partition: int = 0, **changes: object) -> Request:
    """An abort, as an operator's tool sends it."""
    fields = {
        "ProducerId": producer.id,
        "ProducerEpoch": producer.epoch,
        "TransactionResult": ABORT,
        "CoordinatorEpoch": 0,
        "Topics": [{"Name": topic.name, "PartitionIndexes": [partition]}],
    }
    return Request("WriteTxnMarkers", Markers=[fields | changes])


@conversation("ListTransactions")
def listing(talk: Talk) -> None:
    topic, states = a_partition_for_each_state(talk), ("empty", "ongoing", "committed", "aborted")
    empty, ongoing, *_ = [heading_for(state, talk, f"-{state}", topic) for state in states]
    filters: dict[str, dict[str, object]] = {
        "all": {},
        "by state": {"StateFilters": ["Ongoing", "CompleteAbort"]},
        "by passing states": {"StateFilters": ["PrepareCommit", "PrepareEpochFence", "Dead"]},
        "by unknown states": {"StateFilters": ["ongoing", "Sleepy"]},
        "by known and unknown states": {"StateFilters": ["Empty", "Sleepy"]},
        "by producer": {"ProducerIdFilters": [empty.id, ongoing.id, STRANGER_ID]},
        "by state and producer": {"StateFilters": ["Ongoing"], "ProducerIdFilters": [empty.id]},
        "older than an hour": {"DurationFilter": HOUR_MS},
        "older than a negative time": {"DurationFilter": -5},
        "by a pattern": {"TransactionalIdPattern": ".*-(empty|abort[a-z]+)"},
        "by a part of the id": {"TransactionalIdPattern": "empty"},
        "by an empty pattern": {"TransactionalIdPattern": ""},
        "by a bad pattern": {"TransactionalIdPattern": "("},
    }
    for label, fields in filters.items():
        request = Request("ListTransactions", **fields)
        answers = [talk.call(request, node, is_final) for node in NODES]
        listed = [each for answer in answers for each in answer.pop("TransactionStates")]
        own = [each for each in listed if each["TransactionalId"].startswith(talk.name)]
        talk.note(label, "ListTransactions", {"Nodes": answers, "TransactionStates": own})


@conversation("DescribeTransactions")
def describing_what_is_unknown(talk: Talk) -> None:
    unknown = Transactor.unknown(talk)
    unknown.ask("unknown and empty ids", describe_transactions(unknown.name, "", unknown.name))
    unknown.ask("no ids", describe_transactions())
    talk.ask("at another node", describe_transactions(unknown.name), unknown.other_node)


@conversation(*BOTH_PROTOCOLS)
def describing_producers(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1, 2]] * 2)
    request = describe_producers(topic, 0, 1)
    talk.ask("none", request)
    talk.call(produce(topic, plain(3, Producer=STRANGER_ID, ProducerEpoch=2, BaseSequence=0)))
    producer.write(topic)
    producer.write(topic)
    talk.ask("an idempotent one, and an open transaction", request)
    producer.ask(None, producer.add((topic, [1])))
    producer.finish(COMMIT)
    talk.ask("after a commit", request)
    producer.write(topic)
    talk.ask("in the next transaction", request)
    talk.ask("at a node with no replica", request, node=3)
    talk.ask("unknown partitions", describe_producers(topic, 2, -1))
    talk.ask("an unknown topic", describe_producers(UNKNOWN, 0))
    talk.ask("an illegal name", describe_producers(replace(UNKNOWN, name="a b"), 0))
    quiet = talk.topic("-quiet", replicas=[[1, 2]])
    talk.ask("producers at a follower", describe_producers(quiet, 0), node=2)


@conversation("WriteTxnMarkers")
def aborting_by_force(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1, 2]] * 2)
    producer.write(topic)
    producer.finish(COMMIT)
    producer.write(topic)
    talk.ask("an earlier epoch", marker(producer.shifted(-1), topic))
    talk.ask("an earlier coordinator", marker(producer, topic, CoordinatorEpoch=-1))
    talk.ask("an unknown topic", marker(producer, UNKNOWN))
    talk.ask("an unknown partition", marker(producer, topic, 2))
    talk.ask("at a follower", marker(producer, topic), node=2)
    talk.ask("at a node with no replica", marker(producer, topic), node=3)
    talk.ask("it is still open", fetch_committed(topic, at(0)))
    talk.ask("an abort", marker(producer, topic))
    talk.ask("it is aborted", fetch_committed(topic, at(0)))
    talk.ask("its producer", describe_producers(topic, 0))
    producer.show("its coordinator does not know")
    talk.ask("an abort of nothing", marker(producer, topic, 1))
    talk.ask("a commit by force", marker(producer, topic, 1, TransactionResult=COMMIT))
