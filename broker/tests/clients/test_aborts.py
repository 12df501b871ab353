"""On three nodes, an abort leaves nothing behind: no record by any path, and no id."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import Producer

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.drivers import TUNABLE, Driver, side_by_side
from harness.lossy import LossyNetwork
from harness.orders import (
    DEDUP,
    ONE_COORDINATOR,
    PARTITIONS,
    PLACE,
    Load,
    Orders,
    create,
    invalid,
    order,
    sent_to,
)
from harness.records import Record
from harness.waiting import PATIENCE_S


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return ONE_COORDINATOR


def printed(cluster: Cluster, *command: str) -> Counter[Record]:
    """The keys and values of the whole records that a command prints."""
    lines = map(json.loads, cluster.weirlog(*command).splitlines())
    return Counter(Record(key=each["key"].encode(), value=each["value"].encode()) for each in lines)


@pytest.mark.slow
def test_batches_that_lose_records_are_retried_aborted_and_sent_again_and_stored_once(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    topics = {name: Orders(cluster, name) for name in TUNABLE}
    create(*topics.values())
    old, first, second, third, fourth = (order(name, 0) for name in ("old", *"1234"))
    moved, refused = order("moved", 1), invalid("refused", 0)
    # They lose their middle, both their ends, everything, and nothing.
    batches = [[first, old, moved, refused, second], [first, third, third], [old, second], [fourth]]
    load = Load(staying=[first, second, third, fourth], moved=[moved], letters=[refused.record])
    before, last = Load(staying=[old]), order("last", 0)

    def check(name: str) -> None:
        topic = topics[name]
        topic.produce([old])
        with (
            closing(LossyNetwork(cluster)) as network,
            replace(drivers[name], bootstrap=network.bootstrap).transactor(name) as producer,
        ):

            def send_each_twice() -> None:
                for batch in batches:
                    with network.losing_an_answer():
                        producer.send(name, sent_to(0, batch))

            with producer.transaction("abort"):
                send_each_twice()
            with producer.transaction("commit"):
                send_each_twice()
            topic.expect(before + load, uncommitted=load)
            # Now the ids are taken.
            producer.write("commit", name, [*load.staying, last])
        topic.expect(before + load + Load(staying=[last]), uncommitted=load)

    side_by_side(check, topics)


def test_an_aborted_record_reaches_no_partition_dead_letter_command_or_redrive(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    topic = Orders(cluster, "t")
    create(topic)
    committed, aborted = Load(), Load()
    for name in ("franz-go", "confluent-kafka"):
        bad, good = topic.load(f"aborted-{name}"), topic.load(f"committed-{name}")
        with drivers[name].transactor(name) as producer:
            producer.write("abort", "t", bad.sent)
            # These take the same paths, so what had got through would have arrived before them.
            producer.write("commit", "t", good.sent)
        committed, aborted = committed + good, aborted + bad
    topic.expect(committed, aborted)
    stored = Counter(each.record for each in committed.stored)
    assert printed(cluster, "consume", "t", "--from-beginning", "--records") == stored

    # An application may write letters itself, in a transaction of its own.
    ours = invalid("committed-by-hand", 0).record
    settings = {"bootstrap.servers": cluster.bootstrap, "transactional.id": "application"}
    with closing(Producer(settings)) as application:
        application.init_transactions(PATIENCE_S)
        for letter, end in [
            (invalid("aborted-by-hand", 0).record, application.abort_transaction),
            (ours, application.commit_transaction),
        ]:
            application.begin_transaction()
            headers = {"weirlog.dlq.topic": "t", "weirlog.dlq.stage": "consumer"}
            application.produce("t.dlq", letter.value, letter.key, headers=list(headers.items()))
            assert application.flush(PATIENCE_S) == 0
            end(PATIENCE_S)
    letters = Counter([*committed.letters, ours])
    with Confluent(cluster.bootstrap).reader("t.dlq") as reader:
        reader.read_until(letters.total())
    assert printed(cluster, "dlq", "show", "t") == letters
    assert cluster.report("dlq", "summary", "t")["waiting"] == letters.total()

    relaxed = replace(topic, stages=DEDUP + PLACE)
    (plan,) = cluster.report("plan", cluster.save("relaxed.toml", relaxed.table))["topics"]
    assert plan["dead_letters_accepted"] == {"count": letters.total(), "of": letters.total()}
    assert plan["proposed"]["stored"] == (stored + letters).total()
    create(relaxed)
    assert cluster.report("dlq", "redrive", "t")["redriven"] == letters.total()
    cluster.settled_tally("t")
    assert Counter(each.record for each in topic.read().elements()) == stored + letters


@pytest.mark.slow
def test_a_fill_takes_the_ids_of_committed_records_only(
    cluster: Cluster, drivers: dict[str, Driver]
) -> None:
    plain = Orders(cluster, "t", stages="")
    create(plain)
    good, bad = ([order(f"{kind}-{at}", at) for at in PARTITIONS] for kind in ("good", "bad"))
    with drivers["franz-go"].transactor("writer") as producer:
        producer.write("abort", "t", bad)
        producer.write("commit", "t", good)
    plain.expect(Load(staying=good), uncommitted=Load(staying=bad))

    topic = replace(plain, stages=DEDUP + PLACE)
    create(topic)
    topic.produce(good + bad)
    topic.expect(Load(staying=good + bad), uncommitted=Load(staying=bad))
