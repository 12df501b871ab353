"""The DNS pipeline stays exact on three processes while its leaders and the controller fail."""

import os
import random
import time
from itertools import product

import pytest

from harness.clients import Clients
from harness.cluster import Cluster
from harness.confluent import IMPATIENT, Sender, Settings
from harness.dns import (
    DEAD_LETTERS,
    PIPELINE,
    SENT,
    SMALL_BATCHES,
    STORED,
    Event,
    check_fates,
    send,
    send_all,
)
from harness.node import Node

ROUNDS = int(os.environ.get("WEIRLOG_FAULT_ROUNDS", "2"))
FAULTS = list(product(["leader", "controller"], ["kill", "short pause", "long pause"]))
SESSION_TIMEOUT_S = 4
RECORDS_IN_AN_OUTAGE = 100
MIN_RECORDS_BETWEEN_FAULTS = 250
# Less than the client's pause before a retry, so what arrives in this time was sent before a fault.
LAST_ANSWERS_S = 0.05
# Every partition has writes in flight, so any leader can be caught with one.
SCATTERED: Settings = {"sticky.partitioning.linger.ms": 0}


@pytest.fixture
def node_count() -> int:
    return 3


def choose(cluster: Cluster, role: str) -> Node:
    """A leader is not the controller, unless that leads every partition."""
    controller = cluster.controller()
    if role == "controller":
        return controller
    leaders = [each["leader"] for each in cluster.partitions("dns")]
    busiest = max(cluster.others(controller), key=lambda node: leaders.count(node.id))
    return busiest if busiest.id in leaders else controller


def strike(
    cluster: Cluster, node: Node, fault: str, sender: Sender, more: list[Event], rng: random.Random
) -> set[int]:
    """Takes the node away, sends more, and brings it back. Gives the partitions on which it held
    a write that the producer was still waiting for."""
    (node.kill if fault == "kill" else node.pause)()
    struck_s = time.monotonic()
    sender.wait(LAST_ANSWERS_S)
    acknowledged = len(sender.acks)
    ends = node.verified_ends("dns")

    if fault == "short pause":
        time.sleep(rng.uniform(0, SESSION_TIMEOUT_S / 2))
        node.resume()
        send(sender, more)
    else:
        # The other two must finish every write without it.
        cluster.wait_until_replaced(node, "dns")
        send(sender, more)
        sender.flush()
        if fault == "kill":
            node.start()
        else:
            time.sleep(max(0, struck_s + SESSION_TIMEOUT_S + 0.5 - time.monotonic()))
            node.resume()
    sender.flush()
    return {ack.partition for ack in sender.acks[acknowledged:] if ack.offset < ends[ack.partition]}


@pytest.mark.slow
def test_kills_and_pauses_of_leaders_and_the_controller_change_nothing(
    cluster: Cluster, clients: Clients, events: list[Event], rng: random.Random
) -> None:
    cluster.apply(PIPELINE)
    due = rng.sample(FAULTS * ROUNDS, len(FAULTS) * ROUNDS)
    with clients.confluent.sender(SMALL_BATCHES | SCATTERED | IMPATIENT) as sender:
        sent, missed = 0, False
        while due:
            role, fault = due[-1]
            # Some input is kept for faults that miss, whose next tries must cost little of it.
            share = 0 if missed else (SENT - sent) // (len(due) + 4)
            at = sent + MIN_RECORDS_BETWEEN_FAULTS + rng.randint(share // 2, share)
            assert at < SENT, f"the input ran out before these faults hit a write: {due}"
            cluster.wait_until_in_sync("dns")
            node = choose(cluster, role)
            led = cluster.led_by(node, "dns")

            send(sender, events[sent:at])
            # The fault comes while answers are arriving, and more are due.
            sender.wait_for_an_answer()
            sent = at + RECORDS_IN_AN_OUTAGE
            in_doubt = strike(cluster, node, fault, sender, events[at:sent], rng)
            print(f"{fault} of {role} {node.id} at record {at}: led {led}, in doubt {in_doubt}")
            # Only a fault that falls between a write and its acknowledgement counts.
            missed = not (in_doubt.intersection(led) if role == "leader" else in_doubt)
            if not missed:
                due.pop()
        send(sender, events[sent:])
        sender.flush()
        assert len(sender.acks) == SENT

    cluster.wait_until_in_sync("dns")
    stored = check_fates(cluster, clients, events)
    cluster.check_replicas("dns", STORED)
    cluster.check_replicas("dns.dlq", DEAD_LETTERS)

    send_all(clients, events, "lz4")
    tally = cluster.settled_tally("dns")
    assert (tally["received"], tally["stored"]) == (2 * SENT, STORED)
    assert clients.confluent.read("dns") == stored
    cluster.check_replicas("dns", STORED)
