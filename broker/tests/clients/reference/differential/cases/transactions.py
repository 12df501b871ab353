"""Each request to a transaction coordinator, in every version, with its refusals."""

from dataclasses import replace

from ..comparison import conversation
from ..group import Group
from ..requests import UNKNOWN
from ..talk import Talk
from ..transactor import COMMIT, OUTCOMES, STRANGER_ID, Transactor, find_transaction_coordinator

FIRST_INIT_WITH_AN_EPOCH = 3
LAST_END_THAT_KEEPS_THE_EPOCH = 4
LONGEST_TIMEOUT_MS = 900_000


@conversation("FindCoordinator 1+")
def finding(talk: Talk) -> None:
    producer = Transactor.unknown(talk)
    talk.ask("a transactional id", find_transaction_coordinator(producer.name), producer.node)
    several = find_transaction_coordinator("", producer.name, "é", producer.name)
    producer.ask("several transactional ids", several)


@conversation("InitProducerId")
def starting(talk: Talk) -> None:
    producer = Transactor.unknown(talk)
    talk.ask("at another node", producer.init(), producer.other_node)
    for timeout_ms in (-1, 0, LONGEST_TIMEOUT_MS + 1):
        producer.ask(f"a timeout of {timeout_ms}", replace(producer, timeout_ms=timeout_ms).init())
    producer.show("a refused id is unknown")
    producer.restart("the first time")
    producer.show("after the first time")
    producer.timeout_ms = LONGEST_TIMEOUT_MS
    producer.restart("with the longest timeout")
    producer.show("it has the new timeout")
    if talk.version("InitProducerId") < FIRST_INIT_WITH_AN_EPOCH:
        return
    producer.ask("an id without an epoch", producer.bump().but(ProducerEpoch=-1))
    producer.ask("an epoch without an id", producer.bump().but(ProducerId=-1))
    producer.ask("an earlier epoch", producer.shifted(-1).bump())
    producer.ask("a later epoch", producer.shifted(1).bump())
    producer.ask("another producer id", replace(producer, id=STRANGER_ID).bump())
    producer.ask("a bump", producer.bump())
    producer.ask("its retry", producer.bump())
    producer.ask("a second bump", producer.shifted(1).bump())
    producer.ask("a retry of the first", producer.bump())
    forgotten = Transactor.unknown(talk, "-forgotten")
    forgotten.ask("an id that has expired", replace(forgotten, id=STRANGER_ID, epoch=7).bump())


@conversation("InitProducerId")
def starting_over_an_open_transaction(talk: Talk) -> None:
    producer = Transactor.started(talk)
    producer.ask(None, producer.add((talk.topic(), [0])))
    talk.ask("the first answer to a new process", producer.init(), producer.node)


@conversation("AddPartitionsToTxn")
def adding_partitions(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1], [2], [3]])
    request = producer.add((topic, [0]))
    talk.ask("at another node", request, producer.other_node)
    for label, impostor in producer.impostors().items():
        impostor.ask(label, impostor.add((topic, [0, 1])))
    producer.ask("an unknown topic among others", producer.add((topic, [0]), (UNKNOWN, [0])))
    producer.ask("unknown partitions among others", producer.add((topic, [0, 3, -1])))
    producer.show("nothing was added")
    producer.ask("a partition", request)
    producer.ask("the same again", request)
    producer.ask("one that is in, and one twice", producer.add((topic, [0, 2, 2])))
    producer.show("what was added")
    idle = Transactor.started(talk, "-idle")
    idle.ask("no partitions", idle.add())
    idle.show("after no partitions")


@conversation("AddOffsetsToTxn")
def adding_groups(talk: Talk) -> None:
    producer = Transactor.started(talk)
    request = producer.add_group("readers")
    Group(talk)
    talk.ask("at another node", request, producer.other_node)
    for label, impostor in producer.impostors().items():
        impostor.ask(label, impostor.add_group("readers"))
    producer.show("nothing was added")
    producer.ask("a group", request)
    producer.ask("the same again", request)
    producer.show("the group's partition was added")
    producer.ask("no group id", producer.add_group(""))
    producer.finish(COMMIT, "a commit of no offsets")


@conversation("EndTxn")
def ending(talk: Talk) -> None:
    producer, topic = Transactor.started(talk), talk.topic(replicas=[[1], [2], [3]])
    producer.ask("a commit of nothing", producer.end(COMMIT))
    for label, is_commit in OUTCOMES.items():
        producer.ask(None, producer.add((topic, [0, 1, 2])))
        request = producer.end(is_commit)
        talk.ask(f"{label} at another node", request, producer.other_node)
        for fault, impostor in producer.impostors().items():
            impostor.ask(f"{label} with {fault}", impostor.end(is_commit))
        producer.finish(is_commit, label)
        producer.ask(f"a retry of {label}", request)
        producer.ask(f"the opposite of {label}", request.but(Committed=not is_commit))
        producer.show(f"after {label}")


@conversation("EndTxn 5")
def ending_after_a_successor(talk: Talk) -> None:
    """The successor's older protocol keeps its epoch, so the fenced one's is the one before."""
    old, topic = Transactor.started(talk), talk.topic()
    new = replace(old)
    new.restart()
    new.ask(None, new.add((topic, [0])))
    talk.brokers.call(new.end(COMMIT), LAST_END_THAT_KEEPS_THE_EPOCH, new.node)
    new.show("the successor has committed")
    old.ask("a commit that only looks like a retry", old.end(COMMIT))
