"""Transactions keep their outcome through `kill -9` of their nodes, on a topic with a pipeline."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

import pytest

from harness.admin import Admin
from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.drivers import TUNABLE, Driver, side_by_side
from harness.node import Node
from harness.orders import DEDUP, ONE_COORDINATOR, PLACE, Load, Orders, create
from harness.transactor import OUTCOMES, Outcome
from harness.waiting import eventually

STATE_TOPIC = "__transaction_state"

pytestmark = pytest.mark.slow


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return ONE_COORDINATOR


def coordinator(cluster: Cluster) -> list[Node]:
    return [node for node in cluster.nodes if cluster.led_by(node, STATE_TOPIC)]


def leader(cluster: Cluster) -> list[Node]:
    """One that is not the coordinator."""
    return [node for node in cluster.others(*coordinator(cluster)) if cluster.led_by(node, "t")][:1]


def every_node(cluster: Cluster) -> list[Node]:
    return cluster.nodes


@pytest.mark.parametrize("moment", ["before the outcome", "just after the outcome"])
@pytest.mark.parametrize("choose", [leader, coordinator, every_node])
def test_a_commit_delivers_once_and_an_abort_never_when_nodes_are_killed(
    cluster: Cluster,
    drivers: dict[str, Driver],
    admin: Admin,
    choose: Callable[[Cluster], list[Node]],
    moment: str,
) -> None:
    topic = Orders(cluster, "t")
    create(topic)
    cases = {f"{name}-{outcome}": (name, outcome) for name in TUNABLE for outcome in OUTCOMES}
    loads: dict[Outcome, Load] = {outcome: Load() for outcome in OUTCOMES}

    def kill(victims: list[Node]) -> None:
        victims[0].kill(*victims[1:])
        if victims == cluster.nodes:
            cluster.start()

    with ExitStack() as exits:
        producers = {
            case: exits.enter_context(drivers[name].transactor(case))
            for case, (name, _) in cases.items()
        }

        def send(label: str) -> None:
            each = {case: topic.load(f"{case}-{label}") for case in cases}
            side_by_side(lambda case: producers[case].send("t", each[case].sent), cases)
            for case, (_, outcome) in cases.items():
                loads[outcome] += each[case]

        side_by_side(lambda case: producers[case].begin(), cases)
        send("before")
        cluster.wait_until_in_sync("t")
        cluster.wait_until_in_sync(STATE_TOPIC)
        victims = choose(cluster)
        if moment == "before the outcome":
            kill(victims)
            send("after")
            topic.expect(Load(), uncommitted=loads["commit"] + loads["abort"])
        side_by_side(lambda case: producers[case].end(cases[case][1]), cases)
        if moment == "just after the outcome":
            kill(victims)
    committed, aborted = loads["commit"], loads["abort"]
    topic.expect(committed, aborted)

    # A node that comes back must not deliver what it was holding when it died.
    if victims != cluster.nodes:
        victims[0].start()
    cluster.wait_until_in_sync("t")
    admin.elect_preferred_leaders("t")
    eventually("it to lead", lambda: cluster.led_by(victims[0], "t"), ASKING_PAUSE_S)
    cluster.settled_tally("t")
    topic.expect(committed, aborted)
    for command in (["consume", "t", "--from-beginning"], ["dlq", "show", "t"]):
        output = cluster.weirlog(*command)
        assert b"-abort-" not in output
        assert len(output.splitlines()) == len(
            committed.letters if "dlq" in command else committed.stored
        )

    # The aborted ids are free, and the committed ones are not.
    topic.produce(committed.stored + aborted.stored)
    everything = committed + Load(staying=aborted.stored)
    topic.expect(everything, aborted)

    create(Orders(cluster, "t", DEDUP + PLACE))
    assert cluster.report("dlq", "redrive", "t")["redriven"] == len(committed.letters)
    cluster.settled_tally("t")
    records = Counter(each.record for each in topic.read().elements())
    assert records == Counter([*(each.record for each in everything.stored), *committed.letters])
