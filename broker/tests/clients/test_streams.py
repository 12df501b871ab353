"""The Kafka Streams application in examples/exactly-once stays exact while it and its brokers are
killed in the middle of its transactions."""

import json
import os
import random
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from harness.admin import Admin
from harness.clients import Clients
from harness.cluster import Cluster
from harness.confluent import Sender
from harness.dns import DEAD_LETTERS, DUPLICATES, SENT, STORED, Event, send
from harness.isolation import Onlooker
from harness.java import place
from harness.jvm import REPOSITORY, Jvm, install_jars
from harness.node import Node
from harness.records import Record, Stored
from harness.waiting import run

EXAMPLE = REPOSITORY / "examples" / "exactly-once"
PARTITIONS = range(6)
OUTPUTS = ("answers", "domains")
CHANGELOG = "domain-counts-counts-changelog"
# What goes to an output is in the same transaction as a record of this topic, on any node.
WITNESSES = {"answers": "domain-counts-by-domain-repartition", "domains": CHANGELOG}

ROUNDS = int(os.environ.get("WEIRLOG_FAULT_ROUNDS", "2"))
# Each has one partition here, whose leader is the coordinator.
COORDINATORS = {
    "transaction coordinator": "__transaction_state",
    "group coordinator": "__consumer_offsets",
}
APPLICATIONS = ("application", "application and its state")
VICTIMS = ("leader", *COORDINATORS, *APPLICATIONS)
EVENTS_IN_A_TRICKLE = 10
EVENTS_IN_AN_OUTAGE = 100

COMMIT_INTERVAL_MS = 500
SETTINGS = {
    # Every count is written, so one that is skipped or repeated shows.
    "statestore.cache.max.bytes": 0,
    # A transaction's records are at the brokers for long enough to be seen there.
    "commit.interval.ms": COMMIT_INTERVAL_MS,
    "linger.ms": 10,
    # A new process takes over at once, and meets the ids of the old one's open transaction.
    "group.instance.id": "only",
    "transaction.timeout.ms": 20_000,
}


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return {"transaction.state.log.num.partitions": "1", "offsets.topic.num.partitions": "1"}


@pytest.fixture
def application(events: list[Event], cluster: Cluster, tmp_path: Path) -> Iterator[Jvm]:
    """The example, built from its source and its list of jars. It is not yet started."""
    classes = tmp_path / "classes"
    class_path = os.pathsep.join([str(classes), install_jars("streams")])
    run("javac", "-cp", class_path, "-d", classes, *EXAMPLE.glob("src/main/java/*.java"))
    places = {"bootstrap.servers": cluster.bootstrap, "state.dir": tmp_path / "state"}
    args = [f"{name}={value}" for name, value in {**SETTINGS, **places}.items()]
    with closing(Jvm(tmp_path, class_path, "DomainCounts", args)) as application:
        yield application


class Feed:
    """Sends the events a few at a time."""

    def __init__(self, sender: Sender, events: list[Event]) -> None:
        self.sent = 0
        self._sender = sender
        self._events = events

    def send(self, count: int = EVENTS_IN_A_TRICKLE) -> None:
        assert self.sent + count <= SENT, "the input ran out before every kill hit a transaction"
        send(self._sender, self._events[self.sent : self.sent + count])
        self.sent += count

    def lookups(self) -> int:
        """How many the application has been given, once all that was sent is acknowledged."""
        self._sender.flush()
        return len({event.uid for event in self._events[: self.sent] if event.valid})


def leaders(cluster: Cluster, topic: str) -> list[Node]:
    nodes = {node.id: node for node in cluster.nodes}
    return [nodes[each["leader"]] for each in cluster.partitions(topic)]


def domain(lookup: Record) -> str:
    return ".".join(json.loads(lookup.value or b"")["query"].split(".")[-2:])


def check_totals(totals: list[Stored], lookups: list[Record]) -> None:
    """Each domain's totals must count from 1 to the number of its lookups."""
    counts = defaultdict(list)
    for each in totals:
        total = json.loads(each.record.value or b"")
        counts[total["domain"]].append(total["lookups"])
    expected = Counter(map(domain, lookups))
    assert counts == {name: list(range(1, count + 1)) for name, count in expected.items()}


def check_forwarded(
    cluster: Cluster, onlooker: Onlooker, lookups: list[Record], java_class_path: str
) -> None:
    """Each lookup must be once on its server's partition, or once among the dead letters."""
    fields = {lookup: json.loads(lookup.value or b"") for lookup in lookups}
    servers = {
        lookup: each["id.resp_h"].encode()
        for lookup, each in fields.items()
        if "rcode_name" in each
    }
    places = place(java_class_path, sorted(set(servers.values())), len(PARTITIONS))
    unanswered = [lookup.value for lookup in lookups if lookup not in servers]

    tally = cluster.settled_tally("answers")
    answers = Counter((each.partition, each.record) for each in onlooker.read("answers"))
    assert answers == Counter(
        (places[server], replace(lookup, key=domain(lookup).encode()))
        for lookup, server in servers.items()
    )
    letters = [each.record.value for each in onlooker.read("answers.dlq")]
    assert Counter(letters) == Counter(unanswered)
    assert onlooker.aborted("answers.dlq") == []
    # The id window would hide a lookup that was committed twice, but this count would not.
    assert tally["duplicates"] == 0
    print(f"{len(servers)} answers and {len(letters)} dead letters; the broker counts {tally}")


@pytest.mark.slow
@pytest.mark.timeout(600 * ROUNDS)
def test_totals_and_forwarded_records_are_exact_though_brokers_and_the_application_are_killed(
    application: Jvm,
    cluster: Cluster,
    clients: Clients,
    admin: Admin,
    events: list[Event],
    java_class_path: str,
    rng: random.Random,
    tmp_path: Path,
) -> None:
    cluster.weirlog("apply", EXAMPLE / "pipeline.toml")
    application.start()
    # Each kill must hit a transaction that has written to a given topic. The two take turns.
    due = [
        (victim, OUTPUTS[(turn + index) % len(OUTPUTS)])
        for turn in range(ROUNDS)
        for index, victim in enumerate(VICTIMS)
    ]
    rng.shuffle(due)
    with (
        clients.confluent.sender() as sender,
        clients.confluent.reader("domains") as tail,
        closing(Onlooker(cluster.bootstrap)) as onlooker,
    ):
        feed = Feed(sender, events)

        def catch_up(more: int) -> None:
            feed.send(more)
            tail.read_until(feed.lookups())
            application.check_running()

        catch_up(EVENTS_IN_AN_OUTAGE)
        missed = False
        while due:
            victim, topic = due[-1]
            witness = WITNESSES[topic]
            for each in (topic, witness):
                admin.elect_preferred_leaders(each)
                cluster.wait_until_in_sync(each)
            led_by, witness_led_by = leaders(cluster, topic), leaders(cluster, witness)
            coordinator = leaders(cluster, COORDINATORS[victim]) if victim in COORDINATORS else []

            # Some input is kept for kills that miss, whose next tries must cost little of it.
            feed.send(0 if missed else (SENT - feed.sent) // (len(due) + 6))
            opened = onlooker.wait_until_open(topic, PARTITIONS, feed.send)
            before = onlooker.open_since(witness, PARTITIONS)
            # A first try falls anywhere in the transaction, its commit included, and may be late.
            time.sleep(0 if missed else rng.uniform(0, COMMIT_INTERVAL_MS / 1000))

            if victim in APPLICATIONS:
                application.kill()
                if victim == "application and its state":
                    shutil.rmtree(tmp_path / "state")
                    # The store is rebuilt from what compaction leaves.
                    cluster.weirlog("topic", "clean", CHANGELOG)
                application.start()
                catch_up(EVENTS_IN_AN_OUTAGE)
                missed = not onlooker.was_aborted(topic, opened)
            else:
                node = rng.choice(coordinator or [led_by[index] for index in opened])
                node.kill()
                # The kill counts if the others still have the same transaction open.
                alive = [index for index in before if witness_led_by[index] is not node]
                missed = not onlooker.open_since(witness, alive).items() & before.items()
                # The other two must see the transaction through without it.
                catch_up(EVENTS_IN_AN_OUTAGE)
                node.start()
                for each in ("dns", *OUTPUTS, *WITNESSES.values(), *COORDINATORS.values()):
                    cluster.wait_until_in_sync(each)
            outcome = "missed" if missed else "hit"
            print(f"a kill of the {victim} at event {feed.sent} {outcome} {topic} {opened}")
            if not missed:
                due.pop()
        catch_up(SENT - feed.sent)

        tally = cluster.settled_tally("dns")
        fates = [tally[fate] for fate in ("stored", "duplicates", "dead_lettered")]
        assert fates == [STORED, DUPLICATES, DEAD_LETTERS]
        # Which copy of a uid was stored depends on how the client spread them.
        lookups = [each.record for each in onlooker.read("dns")]
        assert len(lookups) == STORED
        print({f"aborted on {topic}": len(onlooker.aborted(topic)) for topic in OUTPUTS})
        check_totals(tail.stored, lookups)
        check_totals(onlooker.read("domains"), lookups)
        check_forwarded(cluster, onlooker, lookups, java_class_path)
