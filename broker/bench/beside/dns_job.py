"""Validate, dedup, repartition and dead-letter: Weirlog's pipeline against Kafka Streams."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from beside import brokers
from beside.brokers import Broker, Topic, cpu_s
from beside.load import Load, Outcome, note, put
from beside.plugins import piped
from beside.report import Report, Samples, figure, judged, table, times
from beside.stage import KAFKA, WEIRLOG, Stage
from harness import dns
from harness.confluent import Confluent
from harness.java import QUIET
from harness.jvm import install_jars
from harness.waiting import eventually, run

STAGES = dns.PIPELINE.partition(f"partitions = {dns.PARTITIONS}")[2]
# An application's JVM is new in each round, so the passes that warm it are as many as those timed.
PASSES_A_SECOND = 10


def check_letters(topic: Topic, outcome: Outcome) -> None:
    """The consumer has checked the records that were kept."""
    passes = outcome.acknowledged // dns.SENT
    client = Confluent(",".join(topic.brokers))
    eventually(
        "the dead letters",
        lambda: len(client.read(f"{topic.name}.dlq")) == passes * dns.DEAD_LETTERS,
    )


def in_the_broker(broker: Broker, load: Load) -> Outcome:
    with piped(broker, dns.PARTITIONS, STAGES) as topic:
        outcome = put(load, topic)
        check_letters(topic, outcome)
    return outcome


@contextmanager
def application(topic: Topic) -> Iterator[int]:
    """Runs DnsJob.java, and gives its process id."""
    with brokers.scratch() as folder:
        class_path = f"{install_jars('streams')}:{folder}"
        run("javac", "-cp", class_path, "-d", folder, Path(__file__).with_name("DnsJob.java"))
        args = ["DnsJob", ",".join(topic.brokers), topic.name, str(folder / "state")]
        command = ["java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", QUIET, "-cp", class_path]
        with subprocess.Popen([*command, *args]) as process:
            try:
                yield process.pid
            finally:
                process.kill()


def in_streams(broker: Broker, load: Load) -> tuple[Outcome, float]:
    """Gives too the application's share of the CPU, over its whole life."""
    with ExitStack() as exits:
        topic = exits.enter_context(broker.topic(dns.PARTITIONS))
        exits.enter_context(broker.topic(1, name=f"{topic.name}.dlq"))
        output = exits.enter_context(broker.topic(dns.PARTITIONS, name=f"{topic.name}.out"))
        pid, before_s = exits.enter_context(application(topic)), cpu_s(topic.pids)
        outcome = put(replace(load, output=output.name), replace(topic, pids=[*topic.pids, pid]))
        share = cpu_s([pid]) / (cpu_s([*topic.pids, pid]) - before_s)
        check_letters(topic, outcome)
    return outcome, share


def measure(stage: Stage) -> Report:
    samples, rows = Samples(), []
    records = round(PASSES_A_SECOND * stage.seconds) * dns.SENT
    # One record to each partition goes first, and the passes must come out whole.
    warm_records = records - dns.PARTITIONS
    load = Load(
        lines=str(dns.DATA),
        records=records,
        warm_records=warm_records,
        seconds=1800,
        reader="tailing",
    )
    for nodes in (nodes for nodes in (1, 3) if stage.wants(f"{nodes}n")):
        with stage.rivals(nodes) as rivals:
            for index in range(stage.rounds):
                for name, broker in stage.turns(rivals, index):
                    if name == WEIRLOG:
                        outcome = in_the_broker(broker, load)
                    else:
                        outcome, share = in_streams(broker, load)
                        samples.add(nodes, share=100 * share)
                    samples.add(nodes, name, cpu=outcome.writing.cpu_ns / 1000)
                    note(f"{nodes}n: {name}: {outcome.writing.cpu_ns:,.0f} ns an event")
        ours, theirs = (samples.median(nodes, name, "cpu") for name in (WEIRLOG, KAFKA))
        costs = [figure(ours, " µs"), figure(theirs, " µs")]
        share_shown = figure(samples.median(nodes, "share"), "%")
        less = judged(times(theirs / ours), theirs / ours >= 5)
        rows.append([str(nodes), *costs, share_shown, less])
    heading = ["Nodes", WEIRLOG, "Kafka and Streams", "Of that, Streams", "Less by"]
    return Report({"dns": table(heading, rows)})
