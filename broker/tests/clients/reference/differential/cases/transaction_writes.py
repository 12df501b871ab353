"""Which transactional batches a partition takes."""

from dataclasses import replace

from ..batches import CONTROL, TRANSACTIONAL, plain
from ..comparison import conversation
from ..requests import at, fetch, fetch_committed, produce
from ..talk import Talk
from ..transactor import ABORT, BOTH_PROTOCOLS, COMMIT, OUTCOMES, Transactor


@conversation("Produce 3+")
def a_partition_that_was_not_added(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1], [1]])
    producer.ask_leader("with no transaction", producer.produce(topic, 1))
    producer.write(topic, label="one that was added")
    stale = producer.shifted(-1)
    stale.ask_leader("an earlier epoch", stale.produce(topic))
    producer.show("what is in the transaction")


@conversation(*BOTH_PROTOCOLS)
def the_first_batch(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1, 2]] * 4)
    producer.ask_leader("an unknown partition", producer.produce(topic, 4))
    talk.ask("at a follower", producer.produce(topic, 2), node=2)
    producer.ask(None, producer.add((topic, [0])))
    request = producer.produce(topic)
    producer.ask_leader("no transactional id", request.but(TransactionalId=None))
    for label, impostor in producer.impostors().items():
        impostor.ask_leader(label, impostor.produce(topic))
    control = producer.produce(topic, Attributes=TRANSACTIONAL | CONTROL)
    producer.ask_leader("a marker", control)
    talk.ask("nothing was stored", fetch(topic, at(0)))
    producer.ask_leader("beside the added partition", producer.produce(topic, 1))
    both = [producer.produce(topic, index).body["TopicData"][0] for index in (2, 3)]
    data = [both[0] | {"PartitionData": [each["PartitionData"][0] for each in both]}]
    producer.ask_leader("two partitions at once", request.but(TopicData=data))
    late = Transactor.started(talk, "-late")
    late.ask(None, late.add((topic, [0])))
    late.ask_leader("not the first sequence", late.produce(topic, BaseSequence=5))


@conversation(*BOTH_PROTOCOLS)
def later_batches(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic()
    first = producer.produce(topic)
    producer.write(topic)
    producer.ask_leader("its retry", first)
    producer.ask_leader("a gap", producer.produce(topic, BaseSequence=5))
    producer.ask_leader("no transactional id", producer.produce(topic).but(TransactionalId=None))
    newer = replace(producer.shifted(1), sequences={})
    for label, sender in {"its epoch": producer, "a later epoch": newer}.items():
        outside = sender.produce(topic, Attributes=0).but(TransactionalId=None)
        sender.ask_leader(f"outside the transaction, with {label}", outside)
    producer.write(topic, label="the next")
    newer.ask_leader("a later epoch", newer.produce(topic))
    talk.ask("what was stored", fetch(topic, at(0)))


@conversation(*BOTH_PROTOCOLS)
def across_transactions(talk: Talk) -> None:
    """A delayed batch must not join the next transaction, nor begin one that never ends."""
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1]] * 3)
    # Each has its own partition: once Kafka has refused a retry, it refuses any later sequence.
    for index, (label, is_commit) in enumerate(OUTCOMES.items(), 1):
        stored = producer.produce(topic, index)
        producer.write(topic, index)
        delayed = producer.produce(topic, index)
        producer.finish(is_commit)
        producer.ask_leader(f"a retry after {label}", stored)
        producer.ask_leader(f"a delayed batch after {label}", delayed)
        producer.show(f"after {label}")
    late_end = producer.end(ABORT)
    producer.write(topic)
    producer.finish(ABORT)
    producer.write(topic)
    producer.ask("a delayed abort in the next transaction", late_end)
    producer.show("after the delayed abort")
    producer.finish(COMMIT, "the next transaction's commit")
    talk.ask("what was stored", fetch_committed(topic, at(0), at(0, 1), at(0, 2)))


@conversation(*BOTH_PROTOCOLS)
def fencing(talk: Talk) -> None:
    old, topic = Transactor.started(talk), talk.topic(replicas=[[1, 2, 3]] * 2)
    old.write(topic)
    new = replace(old)
    new.restart("a new process")
    talk.ask("the old one's records are aborted", fetch_committed(topic, at(0)))
    old.ask_leader("the old one writes on", old.produce(topic))
    old.ask_leader("the old one writes elsewhere", old.produce(topic, 1))
    new.write(topic, label="the new one writes")
    old.ask("the old one commits", old.end(COMMIT))
    new.finish(COMMIT, "the new one commits")
    talk.ask("what was stored", fetch_committed(topic, at(0), at(0, 1)))


@conversation()
def without_a_producer(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic()
    request = produce(topic, plain(Attributes=TRANSACTIONAL)).but(TransactionalId=producer.name)
    producer.ask_leader("a transactional batch of no producer", request)
