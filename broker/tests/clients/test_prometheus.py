"""Prometheus scrapes three secured nodes, with the rules and the dashboard of examples/deploy."""

import json
import re
import shutil
import signal
import ssl
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest

from harness.cluster import Cluster
from harness.jvm import REPOSITORY
from harness.modules import trapping_dedup
from harness.node import free_address
from harness.security import PASSWORD, Security, add_user
from harness.traffic import flowing
from harness.waiting import eventually, run

DEPLOY = REPOSITORY / "examples" / "deploy"
RULES = (DEPLOY / "alerts.yml").read_text()
METRIC = re.compile(r"\bweirlog_[a-z_]+")
# The rules are run as they are shipped, and the slowest takes three minutes to fire.
FIRING_PATIENCE_S = 360


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return {"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3"}


@pytest.fixture
def is_secured() -> bool:
    return True


class Prometheus:
    def __init__(self, address: str) -> None:
        self._address = address

    def query(self, expression: str) -> list[dict[str, Any]]:
        """The series that have a number. There are none while it is starting."""
        url = f"http://{self._address}/api/v1/query?{urlencode({'query': expression})}"
        with suppress(URLError), build_opener(ProxyHandler({})).open(url) as answer:
            return [it for it in json.load(answer)["data"]["result"] if it["value"][1] != "NaN"]
        return []

    def alerts(self, state: str) -> set[tuple[str, str]]:
        """Each one's name, and the group or topic that it is about."""
        labels = (each["metric"] for each in self.query(f'ALERTS{{alertstate=~"{state}"}}'))
        return {(it["alertname"], it.get("group", it.get("topic", ""))) for it in labels}


@pytest.fixture
def prometheus(cluster: Cluster, security: Security, tmp_path: Path) -> Iterator[Prometheus]:
    """The shipped config, with the lines for TLS and these nodes' ports, and only faster."""
    add_user(cluster, "prometheus", "--allow describe --cluster")
    config = re.sub(r"# (scheme|tls_config)", r"\1", (DEPLOY / "prometheus.yml").read_text())
    config = re.sub("targets: .*", f"targets: {[node.http for node in cluster.nodes]}", config)
    config = config.replace("15s", "2s") + "global: { evaluation_interval: 2s }\n"
    path, address = cluster.save("prometheus.yml", config), free_address()
    cluster.save("alerts.yml", RULES)
    shutil.copy(security.ca, tmp_path)
    run("promtool", "check", "config", "--lint-fatal", path)
    flags = [f"--config.file={path}", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags, f"--storage.tsdb.path={tmp_path}/tsdb"]) as server:
        try:
            yield Prometheus(address)
        finally:
            server.kill()


def scrape(address: str, security: Security) -> bytes:
    tls = HTTPSHandler(context=ssl.create_default_context(cafile=security.ca))
    login = b64encode(f"prometheus:{PASSWORD}".encode()).decode()
    request = Request(f"https://{address}/metrics", headers={"Authorization": f"Basic {login}"})
    with build_opener(ProxyHandler({}), tls).open(request) as answer:
        return bytes(answer.read())


def check_dashboard(prometheus: Prometheus) -> None:
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    assert queries
    for query in queries:
        query = query.replace("$job", "weirlog").replace("$__rate_interval", "1m")
        eventually(f"data for {query}", lambda: prometheus.query(query), 0.5)  # noqa: B023 (it is called at once)


@pytest.mark.slow
def test_each_fault_fires_its_alert_and_every_panel_has_data(
    cluster: Cluster, security: Security, prometheus: Prometheus
) -> None:
    dedup = "[topics.trapped.dedup]\nplugin = '{}'"
    cluster.apply(dedup.format("builtin:content-hash"))
    follow = ["consume", "orders", "--follow", "--from-beginning", "--group"]
    with flowing(cluster, {**security.settings()}, "trapped"):
        steady, stalling = (cluster.spawn(cluster.bootstrap, *follow, it) for it in ("a", "b"))
        try:
            check_dashboard(prometheus)
            eventually("both groups", lambda: len(prometheus.query("weirlog_group_lag")) == 8, 0.5)
            texts = [scrape(node.http, security) for node in cluster.nodes]
            for text in texts:
                run("promtool", "check", "metrics", stdin=text)
            scraped = set(METRIC.findall(b"".join(texts).decode()))
            assert set(METRIC.findall(RULES)) - scraped == set()
            assert prometheus.alerts("firing") == set()

            stalling.send_signal(signal.SIGSTOP)
            cluster.save("trap.wasm", trapping_dedup())
            cluster.weirlog("apply", "--force", cluster.save("p.toml", dedup.format("trap.wasm")))
            next(it for it in cluster.nodes if not cluster.led_by(it, "trapped")).stop()
            expected = {
                ("WeirlogNodeDown", ""),
                ("WeirlogPeerUnreachable", ""),
                ("WeirlogPartitionsUnderReplicated", "orders"),
                ("WeirlogConsumerStalled", "b"),
                ("WeirlogPluginFaults", "trapped"),
            }
            eventually(
                "the alerts", lambda: expected <= prometheus.alerts("firing"), 1, FIRING_PATIENCE_S
            )
            # How full the machine's disk is has nothing to do with these faults.
            others = {name for name, _ in prometheus.alerts("firing") - expected}
            assert others - {"WeirlogDiskFilling"} == {"WeirlogPartitionsUnderReplicated"}
        finally:
            for consumer in (steady, stalling):
                consumer.kill()
                consumer.wait()


def test_the_guide_covers_each_alert() -> None:
    guide = (REPOSITORY / "docs" / "operations.md").read_text()
    assert re.findall(r"(?m)^\| `(Weirlog\w+)`", guide) == re.findall(r"alert: (\w+)", RULES)
