"""Committing, fetching and deleting a group's offsets."""

from dataclasses import replace

from ..comparison import conversation
from ..group import Group, Member, protocols, subscription
from ..requests import UNKNOWN, Request, Topic, delete_topics
from ..talk import Talk


def delete_offsets(group: Group, topic: Topic, *partitions: int) -> Request:
    topics = [{"Name": topic.name, "Partitions": [{"PartitionIndex": it} for it in partitions]}]
    return Request("OffsetDelete", GroupId=group.name, Topics=topics)


@conversation("OffsetCommit", "OffsetFetch")
def without_members(talk: Talk) -> None:
    group, topic = Group(talk), talk.topic(replicas=[[1], [2], [3]])
    group.ask("of an unknown group", group.offsets(topic, 0))
    group.ask("a member of an unknown group", Member(group, "who", generation=1).commit(topic, 1))
    commits = {
        "a commit": group.commit(topic, 5, CommittedMetadata="é", CommittedLeaderEpoch=3),
        "null metadata": group.commit(topic, 6, 1, CommittedMetadata=None),
        "going back": group.commit(topic, 2),
        "a negative offset": group.commit(topic, -5),
        "the longest metadata": group.commit(topic, 7, CommittedMetadata="m" * 4096),
        "too much metadata": group.commit(topic, 8, CommittedMetadata="m" * 4097),
        "a retention time": group.commit(topic, 9).but(RetentionTimeMs=3_600_000),
    }
    for label, commit in commits.items():
        group.ask(label, commit)
        group.ask(f"after {label}", group.offsets(topic, 0, 1, 2))
    group.ask("to an unknown topic", group.commit(UNKNOWN, 1))
    group.ask("to an unknown partition", group.commit(topic, 1, 3))
    group.ask("to nothing", group.commit(topic, 1).but(Topics=[]))
    group.ask("of an unknown topic", group.offsets(UNKNOWN, 0))
    group.ask("of unknown partitions", group.offsets(topic, 3, -1))
    group.ask("of no partitions", group.offsets(topic))
    group.ask("stable offsets", group.offsets(topic, 0).but(RequireStable=True))
    if talk.version("OffsetFetch") >= 2:
        group.ask("of every topic", group.offsets(None))
    talk.ask("a commit at another node", group.commit(topic, 1), group.other_node)
    talk.ask("a fetch at another node", group.offsets(topic, 0), group.other_node)
    group.ask("the group that this made", group.describe())
    nameless = Group(talk, name="")
    nameless.ask("a commit with no group id", nameless.commit(topic, 4))
    nameless.ask("a fetch with no group id", nameless.offsets(topic, 0))


@conversation("OffsetCommit")
def with_members(talk: Talk) -> None:
    group, topic = Group(talk), talk.topic()
    member = Member(group)
    member.joined("joining", member.start_joining())
    group.ask("before the assignment", member.commit(topic, 1))
    group.call(member.sync())
    group.ask("by a member", member.commit(topic, 2))
    group.ask("from outside", group.commit(topic, 3))
    group.ask("by a stranger", replace(member, id="stranger").commit(topic, 4))
    group.ask("in another generation", replace(member, generation=2).commit(topic, 5))
    group.ask("in no generation", replace(member, generation=-1).commit(topic, 6))
    group.ask("only the member's counted", group.offsets(topic, 0))
    other = Member(group)
    joining = other.start_joining()
    group.wait_for_state("PreparingRebalance")
    group.ask("while others join", member.commit(topic, 7))
    group.call(member.leave())
    other.joined("the other joins", joining)
    group.call(other.leave())
    group.ask("offsets outlast members", group.offsets(topic, 0))
    group.ask("after leaving", other.commit(topic, 8))
    group.ask("from outside, once empty", group.commit(topic, 9))


@conversation("OffsetFetch 8+")
def several_groups(talk: Talk) -> None:
    topic, groups = talk.topic(), [Group(talk, f"-{number}") for number in range(4)]
    # Of four groups, two share one of the three nodes. Which two differs between the clusters.
    one, two = next((a, b) for a in groups for b in groups if a is not b and a.node == b.node)
    one.call(one.commit(topic, 1))
    two.call(two.commit(topic, 2))
    both = [*one.offsets(None).body["Groups"], *two.offsets(topic, 0).body["Groups"]]
    answers = one.call(Request("OffsetFetch", Groups=both))["Groups"]
    by_name = {answer.pop("GroupId"): answer for answer in answers}
    talk.note("two groups", "OffsetFetch", {"One": by_name[one.name], "Two": by_name[two.name]})


@conversation("OffsetDelete")
def deleting_offsets(talk: Talk) -> None:
    group, read, unread = Group(talk), talk.topic("-read"), talk.topic("-unread", [[1], [1]])
    group.ask("of an unknown group", delete_offsets(group, read, 0))
    for topic in (read, unread):
        group.call(group.commit(topic, 1))
    subscribed = protocols("range", metadata=subscription(read.name))
    member = Member(group).settle_alone("joining", Protocols=subscribed)
    group.ask("of a topic that is being read", delete_offsets(group, read, 0))
    group.ask("of another topic", delete_offsets(group, unread, 0, 1, 2))
    group.ask("of an unknown topic", delete_offsets(group, UNKNOWN, 0))
    talk.ask("at another node", delete_offsets(group, read, 0), group.other_node)
    group.ask("with no group id", delete_offsets(group, read, 0).but(GroupId=""))
    group.ask("what is left", group.offsets(None))
    group.call(member.leave())
    group.ask("once nobody reads it", delete_offsets(group, read, 0))
    group.ask("nothing is left", group.offsets(None))

    workers = Group(talk, "-workers")
    Member(workers, kind="connect").settle_alone("a worker joins")
    workers.ask("of a group that is not of consumers", delete_offsets(workers, read, 0))


@conversation()
def offsets_go_with_their_topic(talk: Talk) -> None:
    group, gone, kept = Group(talk), talk.topic("-gone"), talk.topic("-kept")
    for topic in (gone, kept):
        group.call(group.commit(topic, 1))
    talk.call(delete_topics(gone.name))
    everything = group.offsets(None)
    talk.ask("deleted", everything, group.node, lambda it: len(it["Groups"][0]["Topics"]) == 1)
    group.ask("made again", group.offsets(talk.topic("-gone"), 0))
