"""Apache Kafka's broker and tools, through .ci/kafka."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.node import free_address
from harness.waiting import PATIENCE_S

REPOSITORY = Path(__file__).parents[4]
SCRIPT = REPOSITORY / ".ci" / "kafka"
# Each JVM is short-lived and has little to do.
JVM_OPTIONS = "-Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
ENVIRONMENT = {**os.environ, "KAFKA_OPTS": JVM_OPTIONS}


def clients_jar() -> Path:
    """Installs Kafka if need be."""
    folder = subprocess.check_output([SCRIPT, "install"], text=True).strip()
    return next(Path(folder).glob("kafka-clients-*.jar"))


@contextmanager
def serving(
    folder: Path,
    node_count: int,
    settings: Mapping[str, str],
    jvm_options: str = JVM_OPTIONS,
    sasl_addresses: Sequence[str] = (),
) -> Iterator[list[str]]:
    """Runs a cluster, and gives the addresses of its nodes from node 1 on."""
    command = [str(SCRIPT), "serve", "--dir", str(folder)]
    for option in ("--ports", "--controller-ports"):
        command += [option, ",".join(free_address().split(":")[1] for _ in range(node_count))]
    if sasl_addresses:
        command += ["--sasl-ports", ",".join(each.split(":")[1] for each in sasl_addresses)]
    for name, value in settings.items():
        command += ["--set", f"{name}={value}"]
    env = {**os.environ, "KAFKA_OPTS": jvm_options}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            assert process.stdout is not None
            line = process.stdout.readline()
            assert line.startswith("Kafka is ready on "), "Kafka did not start"
            yield line.split()[-1].split(",")
        finally:
            process.terminate()
            process.wait(PATIENCE_S)
