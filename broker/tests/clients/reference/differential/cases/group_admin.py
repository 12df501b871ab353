"""Finding, listing and deleting groups, and the topic that holds them."""

from ..batches import plain
from ..comparison import conversation
from ..group import Group, Member
from ..requests import (
    TIMEOUT_MS,
    Request,
    Topic,
    alter_config,
    describe_configs,
    find_coordinator,
    metadata,
    produce,
)
from ..talk import Talk
from .log_offsets import delete_records

OFFSETS_TOPIC = "__consumer_offsets"


@conversation("FindCoordinator")
def finding(talk: Talk) -> None:
    group = Group(talk)
    talk.ask("a group", find_coordinator(group.name), node=2)
    talk.ask("several groups", find_coordinator("", group.name, "é", group.name))
    talk.ask("no groups", find_coordinator(group.name).but(CoordinatorKeys=[]))
    talk.ask("an unknown kind", find_coordinator(group.name).but(KeyType=9))
    talk.ask("a share group's bad key", find_coordinator(group.name).but(KeyType=2))


@conversation("ListGroups")
def listing(talk: Talk) -> None:
    topic, offsets_only = talk.topic(), Group(talk, "-offsets")
    offsets_only.call(offsets_only.commit(topic, 1))
    Member(Group(talk, "-stable")).settle_alone("one settles")
    joining = Member(Group(talk, "-joining"))
    joining.joined("one joins", joining.start_joining(ProtocolType="connect"))
    joining.group.wait_for_state("CompletingRebalance")
    filters: dict[str, dict[str, list[str]]] = {
        "all": {},
        "by state": {"StatesFilter": ["Stable", "Empty"]},
        "by state in another case": {"StatesFilter": ["COMPLETINGREBALANCE"]},
        "by an unknown state": {"StatesFilter": ["Sleepy"]},
        "by type": {"TypesFilter": ["Classic"]},
        "by another type": {"TypesFilter": ["consumer"]},
        "by an unknown type": {"TypesFilter": ["odd"]},
    }
    for label, fields in filters.items():
        answers = [talk.call(Request("ListGroups", **fields), node) for node in (1, 2, 3)]
        groups = [group for answer in answers for group in answer["Groups"]]
        own = [group for group in groups if group["GroupId"].startswith(talk.name)]
        errors = [answer["ErrorCode"] for answer in answers]
        talk.note(label, "ListGroups", {"ErrorCodes": errors, "Groups": own})


@conversation("DeleteGroups")
def deleting(talk: Talk) -> None:
    group, topic = Group(talk), talk.topic()
    group.ask("an unknown group", group.delete())
    member = Member(group).settle_alone("joining")
    group.call(member.commit(topic, 1))
    group.ask("with a member", group.delete())
    group.call(member.leave())
    talk.ask("at another node", group.delete(), group.other_node)
    group.ask("named twice", group.delete().but(GroupsNames=[group.name] * 2))
    group.ask("again", group.delete())
    group.ask("no groups", group.delete().but(GroupsNames=[]))
    group.ask("it is gone", group.describe())
    group.ask("with its offsets", group.offsets(topic, 0))
    Member(group).settle_alone("generations start again")


@conversation()
def the_offsets_topic(talk: Talk) -> None:
    Group(talk)
    talk.brokers.settle()
    (found,) = talk.call(metadata(OFFSETS_TOPIC))["Topics"]
    replica_counts = [len(each["ReplicaNodes"]) for each in found["Partitions"]]
    shape = {"IsInternal": found["IsInternal"], "ReplicaCounts": replica_counts}
    talk.note("its shape", "Metadata", shape)
    keys = ["cleanup.policy", "compression.type", "segment.bytes"]
    talk.ask("its settings", describe_configs(OFFSETS_TOPIC, keys))
    topic, first = Topic(OFFSETS_TOPIC, found["TopicId"]), found["Partitions"][0]
    index, leader = first["PartitionIndex"], first["LeaderId"]
    talk.ask("a write to it", produce(topic, plain(), index), leader)
    emptying = alter_config(OFFSETS_TOPIC, "cleanup.policy", "delete")
    talk.ask("giving it retention", emptying.but(ValidateOnly=True))
    growing = [{"Name": OFFSETS_TOPIC, "Count": 99, "Assignments": None}]
    grow = Request("CreatePartitions", Topics=growing, TimeoutMs=TIMEOUT_MS)
    talk.ask("growing it", grow.but(ValidateOnly=True))
    talk.ask("deleting its records", delete_records(topic, 0, index), leader)
