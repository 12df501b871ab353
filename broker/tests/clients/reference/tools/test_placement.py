"""kafka-reassign-partitions and kafka-leader-election."""

import json
import re

import pytest

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.records import Record
from harness.waiting import eventually

from .runner import Tools


def plan(tools: Tools, topic: str, replicas: list[int]) -> str:
    partitions = [{"topic": topic, "partition": 0, "replicas": replicas}]
    file = tools.json_file({"version": 1, "partitions": partitions})
    return f"reassign-partitions --reassignment-json-file {file}"


@pytest.mark.slow
def test_a_throttled_move_waits_until_its_throttle_is_raised(
    tools: Tools, cluster: Cluster, client: Confluent
) -> None:
    tools.run("topics --create --topic moved --replica-assignment 1:2")
    client.produce("moved", 0, [Record(value=bytes([n]) * 500_000) for n in range(16)])
    records = client.read("moved")

    move = plan(tools, "moved", [3, 2])
    assert "Successfully started" in tools.run(f"{move} --execute --throttle 1000")
    assert "moved-0 is still in progress" in tools.run(f"{move} --verify")
    assert "adding: 3. removing: 1." in tools.run("reassign-partitions --list")
    assert "follower.replication.throttled.replicas=0:3 " in tools.run(
        "configs --topic moved --describe"
    )

    tools.run(f"{move} --execute --additional --throttle 100000000")
    eventually("the move", lambda: cluster.partitions("moved")[0]["replicas"] == [3, 2], 0.1)
    assert "moved-0 is completed" in tools.run(f"{move} --verify")
    assert "throttled" not in tools.run("configs --topic moved --describe")
    assert "throttled" not in tools.run("configs --entity-type brokers --describe")
    assert client.read("moved") == records
    first, second, third = cluster.nodes
    assert third.log_digests("moved") == second.log_digests("moved")
    eventually("the old replica to go", lambda: not list(first.data.glob("logs/moved-*")))


def test_a_plan_is_generated_for_the_nodes_named(tools: Tools) -> None:
    tools.run("topics --create --topic planned --replica-assignment 1:2")
    topics = tools.json_file({"version": 1, "topics": [{"topic": "planned"}]})
    output = tools.run(
        f"reassign-partitions --generate --topics-to-move-json-file {topics} --broker-list 2,3"
    )
    current, proposed = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert current["partitions"][0]["replicas"] == [1, 2]
    assert sorted(proposed["partitions"][0]["replicas"]) == [2, 3]


def test_leader_election_hands_over_to_the_first_replica(tools: Tools, cluster: Cluster) -> None:
    tools.run("topics --create --topic led --replica-assignment 1:2:3")
    tools.run(f"{plan(tools, 'led', [2, 1, 3])} --execute")
    cluster.wait_until_in_sync("led")
    assert cluster.partitions("led")[0]["leader"] == 1

    elect = "leader-election --election-type preferred"
    elected = tools.run(f"{elect} --all-topic-partitions")
    assert re.search(r"Successfully completed leader election \(PREFERRED\) .* led-0", elected)
    eventually("node 2 to lead", lambda: cluster.partitions("led")[0]["leader"] == 2, 0.1)
    assert "Valid replica already elected" in tools.run(f"{elect} --topic led --partition 0")
