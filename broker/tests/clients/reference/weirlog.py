"""Three Weirlog nodes that a whole folder of tests shares."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.cluster import Cluster

# Kafka's defaults, where they would only make the tests wait.
BRISK = {
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.backoff.ms": "200",
    "log.retention.check.interval.ms": "500",
    "offsets.topic.num.partitions": "3",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
    "transaction.state.log.num.partitions": "3",
    # Leaders must stay where a test puts them, even on a busy machine.
    "auto.leader.rebalance.enable": "false",
    "broker.session.timeout.ms": "60000",
    "replica.lag.time.max.ms": "60000",
}


@contextmanager
def serving(
    folder: Path, settings: dict[str, str], sasl_addresses: Sequence[str] = ()
) -> Iterator[Cluster]:
    """With further addresses it has ACLs, and those who use its main ones are superusers."""
    cluster = Cluster(Path(os.environ["WEIRLOG_BIN"]).resolve(strict=True), folder, 3, settings)
    for node, address in zip(cluster.nodes, sasl_addresses, strict=False):
        node.flags += ["--superuser=ANONYMOUS", "--security=plaintext"]
        node.flags += [f"--cluster-secret-file={cluster.save('secret', 32 * 's')}"]
        node.flags += [f"--listener=sasl={address},security=sasl"]
    with cluster.running():
        yield cluster
