"""Three Weirlog nodes for all the tests here. Each test has topics and groups of its own."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.confluent import Confluent

from .. import kafka, weirlog
from .runner import Tools


@pytest.fixture(scope="package")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    kafka.clients_jar()  # The install does not count against a tool's time.
    with weirlog.serving(tmp_path_factory.mktemp("weirlog"), weirlog.BRISK) as cluster:
        yield cluster


@pytest.fixture
def tools(cluster: Cluster, tmp_path: Path) -> Tools:
    return Tools(cluster, tmp_path)


@pytest.fixture
def client(cluster: Cluster) -> Confluent:
    """Sets the scene and sees the effects, so that no tool vouches for itself."""
    return Confluent(cluster.bootstrap)
