"""Three processes with default settings lose nothing, and recover with no help."""

from pathlib import Path

import pytest
from confluent_kafka import KafkaError

from harness.clients import Clients
from harness.cluster import Cluster
from harness.confluent import Settings
from harness.load import checked_load
from harness.records import Record, numbered
from harness.tail import java_tail, kcat_tail, tailing

PARTITIONS = range(3)
# Without retries, the application is shown the broker's own answer.
ONE_TRY: Settings = {
    "enable.idempotence": False,
    "acks": "all",
    "retries": 0,
    "request.timeout.ms": 1000,
}
# Kafka's protocol marks all of these as retriable.
NOT_WRITTEN = {KafkaError.NOT_ENOUGH_REPLICAS}
IN_DOUBT = {KafkaError.REQUEST_TIMED_OUT, KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND}


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture(autouse=True)
def topic(cluster: Cluster) -> None:
    """Each node leads one partition of it."""
    cluster.create("t", len(PARTITIONS))
    cluster.wait_until_in_sync("t")


@pytest.mark.parametrize("left", ["controller", "another"])
def test_with_two_nodes_down_writes_fail_as_retriable_and_resume_when_one_is_back(
    cluster: Cluster, clients: Clients, left: str
) -> None:
    cluster.create("once", len(PARTITIONS))
    cluster.wait_until_in_sync("once")
    controller = cluster.controller()
    survivor = controller if left == "controller" else cluster.others(controller)[0]
    first, second = cluster.others(survivor)
    (partition,) = cluster.led_by(survivor, "once")
    before, during, after = numbered(range(3))

    with (
        checked_load(clients.confluent, "t", PARTITIONS) as load,
        clients.confluent.sender(ONE_TRY) as sender,
    ):
        sender.send("once", before, partition)
        sender.flush()
        first.kill(second)
        sent_before = set(load.sent_at_s.copy())
        sender.send("once", during, partition)
        refusal = sender.refusal()
        assert refusal.code() in NOT_WRITTEN | IN_DOUBT, refusal
        assert len(load.sent_at_s) > len(sent_before)
        assert {ack.value for ack in load.acks} <= sent_before

        first.start()
        load.wait_for_writes()
        clients.confluent.produce("once", partition, [after])
        second.start()

    cluster.check_replicas("t", len(load.acks))
    stored = [each.record for each in clients.confluent.read("once")]
    may_have_landed = refusal.code() in IN_DOUBT
    assert stored == [before, after] or (may_have_landed and stored == [before, during, after])


def test_after_a_kill_of_all_three_at_once_every_acknowledged_record_is_back(
    cluster: Cluster, clients: Clients
) -> None:
    first, *others = cluster.nodes
    with checked_load(clients.confluent, "t", PARTITIONS) as load:
        # The second kill finds the nodes as the first recovery left them.
        for _ in range(2):
            first.kill(*others)
            cluster.start()
            load.wait_for_writes()
    cluster.check_replicas("t", len(load.acks))


def test_a_rolling_restart_under_load_fails_no_write(cluster: Cluster, clients: Clients) -> None:
    with checked_load(clients.confluent, "t", PARTITIONS) as load:
        cluster.restart_in_turn("t")
    cluster.check_replicas("t", len(load.acks))


def test_tailing_consumers_carry_on_through_failovers(
    cluster: Cluster, clients: Clients, java_class_path: str, tmp_path: Path
) -> None:
    step = 300
    total = step * (len(cluster.nodes) + 1)
    with (
        tailing(java_tail(java_class_path, cluster.bootstrap, "t", total), tmp_path) as java,
        tailing(kcat_tail(cluster.bootstrap, "t", total), tmp_path) as kcat,
        clients.confluent.sender() as sender,
    ):

        def pass_on_more() -> None:
            for number in range(len(sender.acks), len(sender.acks) + step):
                sender.send("t", Record(value=b"%d" % number), number % len(PARTITIONS))
            sender.flush()
            acked = sorted((ack.partition, ack.offset, ack.value) for ack in sender.acks)
            assert java.read_until(len(acked)) == acked
            assert kcat.read_until(len(acked)) == acked

        pass_on_more()
        # Each node dies once, so every partition loses its leader, and the quorum does too.
        for node in cluster.nodes:
            node.kill()
            pass_on_more()
            node.start()
            cluster.wait_until_in_sync("t")
