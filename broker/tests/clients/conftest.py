"""Gives each test a cluster of its own, and leaves no process behind."""

import os
import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.admin import Admin  # noqa: E402 (asserts are rewritten on import)
from harness.clients import Clients  # noqa: E402
from harness.cluster import Cluster  # noqa: E402
from harness.dns import DATA, Event, read_events  # noqa: E402
from harness.drivers import Driver, all_drivers  # noqa: E402
from harness.java import compile_client  # noqa: E402
from harness.security import Security  # noqa: E402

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
def node_count() -> int:
    """A module overrides this to get a larger cluster."""
    return 1


@pytest.fixture
def node_settings() -> dict[str, str]:
    """A module overrides this to depart from the defaults."""
    return {}


@pytest.fixture
def is_secured() -> bool:
    """A module overrides this to get TLS, logins and ACLs."""
    return False


@pytest.fixture(scope="session")
def security(tmp_path_factory: pytest.TempPathFactory) -> Security:
    return Security(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def cluster(
    request: pytest.FixtureRequest,
    tmp_path: Path,
    node_count: int,
    node_settings: dict[str, str],
    is_secured: bool,
) -> Iterator[Cluster]:
    """Running nodes. Their logs are shown if the test fails."""
    cluster = Cluster(required_path("WEIRLOG_BIN"), tmp_path, node_count, node_settings)
    if is_secured:
        request.getfixturevalue("security").guard(cluster)
    try:
        with cluster.running():
            yield cluster
    finally:
        print(cluster.logs())


@pytest.fixture(scope="session")
def java_class_path(tmp_path_factory: pytest.TempPathFactory) -> str:
    return compile_client(required_path("WEIRLOG_JARS"), tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="session")
def events(java_class_path: str) -> list[Event]:
    if not DATA.exists():
        pytest.skip(f"the input {DATA} is absent")
    return read_events(java_class_path)


@pytest.fixture
def clients(cluster: Cluster, java_class_path: str) -> Clients:
    return Clients(cluster.bootstrap, java_class_path)


@pytest.fixture(scope="session")
def go_programs() -> Path:
    return required_path("WEIRLOG_GO_PROGRAMS")


@pytest.fixture
def drivers(
    cluster: Cluster, java_class_path: str, go_programs: Path, tmp_path: Path
) -> dict[str, Driver]:
    return all_drivers(java_class_path, go_programs, cluster.bootstrap, tmp_path)


@pytest.fixture
def admin(cluster: Cluster) -> Iterator[Admin]:
    with closing(Admin(cluster.bootstrap)) as admin:
        yield admin
