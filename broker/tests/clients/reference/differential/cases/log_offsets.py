"""Finding offsets by time and by epoch, and deleting the records before one."""

from ..batches import GZIP, YESTERDAY_MS, plain, timed
from ..comparison import conversation
from ..requests import (
    EARLIEST,
    LATEST,
    TIMEOUT_MS,
    UNKNOWN,
    Request,
    Topic,
    at,
    fetch,
    list_offsets,
    produce,
)
from ..talk import Talk
from .placement import move_leadership


def delete_records(topic: Topic, offset: int, partition: int = 0) -> Request:
    topics = [{"Name": topic.name, "Partitions": [{"PartitionIndex": partition, "Offset": offset}]}]
    return Request("DeleteRecords", Topics=topics, TimeoutMs=TIMEOUT_MS)


def epoch_end(topic: Topic, epoch: int, partition: int = 0, current: int = -1) -> Request:
    partitions = [{"Partition": partition, "LeaderEpoch": epoch, "CurrentLeaderEpoch": current}]
    topics = [{"Topic": topic.name, "Partitions": partitions}]
    return Request("OffsetForLeaderEpoch", ReplicaId=-1, Topics=topics)


@conversation("ListOffsets")
def by_time(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2], [1, 2]])
    for times, codec in [((10, 30, 20), 0), ((40, 70, 70), GZIP), ((50,), 0)]:
        talk.call(produce(topic, timed(*(YESTERDAY_MS + ms for ms in times), Attributes=codec)))
    for special in range(-7, 1):
        talk.ask(f"time {special}", list_offsets(topic, special))
        talk.ask(f"time {special} when empty", list_offsets(topic, special, 1))
    for ms in (10, 15, 30, 45, 70, 71):
        talk.ask(f"{ms} ms in", list_offsets(topic, YESTERDAY_MS + ms))
    latest = list_offsets(topic, LATEST)
    talk.ask("committed records only", latest.but(IsolationLevel=1))
    talk.ask("an unknown topic", list_offsets(UNKNOWN, LATEST))
    talk.ask("an unknown partition", list_offsets(topic, LATEST, 2))
    talk.ask("at a follower", latest, node=2)
    talk.ask("at a node with no replica", latest, node=3)
    talk.ask("a future epoch", list_offsets(topic, LATEST, CurrentLeaderEpoch=1))
    twice = [{"PartitionIndex": 0, "Timestamp": time} for time in (LATEST, EARLIEST)]
    talk.ask("a partition twice", latest.but(Topics=[{"Name": topic.name, "Partitions": twice}]))


@conversation("OffsetForLeaderEpoch")
def by_epoch(talk: Talk) -> None:
    topic = talk.topic(replicas=[[2, 1]])
    talk.ask("an empty partition", epoch_end(topic, 0), node=2)
    talk.call(produce(topic, plain(3)), node=2)
    move_leadership(talk, topic, [1, 2])
    talk.call(produce(topic, plain(2)))
    for epoch in (-1, 0, 1, 2):
        talk.ask(f"epoch {epoch}", epoch_end(topic, epoch))
    for current in (0, 1, 2):
        talk.ask(f"believing in epoch {current}", epoch_end(topic, 0, current=current))
    talk.ask("an unknown topic", epoch_end(UNKNOWN, 0))
    talk.ask("an unknown partition", epoch_end(topic, 0, 1))
    talk.ask("at a follower", epoch_end(topic, 0), node=2)
    talk.ask("at a node with no replica", epoch_end(topic, 0), node=3)
    talk.ask("batches keep their epochs", fetch(topic, at(0)))
    talk.ask("a fetch in an old epoch", fetch(topic, at(0, CurrentLeaderEpoch=0)))
    talk.ask("a fetch that has diverged", fetch(topic, at(4, LastFetchedEpoch=0)))
    talk.ask("a listing in an old epoch", list_offsets(topic, LATEST, CurrentLeaderEpoch=0))
    talk.ask("the start's epoch", list_offsets(topic, EARLIEST))
    talk.ask("the end's epoch", list_offsets(topic, LATEST))


@conversation("DeleteRecords")
def deleting_records(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2], [1, 2]])
    for _ in range(2):
        talk.call(produce(topic, plain(3)))
    talk.ask("into a batch", delete_records(topic, 4))
    talk.ask("the new start", list_offsets(topic, EARLIEST))
    talk.ask("by a time before the start", list_offsets(topic, 0))
    talk.ask("before the start", fetch(topic, at(3)))
    talk.ask("at the start", fetch(topic, at(4)))
    talk.ask("backwards", delete_records(topic, 1))
    talk.ask("past the end", delete_records(topic, 7))
    talk.ask("a negative offset", delete_records(topic, -2))
    talk.ask("an empty partition", delete_records(topic, 0, 1))
    talk.ask("an unknown partition", delete_records(topic, 0, 2))
    talk.ask("an unknown topic", delete_records(UNKNOWN, 0))
    talk.ask("at a follower", delete_records(topic, 5), node=2)
    talk.ask("at a node with no replica", delete_records(topic, 5), node=3)
    talk.ask("everything", delete_records(topic, -1))
    talk.ask("at the end", fetch(topic, at(6)))
    talk.ask("a write after it", produce(topic, plain()))
    for policy in ("compact", "compact,delete"):
        cleaned = talk.topic(f"-{len(policy)}", settings={"cleanup.policy": policy})
        talk.call(produce(cleaned, plain(2)))
        talk.ask(f"under {policy}", delete_records(cleaned, 1))
