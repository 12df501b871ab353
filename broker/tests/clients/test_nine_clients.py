"""Nine clients with their default settings produce to three nodes, and consume in groups."""

from collections import Counter
from collections.abc import Iterable

import pytest

from harness.admin import Admin
from harness.cleaning import QUICK_CLEANER, QUICK_COMPACTION
from harness.clients import Clients
from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.drivers import Driver, side_by_side
from harness.java import place
from harness.member import Member, Read, as_read
from harness.records import Record
from harness.waiting import eventually

PARTITIONS = 3
PIPELINE = f"""
[topics.NAME]
partitions = {PARTITIONS}
dead_letter = {{ plugin = "builtin:json-required", config = {{ pointers = ["/id"] }} }}
dedup = {{ plugin = "builtin:guid", config = {{ pointer = "/id" }} }}
partitioner = {{ plugin = "builtin:json-field", config = {{ pointer = "/to" }} }}
"""
DESTINATIONS = [b"to-%d" % n for n in range(7)]


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return QUICK_CLEANER


def destination(number: int) -> bytes:
    return DESTINATIONS[number % len(DESTINATIONS)]


def orders(numbers: Iterable[int]) -> list[Record]:
    """Their keys have nothing to do with where the pipeline puts them."""
    return [
        Record(key=b"k%d" % n, value=b'{"id":%d,"to":"%s"}' % (n, destination(n))) for n in numbers
    ]


def invalid(numbers: Iterable[int]) -> list[Record]:
    return [Record(key=b"k%d" % n, value=b"not-JSON-%d" % n) for n in numbers]


def catch_up(member: Member, admin: Admin, group: str, topic: str, count: int) -> None:
    """Waits for that many records, and then for the client's own commits to end its lag."""
    member.wait_until(f"to read {count} records", lambda: len(member.reads) >= count)
    eventually(
        f"the lag of {group} to reach zero",
        lambda: member.refresh() and set(admin.lag(group, topic).values()) == {0},
        pause_s=0.25,
    )


def resume(driver: Driver, admin: Admin, topic: str, more: list[Record]) -> list[Read]:
    """A new member of the topic's group must get these records, and none from before."""
    with driver.member(topic, group=topic) as member:
        driver.produce(topic, more)
        catch_up(member, admin, topic, topic, len(more))
        member.leave()
    assert Counter(each.record for each in member.reads) == Counter(more)
    return member.reads


def test_each_client_reads_a_plain_topic_to_its_end_and_resumes_there(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients, admin: Admin
) -> None:
    batches = [orders(range(first, first + 50)) for first in (0, 50, 100)]

    def check(name: str) -> None:
        cluster.create(name, PARTITIONS)
        with drivers[name].member(name, group=name) as member:
            drivers[name].produce(name, *batches)
            catch_up(member, admin, name, name, 150)
            member.leave()
        assert Counter(each.record for each in member.reads) == Counter(orders(range(150)))

        reads = member.reads + resume(drivers[name], admin, name, orders(range(150, 180)))
        in_order = sorted(reads, key=lambda each: each.partition)
        assert in_order == as_read(clients.confluent.read(name))

    side_by_side(check, drivers)


def test_each_client_reads_to_the_end_of_a_topic_that_drops_moves_and_dead_letters(
    cluster: Cluster,
    drivers: dict[str, Driver],
    clients: Clients,
    admin: Admin,
    java_class_path: str,
) -> None:
    placed = place(java_class_path, DESTINATIONS, PARTITIONS)
    assert len(set(placed.values())) == PARTITIONS
    mixed = zip(orders(range(30, 60)), invalid(range(30)), orders(range(30)), strict=True)
    batches = [
        invalid(range(30)),
        orders(range(30)),
        orders(range(30)),
        [record for three in mixed for record in three],
    ]
    # Enough keys that every client's partitioner sends some to every partition.
    tail = [orders(range(60)), invalid(range(30))]
    cluster.apply("".join(PIPELINE.replace("NAME", name) for name in drivers))

    def wait_for_fates(topic: str, received: int) -> dict[str, int]:
        """By default some clients do not wait for a record to be moved, or even to arrive."""
        eventually(
            f"{topic} to receive {received} records",
            lambda: cluster.settled_tally(topic)["received"] >= received,
            ASKING_PAUSE_S,
        )
        return cluster.settled_tally(topic)

    def check(name: str) -> None:
        with drivers[name].member(name, group=name) as member:
            drivers[name].produce(name, *batches)
            wait_for_fates(name, 180)
            drivers[name].produce(name, *tail)
            tally = wait_for_fates(name, 270)
            catch_up(member, admin, name, name, 60)
            member.leave()
        fates = [tally[fate] for fate in ("received", "stored", "duplicates", "dead_lettered")]
        assert fates == [270, 60, 120, 90]
        assert tally["moved"] > 0
        for status in (each["status"] for each in cluster.partitions(name)):
            assert status["end_offset"] < status["reserved_end"], "the log should end in a hole"
        assert Counter(each.record for each in member.reads) == Counter(orders(range(60)))

        # The group's offsets point into those holes.
        reads = member.reads + resume(drivers[name], admin, name, orders(range(60, 90)))
        in_order = sorted(reads, key=lambda each: each.partition)
        assert in_order == as_read(clients.confluent.read(name))
        homes = {record: placed[destination(n)] for n, record in enumerate(orders(range(90)))}
        assert {each.record: each.partition for each in reads} == homes
        letters = Counter(each.record.value for each in clients.confluent.read(f"{name}.dlq"))
        assert letters == {record.value: 3 for record in invalid(range(30))}

    side_by_side(check, drivers)


@pytest.mark.slow
def test_each_client_reads_a_compacted_topic_to_its_end(
    drivers: dict[str, Driver], clients: Clients, admin: Admin
) -> None:
    def batch(keys: str) -> list[Record]:
        """A capital letter is that key's tombstone."""
        return [
            Record(key=key.lower().encode(), value=None if key.isupper() else key.encode() * 200)
            for key in keys
        ]

    # Batches lose their first, their last, their middle and all of their records.
    overwritten = ["ab", "ac", "de", "ef", "fgh", "ijk", "bj", "j", "ha"]
    kept = {3: "c", 4: "d", 6: "e", 8: "f", 9: "g", 11: "i", 13: "k", 14: "b", 16: "j"}
    kept |= {17: "h", 18: "a"}
    # For each partition: its codec, its batches, and the keys that are left at their offsets.
    cases: list[tuple[str, list[str], dict[int, str]]] = [
        ("none", overwritten, kept),
        ("gzip", overwritten, kept),
        # A log's last record stays, even if it is a tombstone.
        ("none", ["abc", "dC", "D"], {0: "a", 1: "b", 5: "D"}),
        ("gzip", ["ab", "AB"], {3: "B"}),
    ]
    admin.create("t", len(cases), QUICK_COMPACTION)
    expected = []
    for partition, (codec, batches, left) in enumerate(cases):
        with clients.confluent.sender({"compression.type": codec, "linger.ms": 1000}) as sender:
            for keys in batches:
                for record in batch(keys):
                    sender.send("t", record, partition)
                sender.flush()
        expected += [Read(partition, offset, *batch(key)) for offset, key in left.items()]
    eventually("compaction", lambda: as_read(clients.confluent.read("t")) == expected, 0.25)

    def check(name: str) -> None:
        with drivers[name].member("t", group=name) as member:
            catch_up(member, admin, name, "t", len(expected))
            member.leave()
        assert member.by_partition() == expected

    side_by_side(check, drivers)


@pytest.mark.slow
def test_each_client_reads_to_the_end_of_a_log_whose_last_records_were_erased(
    cluster: Cluster, drivers: dict[str, Driver], clients: Clients, admin: Admin
) -> None:
    def batch(letters: str) -> list[Record]:
        return [Record(key=b"k", value=b'{"c":"%s"}' % letter.encode()) for letter in letters]

    erase = 'plugin = "builtin:erase", config = { pointer = "/c", values = ["x"] }'
    table = f'partitions = 3\nconfig."cleanup.policy" = "delete"\ncompaction = {{ {erase} }}\n'
    cluster.apply("".join(f"[topics.{name}]\n{table}" for name in drivers))
    # The partitions lose the end of their last batch, their last batches, and everything.
    batches = [["ab", "xcx"], ["xa", "xx", "x"], ["xx"]]
    kept = [(0, 0, "a"), (0, 1, "b"), (0, 3, "c"), (1, 1, "a")]
    expected = [Read(partition, offset, *batch(letter)) for partition, offset, letter in kept]
    with clients.confluent.sender({"compression.type": "gzip", "linger.ms": 1000}) as sender:
        for name in drivers:
            for partition, some in enumerate(batches):
                for letters in some:
                    for record in batch(letters):
                        sender.send(name, record, partition)
                    sender.flush()

    def check(name: str) -> None:
        assert cluster.report("topic", "clean", name)["complete"]
        assert admin.ends(name) == {0: 4, 1: 2, 2: 0}
        with drivers[name].member(name, group=name) as member:
            catch_up(member, admin, name, name, len(expected))
            assert member.by_partition() == expected
            for partition in range(3):
                clients.confluent.produce(name, partition, batch("z"))
            catch_up(member, admin, name, name, len(expected) + 3)
            member.leave()
        assert member.by_partition() == as_read(clients.confluent.read(name))

    side_by_side(check, drivers)
