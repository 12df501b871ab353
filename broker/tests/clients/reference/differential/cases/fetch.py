"""Reading: positions, limits, waiting, epochs and sessions."""

from ..batches import ZSTD, plain
from ..comparison import conversation
from ..protocol import Message
from ..requests import TIMEOUT_MS, UNKNOWN, Request, at, delete_topics, fetch, produce
from ..talk import Talk

BATCH_BYTES = len(plain(2))


@conversation("Fetch")
def positions(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1, 2], [1, 2]])
    for _ in range(3):
        talk.call(produce(topic, plain(2)))
    for offset in (0, 3, 6, 7, -1):
        talk.ask(f"offset {offset} of 6", fetch(topic, at(offset)))
    talk.ask("an empty partition", fetch(topic, at(0, 1)))
    talk.ask("committed records only", fetch(topic, at(4)).but(IsolationLevel=1))
    talk.ask("an unknown partition", fetch(topic, at(0, 2)))
    talk.ask("an unknown topic", fetch(UNKNOWN, at(0)))
    talk.ask("no topics", fetch(topic))
    talk.ask("good and bad together", fetch(topic, at(4), at(9, 1), at(0, 2)))
    talk.ask("at a follower", fetch(topic, at(0, 0)), node=2, until=_is_refused_or_complete)
    talk.ask("at a node with no replica", fetch(topic, at(0)), node=3)
    talk.ask("from a rack", fetch(topic, at(4)).but(RackId="elsewhere"))
    talk.ask("the current epoch", fetch(topic, at(4, CurrentLeaderEpoch=0)))
    talk.ask("a future epoch", fetch(topic, at(4, CurrentLeaderEpoch=1)))
    talk.ask("a position in its epoch", fetch(topic, at(4, LastFetchedEpoch=0)))
    talk.ask("a position past its epoch", fetch(topic, at(9, LastFetchedEpoch=0)))


def _is_refused_or_complete(answer: Message) -> bool:
    """A follower learns the high watermark after the producer has had its answer."""
    partition = answer["Responses"][0]["Partitions"][0]
    return bool(partition["ErrorCode"] or partition["HighWatermark"] == 6)


@conversation("Fetch")
def limits(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1], [1], [1]])
    for partition in (0, 0, 0, 1):
        talk.call(produce(topic, plain(2), partition))
    for size in (0, 1, BATCH_BYTES, 2 * BATCH_BYTES - 1, 2 * BATCH_BYTES):
        both = at(0, 0, PartitionMaxBytes=size), at(0, 1, PartitionMaxBytes=size)
        talk.ask(f"{size} bytes a partition", fetch(topic, *both))
        talk.ask(f"{size} bytes in all", fetch(topic, at(0, 1), at(0, 0)).but(MaxBytes=size))
    talk.ask("the first with records goes over", fetch(topic, at(6), at(0, 1)).but(MaxBytes=1))
    talk.call(produce(topic, plain(Attributes=ZSTD), 2))
    talk.ask("zstd", fetch(topic, at(0, 2)))


@conversation("Fetch")
def waiting(talk: Talk) -> None:
    topic = talk.topic()
    talk.ask("nothing comes", fetch(topic, at(0)).but(MinBytes=1, MaxWaitMs=20))
    held = talk.send(fetch(topic, at(0)).but(MinBytes=BATCH_BYTES + 1, MaxWaitMs=TIMEOUT_MS))
    talk.call(produce(topic, plain(2)))
    talk.call(produce(topic, plain(2)))
    talk.hear("enough comes", held)
    talk.ask("too little comes", fetch(topic, at(2)).but(MinBytes=1000, MaxWaitMs=20))
    talk.ask("an error ends the wait", fetch(topic, at(9)).but(MinBytes=1, MaxWaitMs=2**31 - 1))


@conversation("Fetch 7+")
def sessions(talk: Talk) -> None:
    topic = talk.topic(replicas=[[1], [1], [1]])
    talk.call(produce(topic, plain(2)))
    opening = fetch(topic, at(0, 0), at(0, 1)).but(SessionEpoch=0)
    session = talk.ask("opening", opening)["SessionId"]

    def step(epoch: int, *partitions: Message) -> Request:
        return fetch(topic, *partitions).but(SessionId=session, SessionEpoch=epoch)

    talk.ask("a position that was not moved", step(1))
    talk.ask("nothing new", step(2, at(2, 0)))
    talk.call(produce(topic, plain(2), 1))
    talk.ask("news on one partition", step(3))
    talk.ask("a partition is added", step(4, at(2, 1), at(0, 2)))
    talk.ask("an old epoch", step(4))
    talk.ask("a future epoch", step(9))
    talk.call(produce(topic, plain(2), 2))
    forgotten = [{"Topic": topic.name, "TopicId": topic.id, "Partitions": [2]}]
    talk.ask("a partition is forgotten", step(5).but(ForgottenTopicsData=forgotten))
    talk.ask("errors", step(6, at(9, 0), at(0, 7)))
    talk.ask("errors are repeated", step(7))
    talk.ask("closing", step(-1, at(2, 0)))
    talk.ask("a closed session", step(8))
    talk.ask("opening with no partitions", fetch(topic).but(SessionEpoch=0))

    session = talk.ask("opening another", opening)["SessionId"]
    forgotten = [{"Topic": topic.name, "TopicId": topic.id, "Partitions": [0, 1]}]
    talk.ask("all is forgotten", step(1).but(ForgottenTopicsData=forgotten))
    talk.ask("an emptied session", step(2))


@conversation("Fetch 7+")
def a_topic_is_made_again(talk: Talk) -> None:
    old = talk.topic()
    session = talk.ask("opening", fetch(old, at(0)).but(SessionEpoch=0))["SessionId"]
    talk.call(delete_topics(old.name))
    talk.ask("deleted", fetch(old, at(0)))
    new = talk.topic()
    talk.call(produce(new, plain()))
    talk.ask("by the old id", fetch(old, at(0)))
    talk.ask("by the new id", fetch(new, at(0)))
    talk.ask("in the old session", fetch(old).but(SessionId=session, SessionEpoch=1))
    talk.ask("a write by the old id", produce(old, plain()))
