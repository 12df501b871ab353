"""Nine clients read logs that transactions have written, on three nodes."""

from collections import Counter
from contextlib import ExitStack

import pytest

from harness.admin import Admin
from harness.cluster import Cluster
from harness.confluent import READ_COMMITTED, READ_UNCOMMITTED, Confluent
from harness.drivers import Driver, side_by_side
from harness.member import Member, Read, as_read
from harness.orders import (
    ONE_COORDINATOR,
    PARTITIONS,
    PIPELINE,
    Load,
    Orders,
    create,
    invalid,
    order,
    sent_to,
)
from harness.transactor import Outcome, Transactor
from harness.waiting import eventually

# franz-go follows KIP-890's protocol, and confluent-kafka the one before it.
WRITERS = ("franz-go", "confluent-kafka")
# A marker's key is a version and a type.
MARKER_KEYS = (b"\0\0\0\0", b"\0\0\0\1")
# What follows is how they behave with Apache Kafka 4.4.
# It hands markers to the application, and aborted records too at either level.
KNOWS_NO_TRANSACTIONS = "kafka-go"
# These commit the offset after the last record that they handed over, whatever follows it.
STOP_SHORT_OF_MARKERS = ("franz-go", "kafkajs", "sarama")


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return ONE_COORDINATOR | {"group.initial.rebalance.delay.ms": "0"}


def wait_for_no_lag(member: Member, admin: Admin, topic: str) -> None:
    """Its group has its name."""
    eventually(
        f"the lag of {member.name} to reach zero",
        lambda: member.refresh() and set(admin.lag(member.name, topic).values()) == {0},
        pause_s=0.25,
    )


@pytest.mark.slow
def test_each_client_reads_to_the_end_past_transactions_that_left_nothing_on_a_partition(
    cluster: Cluster, drivers: dict[str, Driver], admin: Admin
) -> None:
    topic = Orders(cluster, "t")
    create(topic)
    # The first partition ends in a commit and the second in an abort. The third stays empty.
    *sources, sink = PARTITIONS
    originals = [order(f"original-{at}", at) for at in (0, 1, sink)]
    between = [order(f"between-{at}", at) for at in (0, 1)]
    afterwards = [order(f"afterwards-{at}", at) for at in PARTITIONS]

    def leave_nothing(producer: Transactor, outcome: Outcome, at: int, label: str) -> Load:
        moved, refused = order(f"{label}-{outcome}-{at}", sink), invalid(f"{label}-{at}", at)
        copies = [each for each in originals if each.partition in (at, sink)]
        producer.write(outcome, "t", sent_to(at, [moved, *copies, refused]))
        return Load(moved=[moved], letters=[refused.record]) if outcome == "commit" else Load()

    topic.produce(originals)
    committed = Load(staying=originals + between)
    for name, then in zip(WRITERS, (between, []), strict=True):
        with drivers[name].transactor(name) as producer:
            for at in sources:
                committed += leave_nothing(producer, "commit" if at else "abort", at, name)
                committed += leave_nothing(producer, "abort" if at else "commit", at, name)
        topic.produce(then)
    topic.expect(committed)
    assert not any(node.markers("t") for node in cluster.nodes)
    stored = as_read(Confluent(cluster.bootstrap).read("t"))
    assert admin.ends("t") == {2: 0} | {each.partition: each.offset + 1 for each in stored}
    for status in (each["status"] for each in cluster.partitions("t")[:sink]):
        assert status["end_offset"] < status["reserved_end"], "the log should end in a hole"

    with ExitStack() as exits:
        members = {name: exits.enter_context(drivers[name].member("t", name)) for name in drivers}

        def check(name: str) -> None:
            member = members[name]
            member.wait_until("to read it all", lambda: len(member.reads) >= len(stored))
            wait_for_no_lag(member, admin, "t")
            assert member.by_partition() == stored

        side_by_side(check, members)
        topic.produce(afterwards)
        everything = as_read(Confluent(cluster.bootstrap).read("t"))
        assert len(everything) == len(stored) + len(afterwards)

        def check_again(name: str) -> None:
            member = members[name]
            member.wait_until("to read on", lambda: len(member.reads) >= len(everything))
            assert member.by_partition() == everything

        side_by_side(check_again, members)


@pytest.mark.slow
@pytest.mark.parametrize("isolation", [READ_COMMITTED, READ_UNCOMMITTED])
@pytest.mark.parametrize("stages", ["", PIPELINE], ids=["plain", "pipeline"])
def test_each_client_reads_past_markers_aborted_records_and_holes(
    cluster: Cluster, drivers: dict[str, Driver], admin: Admin, stages: str, isolation: str
) -> None:
    topic = Orders(cluster, "t", stages)
    create(topic)
    committed, aborted = Load(), Load()
    with (
        drivers[WRITERS[0]].transactor("one") as one,
        drivers[WRITERS[1]].transactor("other") as other,
    ):
        # Each transaction's batches lie on both sides of the other's.
        for turn, (commits, aborts) in enumerate([(one, other), (other, one)]):
            with commits.transaction("commit"), aborts.transaction("abort"):
                for part in "ab":
                    good, bad = topic.load(f"good-{turn}{part}"), topic.load(f"bad-{turn}{part}")
                    commits.send("t", good.sent)
                    aborts.send("t", bad.sent)
                    committed, aborted = committed + good, aborted + bad
        topic.expect(committed, aborted)
        # Nothing is moved in behind these, so each log ends in a marker.
        kept, lost = ([order(f"{kind}-{at}", at) for at in PARTITIONS] for kind in ("kept", "lost"))
        one.write("abort", "t", lost[:2])
        one.write("commit", "t", kept)
        one.write("abort", "t", lost[2:])
        committed, aborted = committed + Load(staying=kept), aborted + Load(staying=lost)
    topic.expect(committed, aborted)
    last = [order(f"last-{at}", at) for at in PARTITIONS]

    def check_members(members: dict[str, Member], ends_in_markers: bool) -> None:
        views = {
            level: as_read(Confluent(cluster.bootstrap, level).read("t"))
            for level in (isolation, READ_UNCOMMITTED)
        }

        def check(name: str) -> None:
            member, is_unaware = members[name], name == KNOWS_NO_TRANSACTIONS
            expected = views[READ_UNCOMMITTED if is_unaware else isolation]

            def reads() -> list[Read]:
                hidden = MARKER_KEYS if is_unaware else ()
                return [each for each in member.by_partition() if each.record.key not in hidden]

            member.wait_until("to read it all", lambda: len(reads()) >= len(expected))
            if ends_in_markers and name in STOP_SHORT_OF_MARKERS:
                following = Counter({each.partition: each.offset + 1 for each in expected})
                member.wait_until(
                    "to commit", lambda: Counter(admin.committed(name, "t")) >= following
                )
            else:
                wait_for_no_lag(member, admin, "t")
            assert reads() == expected

        side_by_side(check, members)

    with ExitStack() as exits:
        members = {
            name: exits.enter_context(driver.member("t", name, {"isolation.level": isolation}))
            for name, driver in drivers.items()
        }
        check_members(members, ends_in_markers=True)
        topic.produce(last)
        topic.expect(committed + Load(staying=last), aborted)
        check_members(members, ends_in_markers=False)
