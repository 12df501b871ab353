"""Nodes that form one cluster, and what the `weirlog` commands say of it."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.node import LOOPBACK, Host, Node, free_address
from harness.waiting import eventually, run

# Each question starts a process, which must leave the nodes some CPU.
ASKING_PAUSE_S = 0.1


class Cluster:
    """Nodes numbered from 1, all of them voters. Commands go to a node that is not down."""

    def __init__(
        self,
        binary: Path,
        folder: Path,
        node_count: int,
        settings: Mapping[str, str] | None = None,
        hosts: Sequence[Host] = (),
    ) -> None:
        self._binary = binary
        self._folder = folder
        self.nodes: list[Node] = []
        # The variables with which commands log in.
        self.login: dict[str, str] = {}
        places = dict(enumerate(hosts or [LOOPBACK] * node_count, 1))
        self.peers = {node_id: free_address(host.ip) for node_id, host in places.items()}
        voters = ",".join(f"{node_id}@{address}" for node_id, address in self.peers.items())
        for node_id, address in self.peers.items():
            flags = ["--cluster-listen", address, "--voters", voters] if node_count > 1 else []
            flags += [f"--set={name}={value}" for name, value in (settings or {}).items()]
            home = folder / f"node-{node_id}"
            self.nodes.append(Node(binary, home, node_id, flags, places[node_id]))
        # A plugin's panic is logged too, but never at the start of a line.
        self.forbidden_in_logs = r"^thread .* panicked"

    @contextmanager
    def running(self) -> Iterator[None]:
        """Starts the nodes, and leaves no process behind."""
        try:
            self.start()
            yield
        finally:
            for node in self.nodes:
                node.discard()
        assert not re.search(self.forbidden_in_logs, self.logs(), re.MULTILINE)

    def start(self) -> None:
        """Spawns all before waiting for any, since a node needs a quorum to be ready."""
        for node in self.nodes:
            node.spawn()
        for node in self.nodes:
            node.wait_until_ready()

    def logs(self) -> str:
        started = (node for node in self.nodes if node.log.exists())
        return "".join(f"== node {node.id}\n{node.log.read_text()}" for node in started)

    @property
    def bootstrap(self) -> str:
        return ",".join(node.address for node in self.nodes)

    def others(self, node: Node) -> list[Node]:
        return [other for other in self.nodes if other is not node]

    def weirlog(self, *args: str | Path, stdin: bytes = b"") -> bytes:
        """Runs a client command."""
        address = next(node.address for node in self.nodes if node.answers)
        return run(
            self._binary, *args, stdin=stdin, env={"WEIRLOG_BOOTSTRAP": address} | self.login
        )

    def create(self, topic: str, partitions: int = 1) -> None:
        self.weirlog("topic", "create", topic, "--partitions", str(partitions))

    def spawn(self, address: str, *args: str | Path) -> subprocess.Popen[bytes]:
        """Starts a client command that turns to this address, and does not wait for it."""
        env = {"WEIRLOG_BOOTSTRAP": address} | self.login
        return subprocess.Popen([self._binary, *args], stdout=subprocess.DEVNULL, env=env)

    def report(self, *args: str | Path) -> Any:  # noqa: ANN401 (it is whatever JSON holds)
        """Runs a client command with `--json`."""
        return json.loads(self.weirlog(*args, "--json"))

    def save(self, name: str, content: str | bytes) -> Path:
        """Writes a file beside the pipeline file."""
        path = self._folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def apply(self, pipeline: str) -> None:
        """Applies a pipeline file with this text."""
        self.weirlog("apply", self.save("pipeline.toml", pipeline))

    def controller(self) -> Node:
        """Waits until there is one."""
        named: list[Node] = []

        def is_named() -> bool:
            status = self.report("cluster", "status")
            named.extend(node for node in self.nodes if node.id == status["controller"])
            return bool(named)

        eventually("a controller", is_named, ASKING_PAUSE_S)
        return named[0]

    def partitions(self, topic: str) -> list[dict[str, Any]]:
        """As `weirlog topic describe --json` gives them."""
        return list(self._describe(topic)["partitions"])

    def led_by(self, node: Node, topic: str) -> list[int]:
        return [each["index"] for each in self.partitions(topic) if each["leader"] == node.id]

    def wait_until_in_sync(self, topic: str) -> None:
        """Waits until every partition is served, with every node in its ISR."""

        def in_sync() -> bool:
            partitions = self.partitions(topic)
            return all(
                each["status"] and len(each["isr"]) == len(self.nodes) for each in partitions
            )

        eventually(f"every replica of {topic} to be in sync", in_sync, ASKING_PAUSE_S)

    def wait_until_replaced(self, node: Node, topic: str) -> None:
        """Waits until the others have put a node that is down out of every ISR."""
        eventually(
            f"node {node.id} to leave the ISRs of {topic}",
            lambda: all(node.id not in each["isr"] for each in self.partitions(topic)),
            ASKING_PAUSE_S,
        )

    def restart_in_turn(self, topic: str) -> None:
        """A rolling restart as an operator does it: SIGTERM, start, and wait for the ISRs."""
        for node in self.nodes:
            node.stop()
            node.start()
            self.wait_until_in_sync(topic)

    def check_replicas(self, topic: str, records: int) -> None:
        """Asserts that every node's files hold that many records, in the very same batches."""
        self.wait_until_in_sync(topic)
        first, *others = self.nodes
        for node in others:
            assert node.log_digests(topic) == first.log_digests(topic), f"on node {node.id}"
        assert first.records_by_codec(topic).total() == records

    def settled_tally(self, topic: str) -> dict[str, int]:
        """The broker's own count of a topic's records by fate, once none is in transit."""

        def settled() -> bool:
            statuses = [each["status"] for each in self.partitions(topic)]
            return all(status and status["undelivered_parcels"] == 0 for status in statuses)

        eventually(f"the outboxes of {topic} to empty", settled, ASKING_PAUSE_S)
        return dict(self._describe(topic)["tally"])

    def _describe(self, topic: str) -> dict[str, Any]:
        return dict(self.report("topic", "describe", topic))
