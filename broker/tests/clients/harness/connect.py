"""A Kafka Connect worker in distributed mode, and its REST API."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from harness.jvm import Jvm, install_jars
from harness.node import free_address
from harness.waiting import PATIENCE_S, eventually

MAIN = "org.apache.kafka.connect.cli.ConnectDistributed"
ASKING_PAUSE_S = 0.25


class Worker(Jvm):
    """It keeps nothing on disk: its connectors and their offsets are in the cluster."""

    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self._address = free_address()
        lines = {**settings, "listeners": f"http://{self._address}"}
        properties = folder / "worker.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in lines.items()))
        super().__init__(folder, install_jars("connect"), MAIN, [str(properties)])

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            self.check_running()
            try:
                return self._ask("GET", "/health")[0] == HTTPStatus.OK
            except ConnectionRefusedError:
                return False

        eventually("the worker to be ready", is_ready, ASKING_PAUSE_S)

    def create(self, name: str, config: Mapping[str, str]) -> None:
        body = json.dumps({"name": name, "config": dict(config)})
        status, answer = self._ask("POST", "/connectors", body)
        assert status == HTTPStatus.CREATED, answer

    def states(self, name: str) -> list[str]:
        """The connector's, and then each task's."""
        status, answer = self._ask("GET", f"/connectors/{name}/status")
        assert status == HTTPStatus.OK, answer
        report = json.loads(answer)
        return [each["state"] for each in (report["connector"], *report["tasks"])]

    def _ask(self, method: str, path: str, body: str | None = None) -> tuple[int, bytes]:
        connection = HTTPConnection(self._address, timeout=PATIENCE_S)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()
