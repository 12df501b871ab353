"""On three nodes, an aborted record stays aborted once compaction has removed its marker."""

from collections import Counter

import pytest

from harness.admin import Admin
from harness.cleaning import QUICK_CLEANER, QUICK_COMPACTION
from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.confluent import READ_UNCOMMITTED
from harness.drivers import Driver
from harness.node import Node
from harness.orders import HOMES, ONE_COORDINATOR, PLACE, Orders, create
from harness.records import Record
from harness.transactor import Placed
from harness.waiting import eventually

STAGES = {
    "by key": "",
    "by key, with a pipeline": PLACE,
    "by a stage": 'compaction = { plugin = "builtin:keep-last", config.count = 1 }',
}


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return QUICK_CLEANER | ONE_COORDINATOR


def everywhere(key: str, text: str) -> list[Placed]:
    """One record for each partition, where a pipeline leaves it."""
    values = (f'{{"to":"{home}","text":"{text}"}}' for home in HOMES)
    return [
        Placed(at, Record(key=key.encode(), value=value.encode()))
        for at, value in enumerate(values)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("compaction", STAGES)
@pytest.mark.parametrize("client", ["franz-go", "confluent-kafka"])
def test_a_record_stays_aborted_when_a_replica_that_missed_its_marker_leads(
    cluster: Cluster, drivers: dict[str, Driver], admin: Admin, client: str, compaction: str
) -> None:
    config = ", ".join(f'"{name}" = "{value}"' for name, value in QUICK_COMPACTION.items())
    topic = Orders(cluster, "t", f"config = {{ {config} }}\n{STAGES[compaction]}")
    create(topic)
    cluster.wait_until_in_sync("t")
    away = cluster.others(cluster.controller())[0]
    overwritten, straddling = (
        everywhere("overwritten", "public"),
        everywhere("straddling", "public"),
    )
    later, last = everywhere("later", "public"), everywhere("last", "public")
    kept = Counter(overwritten + straddling + later + last)

    with (
        drivers[client].transactor("aborts") as aborts,
        drivers[client].transactor("commits") as commits,
    ):
        aborts.write("commit", "t", overwritten)
        with commits.transaction("commit"), aborts.transaction("abort"):
            aborts.send("t", everywhere("overwritten", "secret") + everywhere("new", "secret"))
            commits.send("t", straddling)
            cluster.wait_until_in_sync("t")
            away.stop()
            cluster.wait_until_replaced(away, "t")
        # Without the abort's marker, this producer's next one would commit the secrets.
        aborts.write("commit", "t", later)
        # Without the commit's marker, this one would abort the records before it.
        commits.write("abort", "t", everywhere("straddling", "secret"))
        # A log's last batch is never cleaned, and these come after the abort's markers.
        commits.write("commit", "t", last)
    eventually("the last commit", lambda: topic.read() >= Counter(last), ASKING_PAUSE_S)

    def is_clean(node: Node) -> bool:
        return not node.holds("t", b"secret") and not node.markers("t")["abort"]

    eventually(
        "the others to clean the aborted records and their markers",
        lambda: all(map(is_clean, cluster.others(away))),
        ASKING_PAUSE_S,
    )
    assert topic.read() == topic.read(READ_UNCOMMITTED) == kept
    assert away.holds("t", b"secret")
    assert not away.markers("t")["abort"]

    away.start()
    cluster.wait_until_in_sync("t")
    admin.elect_preferred_leaders("t")
    eventually(f"node {away.id} to lead", lambda: cluster.led_by(away, "t"), ASKING_PAUSE_S)
    assert topic.read() == topic.read(READ_UNCOMMITTED) == kept
    assert not away.holds("t", b"secret")
