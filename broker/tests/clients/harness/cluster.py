"""Starts, kills, pauses and restarts `weirlog serve`. A node keeps its port and folder for life."""

import json
import os
import random
import signal
import socket
import struct
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.records import CODECS
from harness.waiting import PATIENCE_S, eventually, run

HOST = "127.0.0.1"
# Below the ports that the kernel hands out, so nothing is given a node's port while it is down.
PORTS = range(20_000, 32_000)
# A v2 batch's length, attributes and record count. The length counts from byte 12.
BATCH_HEADER = struct.Struct(">8xi9xh34xi")


def free_port() -> int:
    """A port on which nothing listens."""
    for port in random.SystemRandom().sample(PORTS, 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port
    raise RuntimeError(f"found no free port in {PORTS}")


class Node:
    """One broker, through all its restarts."""

    def __init__(self, binary: Path, folder: Path, node_id: int, flags: Sequence[str]) -> None:
        folder.mkdir()
        self.address = f"{HOST}:{free_port()}"
        self.log = folder / "stderr.log"
        self._binary = binary
        self._data = folder / "data"
        self._stdout = folder / "stdout.log"
        self._flags = ["--node-id", str(node_id), "--listen", self.address, "--http", "off", *flags]
        self._process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> None:
        """Starts the process, and does not wait for it."""
        assert self._process is None, "the node is running already"
        with self._stdout.open("wb") as stdout, self.log.open("ab") as stderr:
            self._process = subprocess.Popen(
                [self._binary, "serve", "--data-dir", self._data, *self._flags],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={"RUST_BACKTRACE": "1"},
            )

    def wait_until_ready(self) -> None:
        eventually(
            f"{self.address} to be ready",
            lambda: self._running() and "Weirlog is ready" in self._stdout.read_text(),
        )

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def stop(self) -> None:
        """Stops it cleanly."""
        self._end(signal.SIGTERM, expected_status=0)

    def kill(self) -> None:
        """As `kill -9`."""
        self._end(signal.SIGKILL, expected_status=-signal.SIGKILL)

    def pause(self) -> None:
        """Freezes it, with its connections open."""
        process = self._running()
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)

    def resume(self) -> None:
        self._running().send_signal(signal.SIGCONT)

    def discard(self) -> None:
        """Ends it in whatever state it is."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def verified_ends(self, topic: str) -> dict[int, int]:
        """Checks a stopped node's files, and gives each partition's next unreserved offset."""
        report = json.loads(run(self._binary, "log", "verify", "--json", self._data, env={}))
        ends = {}
        for partition in report["partitions"]:
            name, _, index = Path(partition["path"]).name.rpartition("-")
            if name == topic:
                ends[int(index)] = partition["end_offset"]
        return ends

    def records_by_codec(self, topic: str, partition: int | str = "*") -> Counter[str]:
        """Counts the stored records by their batch's codec, straight from the segment files."""
        counts: Counter[str] = Counter()
        for segment in self._data.glob(f"logs/{topic}-{partition}/*.log"):
            content, at = segment.read_bytes(), 0
            while at < len(content):
                length, attributes, records = BATCH_HEADER.unpack_from(content, at)
                counts[CODECS[attributes & 7]] += records
                at += 12 + length
        return counts

    def _running(self) -> subprocess.Popen[bytes]:
        assert self._process is not None, "the node is not running"
        status = self._process.poll()
        assert status is None, f"the node ended by itself, with status {status}"
        return self._process

    def _end(self, how: signal.Signals, expected_status: int) -> None:
        process = self._running()
        process.send_signal(how)
        status = process.wait(PATIENCE_S)
        self._process = None
        assert status == expected_status, f"{how.name} ended the node with status {status}"


class Cluster:
    """A test's nodes, and the commands that reach them."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.nodes: list[Node] = []
        self._binary = binary
        self._folder = folder

    def add_node(self, *flags: str) -> Node:
        """A node with the next id and these `serve` flags. It is not started."""
        node_id = len(self.nodes) + 1
        self.nodes.append(Node(self._binary, self._folder / f"node-{node_id}", node_id, flags))
        return self.nodes[-1]

    def start(self) -> None:
        """Spawns all before waiting for any, since a node may need the others to be ready."""
        for node in self.nodes:
            node.spawn()
        for node in self.nodes:
            node.wait_until_ready()

    @property
    def bootstrap(self) -> str:
        return ",".join(node.address for node in self.nodes)

    def weirlog(self, *args: str | Path) -> bytes:
        """Runs a client command against the first node."""
        return run(self._binary, *args, env={"WEIRLOG_BOOTSTRAP": self.nodes[0].address})

    def create(self, topic: str, partitions: int = 1) -> None:
        self.weirlog("topic", "create", topic, "--partitions", str(partitions))

    def apply(self, pipeline: str) -> None:
        """Applies a pipeline file with this text."""
        path = self._folder / "pipeline.toml"
        path.write_text(pipeline)
        self.weirlog("apply", path)

    def settled_tally(self, topic: str) -> dict[str, int]:
        """The broker's own count of a topic's records by fate, once none is in transit."""

        def settled() -> bool:
            statuses = [each["status"] for each in self._describe(topic)["partitions"]]
            return all(status and status["undelivered_parcels"] == 0 for status in statuses)

        eventually(f"the outboxes of {topic} to empty", settled)
        return dict(self._describe(topic)["tally"])

    def _describe(self, topic: str) -> dict[str, Any]:
        return dict(json.loads(self.weirlog("topic", "describe", topic, "--json")))
