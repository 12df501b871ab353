"""Creating, growing and deleting topics."""

from ..comparison import conversation
from ..protocol import Message
from ..requests import (
    TIMEOUT_MS,
    UNKNOWN,
    Request,
    create_topics,
    delete_topics,
    metadata,
    new_topic,
)
from ..talk import Talk


def counted(name: str, partitions: int, replicas: int) -> Message:
    return {"Name": name, "NumPartitions": partitions, "ReplicationFactor": replicas}


def lookup(*names: str) -> Request:
    return metadata(*names).but(AllowAutoTopicCreation=False)


@conversation("CreateTopics")
def creating(talk: Talk) -> None:
    name = talk.name
    placed = new_topic(name, [[2, 1], [3, 2]], {"retention.ms": "1000000"})
    talk.ask("only validating", create_topics(placed).but(validateOnly=True))
    talk.ask("that made nothing", lookup(name))
    talk.ask("placed by the client", create_topics(placed))
    talk.ask("as it was placed", lookup(name))
    talk.ask("again", create_topics(placed))
    talk.ask("validating it again", create_topics(placed).but(validateOnly=True))
    talk.ask("by counts", create_topics(counted(f"{name}-counted", 2, 2)), node=2)
    talk.ask("a default topic", create_topics(counted(f"{name}-default", -1, -1)), node=3)
    talk.ask("the longest name", create_topics(new_topic(name.ljust(249, "x"))))
    talk.call(create_topics(new_topic(f"{name}.dot")))
    talk.ask("a name that collides in metrics", create_topics(new_topic(f"{name}_dot")))
    talk.ask("no topics", create_topics())


@conversation("CreateTopics")
def refusing_to_create(talk: Talk) -> None:
    def named(suffix: str) -> str:
        return f"{talk.name}-{suffix}"

    illegal = ("", ".", "..", "a b", "é", "x" * 250, "__cluster_metadata")
    talk.ask("illegal names", create_topics(*map(new_topic, illegal)))
    talk.ask("a name twice", create_topics(*[new_topic(named("twice"))] * 2))
    counts = [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 4)]
    talk.ask("bad counts", create_topics(*(counted(named(f"{p}x{r}"), p, r) for p, r in counts)))
    talk.ask("far too many partitions", create_topics(counted(named("many"), 2**31 - 1, 1)))

    def indexed(suffix: str, *indexes: int) -> Message:
        places = [{"PartitionIndex": index, "BrokerIds": [1]} for index in indexes]
        return new_topic(named(suffix)) | {"Assignments": places}

    placements = [
        new_topic(named("empty"), [[]]),
        new_topic(named("repeated"), [[1, 1]]),
        new_topic(named("stranger"), [[9]]),
        new_topic(named("uneven"), [[1], [1, 2]]),
        new_topic(named("with-partitions")) | {"NumPartitions": 1},
        new_topic(named("with-replicas")) | {"ReplicationFactor": 1},
        indexed("gap", 0, 2),
        indexed("from-one", 1),
    ]
    talk.ask("bad placements", create_topics(*placements))
    settings: dict[str, dict[str, str | None]] = {
        "unknown": {"no.such.setting": "1"},
        "null": {"retention.ms": None},
        "word": {"retention.ms": "soon"},
        "small": {"segment.bytes": "1"},
        "lags": {"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"},
    }
    topics = (new_topic(named(suffix), settings=each) for suffix, each in settings.items())
    talk.ask("bad settings", create_topics(*topics))


@conversation("CreatePartitions")
def growing(talk: Talk) -> None:
    name = talk.topic(replicas=[[1, 2]]).name

    def grow(count: int, *replicas: list[int], names: tuple[str, ...] = (name,)) -> Request:
        places = [{"BrokerIds": ids} for ids in replicas] or None
        topics = [{"Name": each, "Count": count, "Assignments": places} for each in names]
        return Request("CreatePartitions", Topics=topics, TimeoutMs=TIMEOUT_MS)

    talk.ask("only validating", grow(9).but(ValidateOnly=True))
    talk.ask("placed by the client", grow(3, [2, 3], [3, 1]))
    for count in (3, 2, 0, -1):
        talk.ask(f"from 3 to {count}", grow(count))
    talk.ask("too few placements", grow(5, [1, 2]))
    for replicas in ([], [1], [1, 1], [1, 9]):
        talk.ask(f"onto {replicas}", grow(4, replicas))
    talk.ask("an unknown topic", grow(2, names=(UNKNOWN.name,)))
    talk.ask("a topic twice", grow(4, names=(name, name)))
    talk.ask("the result", lookup(name))
    talk.ask("placed by the cluster", grow(5), node=2)
    partitions = talk.call(lookup(name))["Topics"][0]["Partitions"]
    replica_counts = [len(each["ReplicaNodes"]) for each in partitions]
    talk.note("as many replicas as before", "Metadata", {"ReplicaCounts": replica_counts})


@conversation("DeleteTopics")
def deleting(talk: Talk) -> None:
    topic, other = talk.topic(), talk.topic("-other")
    talk.ask("unknown and illegal names", delete_topics(UNKNOWN.name, "a b", ""))
    talk.ask("no topics", delete_topics())
    talk.ask("a name twice", delete_topics(topic.name, topic.name))
    talk.ask("by name", delete_topics(topic.name), node=2)
    talk.ask("again", delete_topics(topic.name))
    if talk.version("DeleteTopics") >= 6:
        by_id: Message = {"TopicId": other.id}
        forms: dict[str, list[Message]] = {
            "an unknown id": [{"TopicId": UNKNOWN.id}],
            "neither name nor id": [{}],
            "both name and id": [by_id | {"Name": other.name}],
            "an id twice": [by_id, by_id],
            "once by name and once by id": [by_id, {"Name": other.name}],
            "by id": [by_id],
        }
        for label, topics in forms.items():
            talk.ask(label, delete_topics().but(Topics=topics))
    talk.ask("what is left", lookup(topic.name, other.name))
