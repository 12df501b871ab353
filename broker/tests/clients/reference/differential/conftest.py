"""Starts three nodes of Kafka and three of Weirlog, once for all the tests here."""

from collections.abc import Iterator

import pytest

from harness.node import free_address

from .. import kafka, weirlog
from .brokers import NODES, Brokers
from .comparison import Comparison
from .protocol import Protocol

SHARED = weirlog.BRISK | {
    "group.max.size": "3",
    "group.min.session.timeout.ms": "100",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256",
}
# None of these shows in an answer. They make Kafka smaller, and quicker to act and to stop.
KAFKA_ONLY = {
    "controlled.shutdown.enable": "false",
    "controller.quorum.append.linger.ms": "0",
    "controller.quorum.fetch.timeout.ms": "20000",
    "log.cleaner.dedupe.buffer.size": "4000000",
    "log.initial.task.delay.ms": "0",
    "replica.fetch.backoff.ms": "50",
    "replica.fetch.wait.max.ms": "100",
}


@pytest.fixture(scope="package")
def comparison(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Comparison]:
    protocol = Protocol(kafka.clients_jar())
    their_sasl, our_sasl = ([free_address() for _ in NODES] for _ in range(2))
    folder = tmp_path_factory.mktemp
    with (
        kafka.serving(folder("kafka"), 3, SHARED | KAFKA_ONLY, sasl_addresses=their_sasl) as theirs,
        weirlog.serving(folder("weirlog"), SHARED, our_sasl) as ours,
    ):
        addresses = [node.address for node in ours.nodes]
        yield Comparison(
            Brokers(protocol, theirs, their_sasl), Brokers(protocol, addresses, our_sasl)
        )
