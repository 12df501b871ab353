"""Stock clients and Kafka's tools, on three nodes that have TLS, logins and ACLs."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.drivers import TUNABLE, Driver, side_by_side
from harness.records import Record
from harness.security import PASSWORD, ROOT, Security, add_user
from reference.tools.runner import Tools
from reference.weirlog import BRISK

CLIENTS = (*TUNABLE, "kcat")
RECORDS = [Record(key=b"k%d" % n, value=b"v%d" % n) for n in range(30)]


@pytest.fixture
def node_count() -> int:
    return 3


@pytest.fixture
def node_settings() -> dict[str, str]:
    return BRISK


@pytest.fixture
def is_secured() -> bool:
    return True


def test_each_client_logs_in_over_tls_and_may_do_only_what_is_allowed(
    cluster: Cluster, drivers: dict[str, Driver], security: Security
) -> None:
    add_user(cluster, "app", "--allow read,write --topic app-* --group app-*")
    cluster.create("other")

    def check(name: str) -> None:
        topic = f"app-{name}"
        cluster.create(topic, partitions=3)
        for mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"):
            driver = replace(drivers[name], login=security.settings("app", mechanism))
            driver.produce(topic, RECORDS)
        with driver.member(topic, group=topic) as member:
            member.wait_until("to read all", lambda: len(member.reads) >= 3 * len(RECORDS))
            member.leave()
        assert Counter(each.record for each in member.reads) == Counter(3 * RECORDS)
        with pytest.raises(RuntimeError, match=r"(?i)topic.?authorization"):
            driver.produce("other", RECORDS)

    side_by_side(check, CLIENTS)
    assert cluster.weirlog("consume", "other", "--from-beginning") == b""


def test_kafkas_tools_manage_users_acls_and_quotas(
    cluster: Cluster, security: Security, tmp_path: Path
) -> None:
    def log_in(user: str, password: str) -> None:
        module = "org.apache.kafka.common.security.scram.ScramLoginModule"
        lines = [
            "security.protocol=SASL_SSL",
            "sasl.mechanism=SCRAM-SHA-256",
            f'sasl.jaas.config={module} required username="{user}" password="{password}";',
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={security.ca}",
        ]
        (tmp_path / "login").write_text("\n".join(lines), encoding="latin-1")

    def run(command: str) -> str:
        return tools.run(f"{command} --command-config login")

    tools = Tools(cluster, tmp_path)
    cluster.create("seen")
    cluster.create("unseen")
    log_in(ROOT, PASSWORD)
    run("configs --user app --alter --add-config SCRAM-SHA-256=[password=apps]")
    run("configs --user app --alter --add-config producer_byte_rate=1024")
    run("acls --add --allow-principal User:app --consumer --topic seen --group g")
    described = run("configs --user app --describe")
    assert "SCRAM-SHA-256=iterations=4096" in described
    assert "producer_byte_rate=1024" in described
    assert cluster.report("quota", "list")[0]["produce_bytes_per_second"] == 1024

    log_in("app", "apps")
    assert run("topics --list").split() == ["seen"]
    log_in("app", "guess")
    assert "SaslAuthenticationException" in tools.refusal("topics --list --command-config login")

    log_in(ROOT, PASSWORD)
    run("acls --remove --force --topic seen")
    assert "principal=User:app, host=*, operation=READ" in run("acls --list")
    assert [each["name"] for each in cluster.report("acl", "list")] == ["g"]


def test_a_backup_brings_back_records_ids_offsets_and_users(
    cluster: Cluster, tmp_path: Path
) -> None:
    """As docs/operations.md has it."""
    cluster.apply('[topics.t.dedup]\nplugin = "builtin:content-hash"')
    add_user(cluster, "app")
    cluster.weirlog("produce", "t", stdin=b"a\nb\n")
    cluster.weirlog("consume", "t", "--from-beginning", "--group", "g")
    for node in cluster.nodes:
        node.stop()
        shutil.copytree(node.data, tmp_path / f"backup-{node.id}")
    cluster.start()
    cluster.wait_until_in_sync("t")
    cluster.weirlog("produce", "t", stdin=b"later\n")
    cluster.weirlog("user", "delete", "app")

    for node in cluster.nodes:
        node.kill()
        node.wipe()
        shutil.copytree(tmp_path / f"backup-{node.id}", node.data)
    cluster.start()
    cluster.wait_until_in_sync("t")
    cluster.weirlog("produce", "t", stdin=b"a\nc\n")
    assert cluster.weirlog("consume", "t", "--from-beginning") == b"a\nb\nc\n"
    assert cluster.weirlog("consume", "t", "--group", "g") == b"c\n"
    assert [each["name"] for each in cluster.report("user", "list")] == ["app", ROOT]
    cluster.check_replicas("t", 3)
