"""Requests that several areas need. Each names a topic both ways, and its version keeps one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from .protocol import Message

TIMEOUT_MS = 60_000
TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)
LATEST, EARLIEST = -1, -2
READ_COMMITTED = 1
# The words of an ACL. A topic is a TOPIC there too.
GROUP, CLUSTER, TRANSACTIONAL_ID = 3, 4, 5
ALL, READ, WRITE, DESCRIBE = 2, 3, 4, 8
LITERAL, PREFIXED = 3, 4
DENY, ALLOW = 2, 3

Settings = Mapping[str, str | None]


class Request:
    """An API's name, and fields by the names in its schema."""

    def __init__(self, api: str, **body: object) -> None:
        self.api = api
        self.body: Message = body

    def but(self, **changes: object) -> "Request":
        return Request(self.api, **(self.body | changes))


@dataclass(frozen=True)
class Topic:
    name: str
    id: UUID


UNKNOWN = Topic("unknown", UUID(int=404))


def pairs(settings: Settings) -> list[Message]:
    return [{"Name": name, "Value": value} for name, value in settings.items()]


def new_topic(
    name: str, replicas: Sequence[Sequence[int]] = ((1,),), settings: Settings | None = None
) -> Message:
    """Says where each partition goes, so that both sides have the same leaders."""
    return {
        "Name": name,
        "NumPartitions": -1,
        "ReplicationFactor": -1,
        "Assignments": [{"PartitionIndex": i, "BrokerIds": ids} for i, ids in enumerate(replicas)],
        "Configs": pairs(settings or {}),
    }


def create_topics(*topics: Message) -> Request:
    return Request("CreateTopics", Topics=topics)


def delete_topics(*names: str) -> Request:
    topics = [{"Name": name} for name in names]
    return Request("DeleteTopics", Topics=topics, TopicNames=names, TimeoutMs=TIMEOUT_MS)


def metadata(*names: str) -> Request:
    return Request("Metadata", Topics=[{"Name": name} for name in names])


def produce(topic: Topic, batch: bytes | None, partition: int = 0) -> Request:
    partitions = [{"Index": partition, "Records": batch}]
    data = [{"Name": topic.name, "TopicId": topic.id, "PartitionData": partitions}]
    return Request("Produce", Acks=-1, TimeoutMs=TIMEOUT_MS, TopicData=data)


def at(offset: int, partition: int = 0, **fields: int) -> Message:
    """One partition of a fetch."""
    return {"Partition": partition, "FetchOffset": offset, "PartitionMaxBytes": 1 << 20, **fields}


def fetch(topic: Topic, *partitions: Message) -> Request:
    topics = [{"Topic": topic.name, "TopicId": topic.id, "Partitions": partitions}]
    return Request("Fetch", Topics=topics if partitions else [])


def fetch_committed(topic: Topic, *partitions: Message) -> Request:
    return fetch(topic, *partitions).but(IsolationLevel=READ_COMMITTED)


def list_offsets(topic: Topic, time_ms: int, partition: int = 0, **fields: int) -> Request:
    partitions = [{"PartitionIndex": partition, "Timestamp": time_ms, **fields}]
    topics = [{"Name": topic.name, "Partitions": partitions}]
    return Request("ListOffsets", ReplicaId=-1, Topics=topics, TimeoutMs=TIMEOUT_MS)


def listed_offset(answer: Message) -> int:
    return int(answer["Topics"][0]["Partitions"][0]["Offset"])


def describe_configs(name: str, keys: Sequence[str] | None, kind: int = TOPIC) -> Request:
    resource = {"ResourceType": kind, "ResourceName": name, "ConfigurationKeys": keys}
    return Request("DescribeConfigs", Resources=[resource])


def alter_config(
    name: str, key: str, value: str | None, operation: int = SET, kind: int = TOPIC
) -> Request:
    configs = [{"Name": key, "ConfigOperation": operation, "Value": value}]
    resource = {"ResourceType": kind, "ResourceName": name, "Configs": configs}
    return Request("IncrementalAlterConfigs", Resources=[resource])


def find_coordinator(*keys: str) -> Request:
    return Request("FindCoordinator", Key=keys[0], CoordinatorKeys=keys)


def found_node(answer: Message) -> int:
    """The coordinator of the first key, or -1."""
    return int(answer.get("Coordinators", [answer])[0]["NodeId"])


def acl(user: str, kind: int, name: str, operation: int, **fields: object) -> Message:
    """An allowance on one resource, from any host."""
    resource = {"ResourceType": kind, "ResourceName": name, "ResourcePatternType": LITERAL}
    entry = {"Principal": f"User:{user}", "Host": "*", "Operation": operation}
    return resource | entry | {"PermissionType": ALLOW} | fields


def create_acls(*acls: Message) -> Request:
    return Request("CreateAcls", Creations=acls)
