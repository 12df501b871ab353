"""kafka-topics, kafka-configs, kafka-get-offsets, kafka-delete-records and kafka-log-dirs."""

import json
import re

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.records import numbered
from harness.waiting import eventually

from .runner import Tools


def test_topics_creates_grows_describes_and_deletes(tools: Tools, cluster: Cluster) -> None:
    create = "topics --create --topic life --replica-assignment 1:2:3,2:3:1"
    assert "Created topic life." in tools.run(f"{create} --config retention.ms=1234567")
    assert "TopicExistsException" in tools.refusal(create)
    tools.run("topics --alter --topic life --partitions 3")
    cluster.wait_until_in_sync("life")
    assert len(cluster.partitions("life")) == 3

    heading, *partitions = tools.run("topics --describe --topic life").splitlines()
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 3.*retention.ms=1234567", heading)
    assert re.search(r"Partition: 1\s+Leader: 2\s+Replicas: 2,3,1\s+Isr: \d,\d,\d", partitions[1])
    assert len(partitions) == 3
    assert tools.run("topics --describe --topic life --under-replicated-partitions") == ""
    assert "life" in tools.run("topics --list").split()

    tools.run("topics --delete --topic life")
    eventually(
        "the folders to go",
        lambda: not any(list(node.data.glob("logs/life-*")) for node in cluster.nodes),
    )
    assert "life" not in tools.run("topics --list").split()


def test_configs_changes_a_topic_and_the_change_takes_effect(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    cluster.create("tuned")
    client.produce("tuned", 0, numbered(range(3)))
    alter = "configs --topic tuned --alter"
    tools.run(f"{alter} --add-config retention.ms=1,cleanup.policy=[delete,compact]")
    eventually("retention to delete the records", lambda: not client.read("tuned"))
    described = tools.run("configs --topic tuned --describe")
    assert "retention.ms=1 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention" in described
    assert "cleanup.policy=delete,compact " in described

    assert "InvalidConfigurationException" in tools.refusal(f"{alter} --add-config retention.ms=x")
    tools.run(f"{alter} --delete-config retention.ms")
    assert " retention.ms=604800000 " in tools.run("configs --topic tuned --describe --all")


def test_configs_describes_a_node(tools: Tools) -> None:
    described = tools.run("configs --broker 2 --describe --all")
    assert " node.id=2 " in described
    assert "{STATIC_BROKER_CONFIG:offsets.topic.num.partitions=3" in described


def test_get_offsets_sees_what_delete_records_did(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    cluster.create("trimmed", partitions=2)
    client.produce("trimmed", 0, numbered(range(5)))
    client.produce("trimmed", 0, numbered(range(5, 10)))
    offsets = tools.json_file(
        {"version": 1, "partitions": [{"topic": "trimmed", "partition": 0, "offset": 4}]}
    )
    deleted = tools.run(f"delete-records --offset-json-file {offsets}")
    assert re.search(r"trimmed-0\s+low_watermark: 4\n", deleted)
    left = client.read("trimmed")
    assert [each.offset for each in left] == list(range(4, 10))

    def offsets_at(time: str | int) -> list[str]:
        return tools.run(f"get-offsets --topic trimmed --time {time}").split()

    assert offsets_at("earliest") == ["trimmed:0:4", "trimmed:1:0"]
    assert offsets_at("latest") == ["trimmed:0:10", "trimmed:1:0"]
    last_ms = left[-1].timestamp_ms
    first_then = next(each.offset for each in left if each.timestamp_ms >= last_ms)
    assert offsets_at(last_ms) == [f"trimmed:0:{first_then}"]


def test_log_dirs_gives_the_size_of_each_replica(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    cluster.create("sized")
    client.produce("sized", 0, numbered(range(100)))
    report = json.loads(tools.run("log-dirs --describe --topic-list sized").splitlines()[-1])
    sizes = {
        (broker["broker"], partition["partition"]): partition["size"]
        for broker in report["brokers"]
        for folder in broker["logDirs"]
        for partition in folder["partitions"]
    }
    assert sizes == {
        (node.id, "sized-0"): sum(it.stat().st_size for it in node.data.glob("logs/sized-0/*.log"))
        for node in cluster.nodes
    }
