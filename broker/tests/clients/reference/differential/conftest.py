"""Starts three nodes of Kafka and three of Weirlog, once for all the tests here."""

from collections.abc import Iterator

import pytest

from .. import kafka, weirlog
from .brokers import Brokers
from .comparison import Comparison
from .protocol import Protocol

SHARED = weirlog.BRISK | {"group.max.size": "3", "group.min.session.timeout.ms": "100"}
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
    with (
        kafka.serving(tmp_path_factory.mktemp("kafka"), 3, SHARED | KAFKA_ONLY) as theirs,
        weirlog.serving(tmp_path_factory.mktemp("weirlog"), SHARED) as ours,
    ):
        addresses = [node.address for node in ours.nodes]
        yield Comparison(Brokers(protocol, theirs), Brokers(protocol, addresses))
