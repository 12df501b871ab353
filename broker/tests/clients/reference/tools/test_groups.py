"""kafka-consumer-groups, the console producer and consumer, and the two perf tests."""

import csv
import json
from contextlib import closing

from confluent_kafka import Consumer

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.records import Record, numbered
from harness.waiting import eventually

from .runner import Tools, json_values, table

FORMATTERS = "org.apache.kafka.tools.consumer"


def progress(tools: Tools, group: str) -> dict[str, tuple[str, ...]]:
    """Each partition's committed offset, end and lag."""
    output = tools.run(f"consumer-groups --describe --group {group}")
    columns = ("CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")
    rows = table(output[output.index("GROUP") :])
    return {row["PARTITION"]: tuple(row[column] for column in columns) for row in rows}


def test_the_console_tools_carry_keys_and_headers(tools: Tools, client: Confluent) -> None:
    parsing = "--reader-property parse.key=true --reader-property parse.headers=true"
    tools.run("topics --create --topic typed")
    tools.run(f"console-producer --topic typed {parsing}", "h:1\ta\tone\nh:2\tb\ttwo\n")
    assert [each.record for each in client.read("typed")] == [
        Record(key=b"a", value=b"one", headers=(("h", b"1"),)),
        Record(key=b"b", value=b"two", headers=(("h", b"2"),)),
    ]
    printing = " ".join(f"--formatter-property print.{it}=true" for it in ("key", "headers"))
    read = tools.run(f"console-consumer --topic typed --from-beginning --max-messages 2 {printing}")
    assert read == "h:1\ta\tone\nh:2\tb\ttwo\n"


def test_a_group_resumes_is_reset_and_is_deleted(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    cluster.create("jobs")
    client.produce("jobs", 0, numbered(range(10)))

    def consume(count: int) -> list[int]:
        consumer = "console-consumer --topic jobs --group workers --from-beginning"
        lines = tools.run(f"{consumer} --max-messages {count}").splitlines()
        return [json.loads(line)["n"] for line in lines]

    assert consume(4) == [0, 1, 2, 3]
    assert progress(tools, "workers") == {"0": ("4", "10", "6")}
    assert consume(2) == [4, 5]
    assert "workers" in tools.run("consumer-groups --list").split()

    group = "consumer-groups --group workers"
    (reset,) = table(tools.run(f"{group} --topic jobs --reset-offsets --shift-by -5 --execute"))
    assert reset["NEW-OFFSET"] == "1"
    assert consume(1) == [1]

    assert "was successful" in tools.run(f"{group} --delete")
    assert "workers" not in tools.run("consumer-groups --list").split()
    assert consume(1) == [0]
    assert "Successful" in tools.run(f"{group} --delete-offsets --topic jobs")
    assert consume(1) == [0]


def test_a_live_group_is_described_and_cannot_be_deleted(tools: Tools, cluster: Cluster) -> None:
    cluster.create("watched", partitions=3)
    settings = {"bootstrap.servers": cluster.bootstrap, "group.id": "live", "client.id": "watcher"}
    with closing(Consumer(dict(settings))) as consumer:
        consumer.subscribe(["watched"])
        eventually("an assignment", lambda: consumer.poll(0.05) or consumer.assignment())
        (member,) = table(tools.run("consumer-groups --describe --group live --members"))
        assert (member["CLIENT-ID"], member["HOST"]) == ("watcher", "/127.0.0.1")
        assert member["#PARTITIONS"] == "3"
        state = tools.run("consumer-groups --describe --group live --state")
        assert state.split()[-3:] == ["range", "Stable", "1"]
        listed = table(tools.run("consumer-groups --list --state stable"))
        assert listed == [{"GROUP": "live", "STATE": "Stable"}]
        assert "GroupNotEmptyException" in tools.refusal("consumer-groups --delete --group live")


def test_the_formatters_read_the_offsets_topic(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    cluster.create("noted")
    client.produce("noted", 0, numbered(range(3)))
    tools.run("console-consumer --topic noted --group audited --from-beginning --max-messages 3")
    stored = client.read("__consumer_offsets")
    (home,) = {each.partition for each in stored if b"audited" in (each.record.key or b"")}
    count = sum(each.partition == home for each in stored)
    reader = (
        f"console-consumer --topic __consumer_offsets --partition {home} --offset earliest"
        f" --max-messages {count}"
    )

    def formatted(formatter: str) -> list[tuple[dict[str, object], dict[str, object]]]:
        entries = json_values(tools.run(f"{reader} --formatter {FORMATTERS}.{formatter}"))
        own = [entry for entry in entries if entry["key"]["data"]["group"] == "audited"]
        return [(entry["key"]["data"], entry["value"]["data"]) for entry in own]

    key, value = formatted("OffsetsMessageFormatter")[-1]
    assert (key["topic"], key["partition"], value["offset"]) == ("noted", 0, 3)
    *_, (_, stable), (_, empty) = formatted("GroupMetadataMessageFormatter")
    assert (stable["protocolType"], stable["protocol"]) == ("consumer", "range")
    assert (empty["generation"], empty["members"]) == (2, [])


def test_the_perf_tests_move_every_record(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    cluster.create("perf", partitions=3)
    sent = tools.run(
        "producer-perf-test --topic perf --num-records 5000 --record-size 100 --throughput -1"
    )
    assert sent.splitlines()[-1].startswith("5000 records sent")
    assert [len(each.record.value or b"") for each in client.read("perf")] == [100] * 5000

    read = tools.run(
        "consumer-perf-test --topic perf --group perf --num-records 5000 --timeout 60000"
    )
    (summary,) = csv.DictReader(read.splitlines(), skipinitialspace=True)
    assert summary["data.consumed.in.nMsg"] == "5000"
    assert {lag for _, _, lag in progress(tools, "perf").values()} == {"0"}
