"""A consumer group as a conversation sees it: its coordinator, and its members' requests."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from .brokers import Connection
from .protocol import Message
from .requests import TIMEOUT_MS, Request, Topic, find_coordinator, found_node
from .talk import Condition, Talk

COORDINATOR_ERRORS = {14, 15, 16}
FIRST_JOIN_WITH_ID_REQUIRED = 4


def subscription(*topics: str) -> bytes:
    """A consumer's metadata, in its first version."""
    names = b"".join(struct.pack(">h", len(topic)) + topic.encode() for topic in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)


def protocols(*names: str, metadata: bytes = subscription()) -> list[Message]:
    return [{"Name": name, "Metadata": metadata} for name in names]


class Group:
    """Sends to the coordinator, once that is ready."""

    def __init__(self, talk: Talk, suffix: str = "", name: str | None = None) -> None:
        self.talk = talk
        self.name = talk.name + suffix if name is None else name
        found = talk.call(find_coordinator(self.name), until=lambda it: found_node(it) > 0)
        self.node = found_node(found)
        self.other_node = self.node % 3 + 1
        self.wait(lambda group: group["ErrorCode"] not in COORDINATOR_ERRORS)

    def call(self, request: Request) -> Message:
        return self.talk.call(request, self.node)

    def ask(self, label: str, request: Request) -> Message:
        return self.talk.ask(label, request, self.node)

    def send(self, request: Request) -> Connection:
        return self.talk.send(request, self.node)

    def wait(self, holds: Condition) -> None:
        """Until the group's description meets the condition."""
        self.talk.call(self.describe(), self.node, lambda answer: holds(answer["Groups"][0]))

    def wait_for_state(self, state: str) -> None:
        self.wait(lambda group: group["GroupState"] == state)

    def describe(self) -> Request:
        return Request("DescribeGroups", Groups=[self.name])

    def delete(self) -> Request:
        return Request("DeleteGroups", GroupsNames=[self.name])

    def commit(self, topic: Topic, offset: int, partition: int = 0, **fields: object) -> Request:
        """From outside the group."""
        partitions = [{"PartitionIndex": partition, "CommittedOffset": offset, **fields}]
        topics = [{"Name": topic.name, "TopicId": topic.id, "Partitions": partitions}]
        return Request("OffsetCommit", GroupId=self.name, Topics=topics)

    def offsets(self, topic: Topic | None, *partitions: int) -> Request:
        """Of every topic, if none is given."""
        named = topic and {"Name": topic.name, "PartitionIndexes": partitions}
        topics = [named | {"TopicId": topic.id}] if named and topic else None
        groups = [{"GroupId": self.name, "Topics": topics}]
        return Request("OffsetFetch", GroupId=self.name, Topics=named and [named], Groups=groups)


@dataclass
class Member:
    """Remembers its id and generation, as a client does."""

    group: Group
    id: str = ""
    instance: str | None = None
    generation: int = -1
    kind: str = "consumer"
    protocol: str | None = "range"

    def join(self) -> Request:
        return self._request("JoinGroup").but(
            SessionTimeoutMs=TIMEOUT_MS,
            RebalanceTimeoutMs=TIMEOUT_MS,
            ProtocolType=self.kind,
            Protocols=protocols("range"),
        )

    def start_joining(self, **changes: object) -> Connection:
        """First gets an id, in the versions that need one."""
        talk = self.group.talk
        needs_id = talk.version("JoinGroup") >= FIRST_JOIN_WITH_ID_REQUIRED
        if needs_id and not self.id and self.instance is None:
            self.id = self.group.call(self.join().but(**changes))["MemberId"]
            talk.name_member(self.id)
        return self.group.send(self.join().but(**changes))

    def joined(self, label: str, joining: Connection) -> None:
        answer = self.group.talk.hear(label, joining)
        self.id, self.generation = answer["MemberId"], answer["GenerationId"]
        self.protocol = answer["ProtocolName"]

    def settle_alone(self, label: str, **changes: object) -> "Member":
        self.joined(label, self.start_joining(**changes))
        self.group.call(self.sync({self.id: b"all"}))
        return self

    def sync(self, assignments: Mapping[str, bytes] | None = None) -> Request:
        given = [{"MemberId": key, "Assignment": it} for key, it in (assignments or {}).items()]
        return self._request("SyncGroup").but(
            GenerationId=self.generation,
            ProtocolType=self.kind,
            ProtocolName=self.protocol,
            Assignments=given,
        )

    def heartbeat(self) -> Request:
        return self._request("Heartbeat").but(GenerationId=self.generation)

    def leave(self) -> Request:
        members = [{"MemberId": self.id, "GroupInstanceId": self.instance}]
        return Request("LeaveGroup", GroupId=self.group.name, MemberId=self.id, Members=members)

    def commit(self, topic: Topic, offset: int) -> Request:
        own = self._request("OffsetCommit").but(GenerationIdOrMemberEpoch=self.generation)
        return self.group.commit(topic, offset).but(**own.body)

    def _request(self, api: str) -> Request:
        group = self.group.name
        return Request(api, GroupId=group, MemberId=self.id, GroupInstanceId=self.instance)
