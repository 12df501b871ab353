"""Where replicas are: reassignments, elections and log folders."""

from ..batches import plain
from ..comparison import conversation
from ..protocol import Message
from ..requests import UNKNOWN, Request, Topic, at, fetch, metadata, produce
from ..talk import Talk

PREFERRED, UNCLEAN = 0, 1


def reassign(topic: Topic, replicas: list[int] | None, partition: int = 0) -> Request:
    partitions = [{"PartitionIndex": partition, "Replicas": replicas}]
    return Request(
        "AlterPartitionReassignments", Topics=[{"Name": topic.name, "Partitions": partitions}]
    )


def reassignments(topic: Topic, *partitions: int) -> Request:
    topics = [{"Name": topic.name, "PartitionIndexes": partitions}]
    return Request("ListPartitionReassignments", Topics=topics)


def elect(topic: Topic, *partitions: int) -> Request:
    topics = [{"Topic": topic.name, "Partitions": partitions}]
    return Request("ElectLeaders", TopicPartitions=topics)


def move_leadership(talk: Talk, topic: Topic, replicas: list[int]) -> None:
    talk.call(reassign(topic, replicas))
    talk.call(elect(topic, 0))


@conversation("AlterPartitionReassignments", "ListPartitionReassignments")
def reassigning(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2]])
    talk.call(produce(topic, plain(2)))
    talk.ask("an unknown topic", reassign(UNKNOWN, [1]))
    talk.ask("an unknown partition", reassign(topic, [1], 1))
    for replicas in ([], [1, 1], [1, 9], [-1]):
        talk.ask(f"to {replicas}", reassign(topic, replicas))
    talk.ask("cancelling none", reassign(topic, None))
    talk.ask("to where it is", reassign(topic, [1, 2]))
    talk.ask("none is listed", reassignments(topic, 0, 1))
    talk.ask("none of an unknown topic", reassignments(UNKNOWN, 0))
    if talk.version("AlterPartitionReassignments") >= 1:
        fixed = reassign(topic, [1, 2, 3]).but(AllowReplicationFactorChange=False)
        talk.ask("more replicas than allowed", fixed)
    talk.ask("a move", reassign(topic, [3, 2]))
    talk.ask("it ends", reassignments(topic, 0), until=lambda answer: not answer["Topics"])
    talk.brokers.settle()
    talk.ask("the new replicas", metadata(topic.name))
    talk.call(produce(topic, plain()), node=3)
    talk.ask("the new leader has it all", fetch(topic, at(0)), node=3)


@conversation("ElectLeaders")
def electing(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2], [1, 2]])
    talk.ask("an unknown topic", elect(UNKNOWN, 0))
    talk.ask("an unknown partition", elect(topic, 2))
    talk.ask("no partitions", elect(topic))
    talk.ask("not needed", elect(topic, 0))
    talk.ask("unclean, and not needed", elect(topic, 0).but(ElectionType=UNCLEAN))
    talk.ask("an unknown kind", elect(topic, 0).but(ElectionType=7))
    talk.call(produce(topic, plain(Producer=7, ProducerEpoch=0, BaseSequence=0)))
    talk.call(reassign(topic, [2, 1]))
    talk.ask("a new order keeps the leader", metadata(topic.name))
    talk.ask("one of two is needed", elect(topic, 0, 1).but(ElectionType=PREFERRED))
    talk.ask("the new leader", metadata(topic.name))
    talk.ask("a write to the old leader", produce(topic, plain()))
    talk.call(produce(topic, plain()), node=2)
    gap = produce(topic, plain(Producer=7, ProducerEpoch=0, BaseSequence=2))
    talk.ask("a gap at the new leader", gap, node=2)
    talk.ask("the same gap again", gap, node=2)


@conversation("DescribeLogDirs")
def log_folders(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1], [1], [2]])
    talk.call(produce(topic, plain(2)))

    def describe(name: str, *partitions: int) -> Request:
        return Request("DescribeLogDirs", Topics=[{"Topic": name, "Partitions": partitions}])

    talk.ask("here, elsewhere and nowhere", describe(topic.name, 0, 1, 2, 3))
    talk.ask("no partitions", describe(topic.name))
    talk.ask("an unknown topic", describe(UNKNOWN.name, 0))
    talk.ask("no topics", Request("DescribeLogDirs", Topics=[]))
    folders: list[Message] = talk.call(Request("DescribeLogDirs", Topics=None))["Results"]
    own = [each for folder in folders for each in folder["Topics"] if each["Name"] == topic.name]
    talk.note("among all topics", "DescribeLogDirs", {"Topics": own})


@conversation("AlterReplicaLogDirs")
def moving_between_folders(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1], [2]])
    here = talk.call(Request("DescribeLogDirs", Topics=[]))["Results"][0]["LogDir"]

    def move(path: str, name: str, *partitions: int) -> Request:
        topics = [{"Name": name, "Partitions": partitions}]
        return Request("AlterReplicaLogDirs", Dirs=[{"Path": path, "Topics": topics}])

    talk.ask("to where it is", move(here, topic.name, 0))
    talk.ask("to an unknown folder", move(f"{here}-other", topic.name, 0))
    talk.ask("another node's, and nobody's", move(here, topic.name, 1, 2))
    talk.ask("an unknown topic", move(here, UNKNOWN.name, 0))
