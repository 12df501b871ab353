"""The transactions of Java, confluent-kafka and franz-go on three nodes."""

from collections.abc import Sequence
from dataclasses import replace

import pytest

from harness.admin import Admin
from harness.cluster import Cluster
from harness.drivers import TUNABLE, Driver, side_by_side
from harness.member import Read
from harness.orders import PARTITIONS, PIPELINE, Load, Orders, create, order
from harness.transactor import FencedError, Placed, Transactor

PLAIN = pytest.param("", id="plain")
WITH_PIPELINE = pytest.param(PIPELINE, id="pipeline")


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return {"group.initial.rebalance.delay.ms": "0"}


@pytest.fixture(params=[PLAIN, WITH_PIPELINE])
def topics(request: pytest.FixtureRequest, cluster: Cluster) -> dict[str, Orders]:
    """One for each client."""
    topics = {name: Orders(cluster, name, request.param) for name in TUNABLE}
    create(*topics.values())
    return topics


def test_a_commit_shows_on_every_partition_and_an_abort_on_none(
    drivers: dict[str, Driver], topics: dict[str, Orders]
) -> None:
    def check(name: str) -> None:
        topic = topics[name]
        first, aborted, last = map(topic.load, ("first", "aborted", "last"))
        behind = Load(staying=[order(f"behind-{at}", at) for at in PARTITIONS])
        with drivers[name].transactor(name) as producer:
            with producer.transaction("commit"):
                producer.send(name, first.sent)
                topic.expect(Load(), uncommitted=first)
            topic.expect(first)

            with producer.transaction("abort"):
                producer.send(name, aborted.sent)
                # Records of no transaction wait behind one that is open.
                topic.produce(behind.staying)
                topic.expect(first, uncommitted=aborted + behind)
            producer.write("commit", name, last.sent)
        topic.expect(first + behind + last, uncommitted=aborted)

    side_by_side(check, topics)


def test_offsets_that_are_sent_in_a_transaction_share_its_outcome(
    cluster: Cluster, drivers: dict[str, Driver], topics: dict[str, Orders], admin: Admin
) -> None:
    def reverse(records: Sequence[Placed | Read]) -> list[Placed]:
        return [
            Placed(each.partition, replace(each.record, value=(each.record.value or b"")[::-1]))
            for each in records
        ]

    def pass_on(member: Transactor, count: int) -> None:
        member.send(member.name, reverse(member.take(count)))

    sources = {name: Orders(cluster, f"{name}-source", stages="") for name in topics}
    create(*sources.values())

    def check(name: str) -> None:
        topic, source = topics[name], sources[name]
        first, second = map(topic.load, ("first", "second"))
        source.produce(reverse(first.sent))
        first_ends = admin.ends(source.name)
        with drivers[name].transactor(name, source.name, name) as member:
            with member.transaction("abort"):
                pass_on(member, len(first.sent))
            assert admin.committed(name, source.name) == {}
            with member.transaction("commit"):
                pass_on(member, len(first.sent))
            assert admin.committed(name, source.name) == first_ends

            source.produce(reverse(second.sent))
            with member.transaction("abort"):
                pass_on(member, len(second.sent))
            assert admin.committed(name, source.name) == first_ends
            with member.transaction("commit"):
                pass_on(member, len(second.sent))
            assert admin.committed(name, source.name) == admin.ends(source.name)
        topic.expect(first + second, uncommitted=first + second)

    side_by_side(check, topics)


def test_a_new_instance_aborts_the_older_ones_transaction_and_fences_it(
    drivers: dict[str, Driver], topics: dict[str, Orders]
) -> None:
    def check(name: str) -> None:
        topic = topics[name]
        first, second, late, last = map(topic.load, ("first", "second", "late", "last"))
        with (
            drivers[name].transactor(name) as oldest,
            drivers[name].transactor(name) as older,
            drivers[name].transactor(name) as newest,
        ):
            oldest.begin()
            oldest.send(name, first.sent)
            older.begin()
            older.send(name, second.sent)
            with pytest.raises(FencedError):
                oldest.end("commit")

            with newest.transaction("commit"):
                newest.send(name, last.sent)
                with pytest.raises(FencedError):
                    older.send(name, late.sent)
        topic.expect(last, uncommitted=first + second)

    side_by_side(check, topics)
