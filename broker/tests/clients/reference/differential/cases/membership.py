"""Joining, syncing, heartbeats and leaving, on the classic protocol."""

from dataclasses import replace

from ..comparison import conversation
from ..group import Group, Member, protocols, subscription
from ..requests import Request
from ..talk import Talk

MEMBERSHIP = ("JoinGroup", "SyncGroup", "Heartbeat", "LeaveGroup", "DescribeGroups")


def add_second(first: Member, second: Member, **changes: object) -> None:
    """Leaves the group waiting for its leader's assignment."""
    joining = second.start_joining(**changes)
    first.group.wait_for_state("PreparingRebalance")
    first.joined("the leader joins again", first.start_joining(**changes))
    second.joined("the second joins", joining)


@conversation(*MEMBERSHIP)
def one_member(talk: Talk) -> None:
    group = Group(talk)
    member = Member(group)
    group.ask("before it exists", group.describe())
    if talk.version("JoinGroup") >= 4:
        member.id = group.ask("an id is required", member.join())["MemberId"]
    member.joined("joining", member.start_joining())
    group.wait_for_state("CompletingRebalance")
    group.ask("before the assignment", group.describe())
    group.ask("a heartbeat before the assignment", member.heartbeat())
    group.ask("the same join again", member.join())
    group.ask("assigning", member.sync({member.id: b"all", "stranger": b"none"}))
    group.ask("syncing again", member.sync({member.id: b"other"}))
    group.ask("a heartbeat", member.heartbeat())
    group.ask("stable", group.describe().but(IncludeAuthorizedOperations=True))
    member.joined("the leader's join rebalances", member.start_joining())
    group.ask("assigning nothing", member.sync())
    group.ask("leaving", member.leave())
    group.ask("empty", group.describe())
    group.ask("leaving again", member.leave())
    group.ask("a heartbeat after leaving", member.heartbeat())
    group.ask("joining with the old id", member.join())
    Member(group).settle_alone("generations go on")


@conversation(*MEMBERSHIP)
def two_members(talk: Talk) -> None:
    group = Group(talk)
    first, second = Member(group).settle_alone("the first joins"), Member(group)
    joining = second.start_joining(Protocols=protocols("sticky", "range"))
    group.wait_for_state("PreparingRebalance")
    group.ask("rebalancing", group.describe())
    group.ask("a heartbeat tells of it", first.heartbeat())
    group.ask("a sync tells of it", first.sync())
    first.joined("the leader sees both", first.start_joining())
    second.joined("the follower sees none", joining)
    syncing = group.send(second.sync())
    group.ask("assigning", first.sync({first.id: b"one", second.id: b"two"}))
    talk.hear("the follower's share", syncing)
    group.ask("stable", group.describe())
    same = second.join().but(Protocols=protocols("sticky", "range"))
    group.ask("a follower's unchanged join", same)
    group.ask("which rebalances nothing", first.heartbeat())

    joining = second.start_joining(Protocols=protocols("range", metadata=subscription("new")))
    group.wait_for_state("PreparingRebalance")
    group.ask("the leader leaves", first.leave())
    second.joined("the follower takes over", joining)


@conversation("JoinGroup")
def choosing_a_protocol(talk: Talk) -> None:
    group = Group(talk)
    first = Member(group).settle_alone("its favourite", Protocols=protocols("a", "b", "c"))
    joining = Member(group).start_joining(Protocols=protocols("d", "b"))
    group.wait_for_state("PreparingRebalance")
    first.joined("the one in common", first.start_joining(Protocols=protocols("a", "b", "c")))
    talk.hear("for both", joining)
    group.ask("one that only some have", Member(group).join().but(Protocols=protocols("a")))


@conversation(*MEMBERSHIP)
def refusals(talk: Talk) -> None:
    group = Group(talk)
    fresh, stranger = Member(group), Member(group, "stranger", generation=1)

    def try_all(situation: str, member: Member, node: int) -> None:
        for request in (member.join(), member.sync(), member.heartbeat(), member.leave()):
            talk.ask(f"{request.api} {situation}", request, node)

    try_all("in an unknown group", stranger, group.node)
    group.ask("no protocols", fresh.join().but(Protocols=[]))
    group.ask("no protocol type", fresh.join().but(ProtocolType=""))
    group.ask("too short a session", fresh.join().but(SessionTimeoutMs=1))
    group.ask("too long a session", fresh.join().but(SessionTimeoutMs=2**31 - 1))
    member = Member(group).settle_alone("a member joins")
    try_all("by a stranger", stranger, group.node)
    try_all("at another node", member, group.other_node)
    nameless = Group(talk, name="")
    try_all("with no group id", Member(nameless), nameless.node)
    group.ask("another protocol type", fresh.join().but(ProtocolType="connect"))
    group.ask("no protocol in common", fresh.join().but(Protocols=protocols("other")))
    for generation in (0, 2):
        group.ask(f"a sync in {generation}", replace(member, generation=generation).sync())
        group.ask(f"a beat in {generation}", replace(member, generation=generation).heartbeat())
    group.ask("a sync of another type", member.sync().but(ProtocolType="connect"))
    group.ask("a sync in another protocol", member.sync().but(ProtocolName="other"))
    talk.ask("describing at another node", group.describe(), group.other_node)
    nameless.ask("describing no group id", nameless.describe())
    group.ask("none of it disturbed the group", member.heartbeat())


@conversation("JoinGroup 5+", "SyncGroup 3+", "Heartbeat 3+", "LeaveGroup 3+", "DescribeGroups 4+")
def static_members(talk: Talk) -> None:
    group, topic = Group(talk), talk.topic()
    first = Member(group, instance="one").settle_alone("no id is required")
    second = Member(group, instance="two")
    add_second(first, second)
    group.ask("assigning", first.sync({first.id: b"one", second.id: b"two"}))
    group.call(second.sync())

    for old in (second, first):
        new = Member(group, instance=old.instance)
        new.joined(f"{old.instance} restarts", new.start_joining())
        group.ask(f"{old.instance} keeps its share", new.sync())
        for request in (old.join(), old.sync(), old.heartbeat(), old.leave(), old.commit(topic, 1)):
            group.ask(f"{request.api} by the old {old.instance}", request)
    group.ask("no rebalance came of it", group.describe())
    group.ask("an unknown instance", replace(new, instance="three").heartbeat())
    group.ask("another member's instance", replace(new, instance="two").heartbeat())
    leaving = [{"GroupInstanceId": name} for name in ("two", "three")]
    group.ask("removed by instance", Request("LeaveGroup", GroupId=group.name, Members=leaving))
    group.ask("which rebalances", new.heartbeat())
    group.ask("nobody leaves", Request("LeaveGroup", GroupId=group.name))


@conversation()
def a_session_ends(talk: Talk) -> None:
    group = Group(talk)
    member = Member(group, instance="silent")
    member.joined("joining", member.start_joining(SessionTimeoutMs=500))
    group.wait_for_state("Empty")
    group.ask("it was removed", member.heartbeat())
    Member(group).settle_alone("the next generation")


@conversation()
def a_rebalance_does_not_wait_for_ever(talk: Talk) -> None:
    group = Group(talk)
    slow = Member(group).settle_alone("the slow one joins", RebalanceTimeoutMs=3000)
    prompt = Member(group)
    prompt.joined("the prompt one goes on alone", prompt.start_joining(RebalanceTimeoutMs=3000))
    group.ask("the slow one was removed", slow.heartbeat())
    group.wait_for_state("Empty")
    group.ask("so is a leader that never assigns", prompt.heartbeat())


@conversation("JoinGroup")
def a_full_group(talk: Talk) -> None:
    group = Group(talk)
    first = Member(group).settle_alone("the first joins")
    for _ in range(2):
        Member(group).start_joining()
    group.wait(lambda described: len(described["Members"]) == 3)
    # During a rebalance only those that have joined it count, so it must end first.
    first.joined("it is full", first.start_joining())
    group.ask("one too many", Member(group).join())
    group.ask("those within stay", first.heartbeat())
