"""The hosts are made once, and serve each test in turn."""

import pytest

from campaign.hosts import make_hosts
from harness.node import Host


@pytest.fixture(scope="session")
def hosts() -> list[Host]:
    return make_hosts(5)
