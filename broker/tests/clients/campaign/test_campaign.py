"""Five nodes with every stage and kind of client, under one round of faults after another."""

import os
import pickle
import random
import re
import shutil
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from operator import itemgetter
from pathlib import Path

import pytest

from campaign.checker import Checker, check
from campaign.faults import Fault, Faults
from campaign.history import History
from campaign.hosts import give_disk
from campaign.load import writing
from campaign.plants import PLANTS
from campaign.readers import Groups, read_finally
from campaign.topics import EVENTS, LETTERS, PARTITIONS, PLAIN, pipeline
from conftest import required_path
from harness.cluster import Cluster
from harness.drivers import Driver
from harness.node import Host, Node
from harness.waiting import eventually

SECONDS = int(os.environ.get("WEIRLOG_CAMPAIGN_SECONDS", "120"))
# Some faults end before a silent node is fenced, and some after.
FAULT_S = (1.0, 8.0)
SETTINGS = {
    "group.initial.rebalance.delay.ms": "500",
    "leader.imbalance.check.interval.seconds": "5",
    "log.cleaner.backoff.ms": "500",
    "log.retention.check.interval.ms": "1000",
    "offsets.topic.num.partitions": str(PARTITIONS),
    "offsets.topic.segment.bytes": "1048576",
    "replica.lag.time.max.ms": "3000",
    "transaction.state.log.num.partitions": str(PARTITIONS),
    "transaction.state.log.segment.bytes": "1048576",
    "weirlog.checkpoint.interval.ms": "2000",
    "weirlog.scrub.interval.ms": str(max(3000, 3 * SECONDS)),
    "weirlog.scrub.max.bytes.per.second": str(1 << 30),
}


@pytest.fixture
def cluster(hosts: list[Host], tmp_path: Path) -> Iterator[Cluster]:
    cluster = Cluster(required_path("WEIRLOG_BIN"), tmp_path, len(hosts), SETTINGS, hosts)
    # redb may panic on a damaged page, which a node catches.
    cluster.forbidden_in_logs += "(?! at .*/redb-)"
    for node in cluster.nodes:
        node.flags.append("--allow-unauthenticated")
        give_disk(node)
    print(f"the nodes' logs are in {tmp_path}")
    with cluster.running():
        yield cluster
    for node in cluster.nodes:
        shutil.copytree(node.data, node.log.with_name("left"))


def one_round(cluster: Cluster, faults: Faults, first: Fault, rng: random.Random) -> list[str]:
    """Two faults at once on two nodes, beside a swap and a reassignment. Node 1 is never restarted,
    so that a leak would show there."""
    elder, *others = cluster.nodes
    victim = rng.choice(others)
    second, bystander = rng.choice([faults.kill, *faults.mild]), rng.choice(cluster.others(victim))
    if bystander is elder and second == faults.kill:
        second = faults.pause
    print(f"{time.strftime('%T')} {first.__name__} {victim.id}, {second.__name__} {bystander.id}")
    with ThreadPoolExecutor(2) as pool:
        changes = {each.__name__: pool.submit(each) for each in (faults.swap, faults.reassign)}
        time.sleep(rng.expovariate(5))
        with first(victim):
            time.sleep(rng.uniform(0, FAULT_S[0]))
            with second(bystander):
                time.sleep(rng.uniform(*FAULT_S))
    return [first.__name__, second.__name__, *(name for name, it in changes.items() if it.result())]


def footprint(node: Node) -> tuple[int, int]:
    """The MiB of memory that no file backs, and the open files."""
    process = Path(f"/proc/{node.pid}")
    [kib] = re.findall(r"RssAnon:\s*(\d+)", (process / "status").read_text())
    return int(kib) >> 10, len(list((process / "fd").iterdir()))


def report(history: History, done: Counter[str], footprints: list[tuple[int, int]]) -> None:
    print(f"faults and changes: {dict(done)}")
    print(f"sendings: {dict(Counter(each.outcome for each in history.sendings))}")
    print(f"scans: {len(history.scans)}")
    step = max(1, len(footprints) // 6)
    for at in range(0, len(footprints), step):
        mib, files = map(statistics.median, zip(*footprints[at : at + step], strict=True))
        print(f"node 1 from round {at + 1}: {mib:.0f} MiB, {files:.0f} open files")


def check_files(cluster: Cluster) -> None:
    """Asserts that every file is sound, and that replicas which are never cleaned are the same."""
    digests = defaultdict(list)
    for node in cluster.nodes:
        node.stop()
        node.verified_ends(EVENTS)
        for topic in (EVENTS, PLAIN, LETTERS):
            for partition, digest in node.log_digests(topic).items():
                digests[partition].append(digest)
    assert {partition: each[:1] * 3 for partition, each in digests.items()} == digests


@pytest.mark.timeout(2 * SECONDS + 600)
def test_no_guarantee_breaks_under_faults(
    cluster: Cluster, drivers: dict[str, Driver], rng: random.Random, tmp_path: Path
) -> None:
    history, faults, done, footprints = History(), Faults(cluster, rng), Counter[str](), []
    for form in (0, 1):
        # Compiling gives way to requests, so a debug build would take long over it beside the load.
        cluster.apply(pipeline(itemgetter(form)))
    with ExitStack() as exits:
        groups = Groups(drivers, exits)
        with writing(cluster.bootstrap, drivers, history, rng) as wait_for_writes:
            kinds = [faults.kill, *faults.mild, *faults.destructive]
            deck, end_s = rng.sample(kinds, len(kinds)), time.monotonic() + SECONDS
            while deck or time.monotonic() < end_s:
                done.update(one_round(cluster, faults, (deck or [rng.choice(kinds)]).pop(), rng))
                faults.wait_until_whole()
                wait_for_writes()
                groups.note(history)
                footprints.append(footprint(cluster.nodes[0]))

        def has_all() -> bool:
            read_finally(cluster.bootstrap, history)
            groups.note(history)
            return not any(Checker(history).lost())

        with suppress(TimeoutError):
            eventually("the readers to catch up", has_all, pause_s=0.5)

    report(history, done, footprints)
    findings = check(history)
    for kind, found in findings.items():
        print(f"{len(found)} {kind}, such as:", *found[:10], sep="\n    ")
    if findings:
        (tmp_path / "history.pickle").write_bytes(pickle.dumps(history))
    assert list(findings) == [], f"the history is in {tmp_path}"
    for kind, plant in PLANTS.items():
        assert kind in check(plant(history)), f"the checker missed a record that was {kind}"
    assert min(done["swap"], done["reassign"]) > 0
    faults.wait_until_whole()
    check_files(cluster)
