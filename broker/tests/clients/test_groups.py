"""Different clients share a group, under each assignor and as static members."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import pytest

from harness.admin import Admin
from harness.clients import Clients
from harness.cluster import Cluster
from harness.drivers import TUNABLE, Driver, side_by_side
from harness.member import WATCHING_PAUSE_S, Member, as_read
from harness.records import Record
from harness.waiting import eventually

PARTITIONS = range(6)
QUICK = {"auto.commit.interval.ms": "100", "heartbeat.interval.ms": "200"}
# Each client is the first member, and so the leader, of some group. librdkafka has no `sticky`, and
# a mix of the other two under it moves partitions needlessly, on Apache Kafka too.
GROUPS = {
    "range": ("confluent-kafka", "franz-go", "java"),
    "roundrobin": ("franz-go", "java", "confluent-kafka"),
    "sticky": ("java", "java", "java"),
    "cooperative-sticky": ("java", "confluent-kafka", "franz-go"),
}


@pytest.fixture
def node_count() -> int:
    return 3


def even_shares(members: Sequence[Member]) -> list[set[int]]:
    """Waits until the members have divided the partitions evenly, and gives each one's."""

    def is_even() -> bool:
        shares = [member.refresh().partitions for member in members]
        owned = sorted(partition for share in shares for partition in share)
        return owned == list(PARTITIONS) and len({len(share) for share in shares}) == 1

    eventually(f"{len(members)} members to have even shares", is_even, WATCHING_PAUSE_S)
    return [set(member.partitions) for member in members]


def pass_on_more(clients: Clients, admin: Admin, group: str) -> None:
    """Writes to every partition of the group's topic, and waits until that is committed."""
    with clients.confluent.sender() as sender:
        for partition in PARTITIONS:
            sender.send(group, Record(value=b"more"), partition)
        sender.flush()
    ends = {ack.partition: ack.offset + 1 for ack in sender.acks}
    eventually(f"{group} to commit {ends}", lambda: admin.committed(group, group) == ends, 0.1)


def check_read_once(clients: Clients, topic: str, members: Sequence[Member]) -> None:
    reads = [read for member in members for read in member.refresh().reads]
    assert sorted(reads, key=lambda each: each[:2]) == as_read(clients.confluent.read(topic))


def test_each_assignor_divides_the_partitions_as_members_come_and_go(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients, admin: Admin
) -> None:
    def settle(assignor: str, members: Sequence[Member]) -> list[set[int]]:
        shares = even_shares(members)
        pass_on_more(clients, admin, assignor)
        described = admin.group(assignor)
        assert described.partition_assignor == assignor
        given = [each.assignment.topic_partitions for each in described.members]
        in_order = sorted(map(sorted, shares))
        assert sorted(sorted(at.partition for at in share) for share in given) == in_order

        count, size = len(members), len(shares[0])
        if assignor == "range":
            assert in_order == [list(PARTITIONS[n * size :][:size]) for n in range(count)]
        if assignor == "roundrobin":
            assert in_order == [list(PARTITIONS[n::count]) for n in range(count)]
        return shares

    def check(assignor: str) -> None:
        cluster.create(assignor, len(PARTITIONS))
        settings = QUICK | {"partition.assignment.strategy": assignor}
        members: list[Member] = []
        with ExitStack() as stack:
            history = []
            for name in GROUPS[assignor]:
                members.append(
                    stack.enter_context(drivers[name].member(assignor, assignor, settings))
                )
                history.append(settle(assignor, members))
            leader, *others = members
            revoked = sorted(leader.revoked)
            leader.leave()
            left = settle(assignor, others)
            check_read_once(clients, assignor, members)

        _, of_two, of_three = history
        if "sticky" in assignor:
            assert all(now < before for before, now in zip(of_two, of_three, strict=False))
            assert all(now > before for before, now in zip(of_three[1:], left, strict=True))
        if assignor == "cooperative-sticky":
            assert revoked == sorted(set(PARTITIONS) - of_three[0]), "only what moves is given up"

    side_by_side(check, GROUPS)


@pytest.mark.slow
def test_a_static_member_restarts_without_a_rebalance(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients, admin: Admin
) -> None:
    cluster.create("t", len(PARTITIONS))
    # Under an eager assignor, no rebalance ends before every member has given up its partitions.
    settings = QUICK | {"partition.assignment.strategy": "range"}
    with ExitStack() as stack:
        started: list[Member] = []

        def start(name: str) -> Member:
            member = drivers[name].member("t", "t", settings | {"group.instance.id": name})
            started.append(stack.enter_context(member))
            return started[-1]

        members = [start(name) for name in TUNABLE]
        shares = even_shares(members)
        pass_on_more(clients, admin, "t")

        # One of them leads the group.
        for end in (Member.leave, Member.kill):
            for at, name in enumerate(TUNABLE):
                others = [member for member in members if member.name != name]
                before = [len(member.refresh().revoked) for member in others]
                end(members[at])
                members[at] = start(name)
                assert even_shares(members) == shares
                pass_on_more(clients, admin, "t")
                after = [len(member.refresh().revoked) for member in others]
                assert after == before, f"the group rebalanced when {name} came back"

        described = [each.group_instance_id for each in admin.group("t").members]
        assert Counter(described) == Counter(TUNABLE)
        check_read_once(clients, "t", started)
