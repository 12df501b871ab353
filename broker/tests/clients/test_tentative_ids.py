"""On three nodes, a copy of a record that is in an open transaction waits for the outcome."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from confluent_kafka import KafkaError

from harness.cluster import ASKING_PAUSE_S, Cluster
from harness.confluent import Confluent
from harness.drivers import TUNABLE, Driver, side_by_side
from harness.orders import ONE_COORDINATOR, Load, Orders, create, order, sent_to
from harness.transactor import OUTCOMES, Placed, RefusedError, Transactor
from harness.waiting import eventually

# It must outlast a first write, however busy the machine is.
TIMEOUT_S = 8


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return ONE_COORDINATOR | {"weirlog.pushback.ms": "200"}


def copy(original: Placed, sender: str) -> Placed:
    """It has the same id and place, and its key tells which was stored."""
    return Placed(original.partition, replace(original.record, key=sender.encode()))


def test_a_copy_waits_and_is_dropped_at_a_commit_or_stored_at_an_abort(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    topic, confluent = Orders(cluster, "t"), Confluent(cluster.bootstrap)
    create(topic)
    committed, aborted = Load(), Load()
    with drivers["franz-go"].transactor("holder") as holder:
        for outcome in OUTCOMES:
            originals = [order(f"{outcome}-{at}", at) for at in (0, 1)]
            direct, moved = (copy(each, "copy") for each in originals)
            with (
                confluent.sender() as patient,
                confluent.sender() as roundabout,
                confluent.sender({"enable.idempotence": False, "retries": 0}) as impatient,
            ):
                with holder.transaction(outcome):
                    holder.send("t", originals)
                    patient.send("t", direct.record, direct.partition)
                    roundabout.send("t", moved.record, partition=2)
                    eventually(
                        "the moved copy to be on its way",
                        lambda: cluster.partitions("t")[2]["status"]["undelivered_parcels"],
                        ASKING_PAUSE_S,
                    )
                    impatient.send("t", direct.record, direct.partition)
                    assert impatient.refusal().code() == KafkaError.NOT_ENOUGH_REPLICAS
                    assert patient.poll().acks == roundabout.poll().acks == []
                patient.flush()
                roundabout.flush()
            if outcome == "commit":
                committed += Load(staying=originals)
            else:
                committed += Load(staying=[direct], moved=[moved])
                aborted += Load(staying=originals)
            topic.expect(committed, aborted)


def test_a_record_that_is_moved_at_a_commit_is_dropped_if_a_copy_got_there_first(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    topic = Orders(cluster, "t")
    create(topic)
    original, behind = order("original", 1), order("behind", 1)
    with drivers["franz-go"].transactor("holder") as holder, holder.transaction("commit"):
        holder.send("t", sent_to(0, [original, behind]))
        topic.produce([copy(original, "copy")])
    topic.expect(Load(staying=[copy(original, "copy")], moved=[behind]))


@pytest.mark.slow
def test_transactions_that_wait_for_each_others_ids_time_out_and_a_resend_is_stored_once(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    topics = {name: Orders(cluster, name) for name in TUNABLE}
    create(*topics.values())
    originals = [order("one", 0), order("other", 1)]

    def commits(producer: Transactor, wanted: Placed) -> bool:
        try:
            producer.send(producer.name, [wanted])
            producer.end("commit")
        except RefusedError as error:
            print(error)
            return False
        return True

    def check(name: str) -> None:
        topic = topics[name]
        with (
            drivers[name].transactor(f"{name}-one", timeout_s=TIMEOUT_S) as one,
            drivers[name].transactor(f"{name}-other", timeout_s=TIMEOUT_S) as other,
            ThreadPoolExecutor() as pool,
        ):
            # A timeout runs from the first write.
            one.begin()
            other.begin()
            one.send(name, originals[:1])
            other.send(name, originals[1:])
            outcomes = list(pool.map(commits, (one, other), reversed(originals)))
            assert not all(outcomes), "each holds an id that the other needs"

            # Both are still running, so only a timeout can have freed their ids.
            resends = [copy(each, "resend") for each in originals]
            topic.produce(resends * 2)
            expected = Counter(originals if any(outcomes) else resends)
            eventually("the records", lambda: topic.read().total() >= 2, ASKING_PAUSE_S)
            assert topic.read() == expected

    side_by_side(check, topics)
