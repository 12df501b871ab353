"""What a client learns first: versions, nodes and topics."""

from ..comparison import conversation
from ..requests import UNKNOWN, Request, metadata
from ..talk import Talk


@conversation("ApiVersions")
def versions(talk: Talk) -> None:
    request = Request("ApiVersions", ClientSoftwareName="client", ClientSoftwareVersion="1.0")
    talk.ask("the list", request)
    if talk.version("ApiVersions") >= 3:
        talk.ask("an illegal software name", request.but(ClientSoftwareName="a b"))
        talk.ask("no software version", request.but(ClientSoftwareVersion=""))


@conversation()
def unknown_versions(talk: Talk) -> None:
    for api, version in [("ApiVersions", 99), ("Metadata", 99), ("Fetch", 3), ("ListOffsets", 0)]:
        talk.hear(f"version {version} of {api}", talk.connect(1).send(Request(api), version))


@conversation("DescribeCluster")
def nodes(talk: Talk) -> None:
    request = Request("DescribeCluster")
    talk.ask("the nodes", request)
    talk.ask("with operations", request.but(IncludeClusterAuthorizedOperations=True))
    talk.ask("with fenced nodes", request.but(IncludeFencedBrokers=True))
    talk.ask("controllers", request.but(EndpointType=2))
    talk.ask("an unknown kind", request.but(EndpointType=9))


@conversation("Metadata")
def topics(talk: Talk) -> None:
    topic, version = talk.topic(replicas=[[2, 3], [3, 1]]), talk.version("Metadata")
    request = metadata(topic.name)
    talk.ask("a topic", request)
    talk.ask("a topic twice", metadata(topic.name, topic.name), node=3)
    talk.ask("an illegal name", metadata("a b", "", "..", "x" * 250))
    operations = {f"Include{each}AuthorizedOperations": True for each in ("Cluster", "Topic")}
    talk.ask("with operations", request.but(**operations))
    everything = talk.call(request.but(Topics=None if version >= 1 else []))["Topics"]
    own = [each for each in everything if each["Name"] == topic.name]
    talk.note("among all topics", "Metadata", {"Topics": own})
    if version >= 1:
        talk.ask("no topics", metadata())
    if version >= 4:
        unknown = metadata(UNKNOWN.name, "a b").but(AllowAutoTopicCreation=False)
        talk.ask("an unknown topic", unknown)
        talk.ask("an unknown topic's operations", unknown.but(**operations))
    if version >= 10:
        talk.ask("by id", request.but(Topics=[{"TopicId": topic.id, "Name": None}]))
        talk.ask("by an unknown id", request.but(Topics=[{"TopicId": UNKNOWN.id, "Name": None}]))
        talk.ask("by id and name", request.but(Topics=[{"TopicId": topic.id, "Name": "other"}]))


@conversation("Metadata")
def creating_by_asking(talk: Talk) -> None:
    talk.ask("the first time", metadata(talk.name))
    made = talk.call(metadata(talk.name), until=lambda answer: answer["Topics"][0]["Partitions"])
    replicas = [len(each["ReplicaNodes"]) for each in made["Topics"][0]["Partitions"]]
    talk.note("a default topic", "Metadata", {"ReplicaCounts": replicas})


@conversation("DescribeTopicPartitions")
def pages_of_partitions(talk: Talk) -> None:
    first, second = talk.topic("-a", [[1], [2], [3]]).name, talk.topic("-b", [[1, 2], [2, 3]]).name

    def describe(*names: str, after: tuple[str, int] | None = None, limit: int = 9) -> Request:
        return Request(
            "DescribeTopicPartitions",
            Topics=[{"Name": name} for name in names],
            Cursor=after and {"TopicName": after[0], "PartitionIndex": after[1]},
            ResponsePartitionLimit=limit,
        )

    talk.ask("two topics", describe(second, first, first))
    talk.ask("unknown and illegal names", describe(UNKNOWN.name, "a b", first))
    for limit in range(-1, 6):
        talk.ask(f"a page of {limit}", describe(second, first, limit=limit))
    for index in (-1, 0, 2, 3, 9):
        talk.ask(f"from partition {index}", describe(first, second, after=(first, index)))
    talk.ask("from the second topic", describe(first, second, after=(second, 1)))
    talk.ask("from a topic that is not asked for", describe(first, after=(second, 0)))
    talk.ask("a page of all topics", describe(after=(first, 1), limit=3))
