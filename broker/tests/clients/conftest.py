"""Gives each test a cluster of its own, and leaves no process behind."""

import os
import random
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.clients import Clients  # noqa: E402 (asserts are rewritten on import)
from harness.cluster import Cluster  # noqa: E402
from harness.java import compile_client  # noqa: E402

SEED = int(os.environ.get("WEIRLOG_SEED") or random.randrange(2**32))


def pytest_report_header() -> str:
    return f"WEIRLOG_SEED={SEED}"


def required_path(variable: str) -> Path:
    if not os.environ.get(variable):
        pytest.exit(f"{variable} is not set; run `.ci/run clients`, or see docs/testing.md", 2)
    return Path(os.environ[variable]).resolve(strict=True)


@pytest.fixture
def rng(request: pytest.FixtureRequest) -> random.Random:
    """The same choices for the same seed, whichever other tests run."""
    print(f"WEIRLOG_SEED={SEED}")
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    """One running node. Its log is shown if the test fails."""
    cluster = Cluster(required_path("WEIRLOG_BIN"), tmp_path)
    cluster.add_node()
    try:
        cluster.start()
        yield cluster
    finally:
        for node in cluster.nodes:
            node.discard()
        logs = "".join(node.log.read_text() for node in cluster.nodes)
        print(logs)
    assert "panicked" not in logs


@pytest.fixture(scope="session")
def java_class_path(tmp_path_factory: pytest.TempPathFactory) -> str:
    return compile_client(required_path("WEIRLOG_JARS"), tmp_path_factory.mktemp("classes"))


@pytest.fixture
def clients(cluster: Cluster, java_class_path: str) -> Clients:
    return Clients(cluster.bootstrap, java_class_path)
