"""A group keeps its offsets and skips no record while its members and its coordinator fail."""

import json
import os
import random
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle

import pytest

from harness.admin import Admin
from harness.clients import Clients
from harness.cluster import Cluster
from harness.drivers import TUNABLE, Driver
from harness.load import checked_load
from harness.member import WATCHING_PAUSE_S, Member, as_read
from harness.node import Node
from harness.waiting import eventually

ROUNDS = int(os.environ.get("WEIRLOG_FAULT_ROUNDS", "2"))
PARTITIONS = range(6)
SETTINGS = {
    "enable.auto.commit": "false",
    "heartbeat.interval.ms": "200",
    "partition.assignment.strategy": "range",
    "session.timeout.ms": "6000",
}


@pytest.fixture
def node_count() -> int:
    return 3


def coordinator(cluster: Cluster) -> Node:
    described = json.loads(cluster.weirlog("group", "describe", "g", "--json"))
    (node,) = (node for node in cluster.nodes if node.id == described["coordinator"])
    return node


class Audit:
    """Compares the coordinator's offsets with every commit that was acknowledged."""

    def __init__(self, admin: Admin) -> None:
        self.members: list[Member] = []
        self.offsets = dict.fromkeys(PARTITIONS, 0)
        self._admin = admin

    def wait_until(self, what: str, holds: Callable[[], object]) -> None:
        eventually(what, lambda: self.check() and holds(), WATCHING_PAUSE_S)

    def check(self) -> "Audit":
        """The members are heard first, so the coordinator must know all that they were told."""
        promised = dict(self.offsets)
        for member in self.members:
            for partition, offset in member.refresh().commits:
                promised[partition] = max(promised[partition], offset)
            member.commits.clear()
        self.offsets = dict.fromkeys(PARTITIONS, 0) | self._admin.committed("g", "t")
        lost = {at: offset for at, offset in promised.items() if self.offsets[at] < offset}
        assert not lost, f"{lost} were committed, and the coordinator now has {self.offsets}"
        return self

    def wait_for_commits(self, members: list[Member]) -> None:
        """Waits until these members share the partitions, and have moved every offset on."""

        def is_shared() -> bool:
            owned = sorted(partition for member in members for partition in member.partitions)
            return owned == list(PARTITIONS) and all(member.partitions for member in members)

        self.wait_until(f"{len(members)} members to share the partitions", is_shared)
        before = self.offsets
        self.wait_until(
            "a commit on each partition", lambda: all(self.offsets[p] > before[p] for p in before)
        )


@pytest.mark.slow
def test_no_commit_is_lost_and_no_record_skipped_while_members_and_coordinators_are_killed(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients, admin: Admin, rng: random.Random
) -> None:
    cluster.create("t", len(PARTITIONS))
    cluster.wait_until_in_sync("t")
    audit = Audit(admin)
    members: list[Member] = []
    names = cycle(rng.sample(TUNABLE, len(TUNABLE)))

    with ExitStack() as stack:

        def join() -> None:
            members.append(stack.enter_context(drivers[next(names)].member("t", "g", SETTINGS)))
            audit.members.append(members[-1])

        def leave() -> None:
            members.pop(rng.randrange(len(members))).leave()

        # Its partitions have no owner until its session ends, so no later commit hides a lost one.
        def crash() -> None:
            members.pop(rng.randrange(len(members))).kill()

        with checked_load(clients.confluent, "t", PARTITIONS):
            for change in [
                each for _ in range(ROUNDS) for each in rng.sample([join, leave, crash], 3)
            ]:
                while len(members) < len(TUNABLE):
                    join()
                audit.wait_for_commits(members)
                node = coordinator(cluster)

                steps = rng.sample([change, node.kill], 2)
                print(f"node {node.id} coordinates; {[step.__name__ for step in steps]}")
                for step in steps:
                    step()
                audit.wait_for_commits(members)
                assert coordinator(cluster) is not node

                node.start()
                cluster.wait_until_in_sync("t")
                cluster.wait_until_in_sync("__consumer_offsets")

        ends = admin.ends("t")
        audit.wait_until("the lag to reach zero", lambda: audit.offsets == ends)
        while members:
            leave()

    stored = as_read(clients.confluent.read("t"))
    assert {read for member in audit.members for read in member.reads} == set(stored)

    # With no member left to commit again, the offsets can only come from the log.
    first, *others = cluster.nodes
    first.kill(*others)
    cluster.start()
    assert admin.committed("g", "t") == ends
