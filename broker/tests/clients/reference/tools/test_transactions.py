"""kafka-transactions, and the two readers of the transaction log."""

import json
import re
import shutil
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.records import Record
from harness.waiting import PATIENCE_S, eventually

from .runner import Tools, json_values

pytestmark = pytest.mark.slow

STATE_TOPIC = "__transaction_state"
FORMATTER = "org.apache.kafka.tools.consumer.TransactionLogMessageFormatter"
TIMEOUT_MS = 900_000


def open_transaction(cluster: Cluster, name: str) -> Producer:
    """Makes a topic of that name: a plain record, and then one in a transaction of that id."""
    cluster.create(name)
    Confluent(cluster.bootstrap).produce(name, 0, [Record(value=b"before")])
    settings = {"transactional.id": name, "transaction.timeout.ms": TIMEOUT_MS, "log_level": 0}
    producer = Producer({"bootstrap.servers": cluster.bootstrap, **settings})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce(name, b"inside")
    assert producer.flush(PATIENCE_S) == 0
    return producer


def transactions(tools: Tools, command: str) -> list[dict[str, str]]:
    """Reads the rows of its table, whose cells may be empty."""
    output = tools.run(f"transactions {command}")
    headings, *rows = ([cell.strip() for cell in line.split("\t")] for line in output.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def wait_until_readable(client: Confluent, topic: str, *values: bytes) -> None:
    def committed() -> tuple[bytes | None, ...]:
        return tuple(each.record.value for each in client.read(topic))

    eventually(f"{values} to be all that is committed", lambda: committed() == values, 0.1)


def test_a_transaction_is_listed_and_described(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    producer = open_transaction(cluster, "shown")
    (listed,) = transactions(tools, "list --transactional-id-pattern sh.wn")
    assert (listed["TransactionalId"], listed["TransactionState"]) == ("shown", "Ongoing")
    (described,) = transactions(tools, "describe --transactional-id shown")
    assert described["ProducerId"] == listed["ProducerId"]
    assert described["CoordinatorId"] == listed["Coordinator"]
    assert described["TransactionTimeoutMs"] == str(TIMEOUT_MS)
    assert described["TopicPartitions"] == "shown-0"
    producers = transactions(tools, "describe-producers --topic shown --partition 0")
    starts = {it["ProducerId"]: it["CurrentTransactionStartOffset"] for it in producers}
    assert starts.pop(listed["ProducerId"]) == "1"
    assert list(starts.values()) == ["None"]
    producer.commit_transaction(PATIENCE_S)
    wait_until_readable(client, "shown", b"before", b"inside")
    (described,) = transactions(tools, "describe --transactional-id shown")
    assert (described["TransactionState"], described["TopicPartitions"]) == ("CompleteCommit", "")


def test_an_abort_frees_the_readers_of_a_partition(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    open_transaction(cluster, "stuck")
    client.produce("stuck", 0, [Record(value=b"after")])
    wait_until_readable(client, "stuck", b"before")
    tools.run("transactions abort --topic stuck --partition 0 --start-offset 1")
    wait_until_readable(client, "stuck", b"before", b"after")


def test_terminating_a_transaction_fences_its_producer(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    producer = open_transaction(cluster, "ended")
    client.produce("ended", 0, [Record(value=b"after")])
    tools.run("transactions forceTerminateTransaction --transactionalId ended")
    wait_until_readable(client, "ended", b"before", b"after")
    with pytest.raises(KafkaException) as refusal:
        producer.commit_transaction(PATIENCE_S)
    assert refusal.value.args[0].code() == KafkaError._FENCED


def test_the_formatter_and_the_dumper_read_the_transaction_log(
    tools: Tools, cluster: Cluster, client: Confluent, tmp_path: Path
) -> None:
    states = ["Empty", "Ongoing", "PrepareCommit", "CompleteCommit"]
    open_transaction(cluster, "logged").commit_transaction(PATIENCE_S)

    def homes() -> list[int]:
        stored = client.read(STATE_TOPIC)
        return [each.partition for each in stored if b"logged" in (each.record.key or b"")]

    eventually("a record of each state", lambda: len(homes()) == len(states), 0.1)
    (home,) = set(homes())
    count = sum(each.partition == home for each in client.read(STATE_TOPIC))
    output = tools.run(
        f"console-consumer --topic {STATE_TOPIC} --partition {home} --offset earliest"
        f" --max-messages {count} --formatter {FORMATTER}"
    )
    values = [
        entry["value"]["data"]
        for entry in json_values(output)
        if entry["key"]["data"] == {"transactionalId": "logged"}
    ]
    assert [value["transactionStatus"] for value in values] == states
    assert {value["transactionTimeoutMs"] for value in values} == {TIMEOUT_MS}
    assert values[1]["transactionPartitions"] == [{"topic": "logged", "partitionIds": [0]}]

    leader = next(node for node in cluster.nodes if home in cluster.led_by(node, STATE_TOPIC))
    (segment,) = (leader.data / "logs" / f"{STATE_TOPIC}-{home}").glob("*.log")
    copy = shutil.copy(segment, tmp_path)
    dump = tools.run(f"dump-log --transaction-log-decoder --files {copy}")
    dumped = re.findall(r'key: .*"logged".* payload: (.*)', dump)
    assert [json.loads(each)["data"] for each in dumped] == values
