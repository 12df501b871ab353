"""TLS, a superuser and a cluster secret, set up as docs/security.md says."""

import secrets
from pathlib import Path

from harness.cluster import Cluster
from harness.waiting import run

ROOT = "root"
# Every user's. Clients must send it as UTF-8, and not normalise it.
PASSWORD = "pâss,=wo\u00adrd½"


class Security:
    """An authority of its own, and a certificate from it for loopback."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.ca = folder / "ca.pem"
        self._certify("ca")
        self._certify(
            "node",
            *("-CA", self.ca, "-CAkey", folder / "ca.key"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
            *("-addext", "basicConstraints=CA:FALSE"),
        )

    def guard(self, cluster: Cluster) -> None:
        """Sets up nodes that have not started. Commands then log in as the superuser."""
        flags = [
            f"--superuser={ROOT}",
            f"--superuser-password-file={cluster.save('password', PASSWORD)}",
            f"--cluster-secret-file={cluster.save('secret', secrets.token_hex(32))}",
            f"--tls-cert={self._folder / 'node.pem'}",
            f"--tls-key={self._folder / 'node.key'}",
        ]
        for node in cluster.nodes:
            node.flags += flags
        cluster.login = {
            "WEIRLOG_USER": ROOT,
            "WEIRLOG_PASSWORD": PASSWORD,
            "WEIRLOG_TLS_CA": str(self.ca),
        }

    def settings(self, user: str = ROOT, mechanism: str = "SCRAM-SHA-512") -> dict[str, str]:
        """A client's, under librdkafka's names."""
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.ca),
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": PASSWORD,
        }

    def _certify(self, name: str, *flags: str | Path) -> None:
        run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "90"),
            *("-subj", f"/CN={name}", *flags),
            *("-out", self._folder / f"{name}.pem", "-keyout", self._folder / f"{name}.key"),
        )


def add_user(cluster: Cluster, user: str, *acls: str) -> None:
    """Each ACL is the flags of a `weirlog acl add`."""
    cluster.weirlog("user", "create", user, "--password-stdin", stdin=PASSWORD.encode())
    for flags in acls:
        cluster.weirlog("acl", "add", user, *flags.split())
