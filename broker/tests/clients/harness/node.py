"""Starts, kills, pauses and restarts `weirlog serve`. A node keeps its port and folder for life."""

import hashlib
import json
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from harness.records import CODECS
from harness.waiting import PATIENCE_S, eventually, run

HOST = "127.0.0.1"
# Below the ports that the kernel hands out, so nothing is given a node's port while it is down.
PORTS = range(20_000, 32_000)
# A v2 batch's length, attributes and record count. The length counts from byte 12.
BATCH_HEADER = struct.Struct(">8xi9xh34xi")
CONTROL_FLAG = 0x20
# A marker's batch ends with its key's type, 0 for an abort, and eight bytes more.
MARKER_TYPE = slice(-10, -8)

_given_ports: set[int] = set()


class Host(NamedTuple):
    """Where a node runs: its address, and the words that start a command there."""

    ip: str = HOST
    launcher: Sequence[str] = ()


LOOPBACK = Host()


def free_address(ip: str = HOST) -> str:
    """An address on which nothing listens, and which no other node was given."""
    for port in set(random.SystemRandom().sample(PORTS, 100)) - _given_ports:
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        _given_ports.add(port)
        return f"{ip}:{port}"
    raise RuntimeError(f"found no free port in {PORTS}")


class Node:
    """One broker, through all its restarts."""

    def __init__(
        self, binary: Path, folder: Path, node_id: int, flags: Sequence[str], host: Host = LOOPBACK
    ) -> None:
        folder.mkdir()
        self.id = node_id
        self.host = host
        self.address, self.http = free_address(host.ip), free_address(host.ip)
        # Whether it is ready and not paused, so that a command can be sent to it.
        self.answers = False
        self.log = folder / "stderr.log"
        self._binary = binary
        self.data = folder / "data"
        self._stdout = folder / "stdout.log"
        self.flags = [f"--node-id={node_id}", f"--listen={self.address}", f"--http={self.http}"]
        self.flags += flags
        self._process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> None:
        """Starts the process, and does not wait for it."""
        assert self._process is None, "the node is running already"
        with self._stdout.open("wb") as stdout, self.log.open("ab") as stderr:
            self._process = subprocess.Popen(
                [*self.host.launcher, self._binary, "serve", "--data-dir", self.data, *self.flags],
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
        self.answers = True

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def stop(self) -> None:
        """Stops it cleanly."""
        self._end([self], signal.SIGTERM, expected_status=0)

    def kill(self, *others: "Node") -> None:
        """As one `kill -9` of this node and the others."""
        self._end([self, *others], signal.SIGKILL, expected_status=-signal.SIGKILL)

    def wipe(self) -> None:
        """Replaces the disk of a node that is down."""
        assert self._process is None, "the node is running"
        shutil.rmtree(self.data)

    def pause(self) -> None:
        """Freezes it, with its connections open."""
        process = self._running()
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        self.answers = False

    def resume(self) -> None:
        self._running().send_signal(signal.SIGCONT)
        self.answers = True

    @property
    def pid(self) -> int:
        return self._running().pid

    def discard(self) -> None:
        """Ends it in whatever state it is."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def metrics(self) -> str:
        with urlopen(f"http://{self.http}/metrics") as response:
            return str(response.read().decode())

    def verified_ends(self, topic: str) -> dict[int, int]:
        """Checks an idle node's files, and gives each partition's next unreserved offset."""
        report = json.loads(run(self._binary, "log", "verify", "--json", self.data, env={}))
        ends = {}
        for partition in report["partitions"]:
            name, _, index = Path(partition["path"]).name.rpartition("-")
            if name == topic:
                ends[int(index)] = partition["end_offset"]
        return ends

    def records_by_codec(self, topic: str, partition: int | str = "*") -> Counter[str]:
        """Counts the stored records by their batch's codec, straight from the segment files."""
        counts: Counter[str] = Counter()
        for attributes, records, _ in self._batches(topic, partition):
            counts[CODECS[attributes & 7]] += records
        return counts

    def markers(self, topic: str) -> Counter[str]:
        """Counts each `commit` and `abort` in the files, which a cleaner may be changing."""
        while True:
            with suppress(FileNotFoundError):
                return Counter(
                    "commit" if any(batch[MARKER_TYPE]) else "abort"
                    for attributes, _, batch in self._batches(topic, "*")
                    if attributes & CONTROL_FLAG
                )

    def holds(self, topic: str, text: bytes, files: str = "*.log") -> bool:
        """Whether the text is in any of the topic's files, which a cleaner may be replacing."""
        while True:
            with suppress(FileNotFoundError):
                paths = list(self.data.glob(f"logs/{topic}-*/{files}"))
                return any(text in path.read_bytes() for path in paths)

    def log_digests(self, topic: str) -> dict[str, str]:
        """A hash of each partition's batches, wherever its segments begin and end."""
        digests = {}
        for folder in self.data.glob(f"logs/{topic}-*"):
            content = b"".join(segment.read_bytes() for segment in sorted(folder.glob("*.log")))
            digests[folder.name] = hashlib.sha256(content).hexdigest()
        return digests

    def _batches(self, topic: str, partition: int | str) -> Iterator[tuple[int, int, bytes]]:
        """The attributes, record count and bytes of each."""
        for segment in self.data.glob(f"logs/{topic}-{partition}/*.log"):
            content, at = segment.read_bytes(), 0
            while at < len(content):
                length, attributes, records = BATCH_HEADER.unpack_from(content, at)
                yield attributes, records, content[at : at + 12 + length]
                at += 12 + length

    def _running(self) -> subprocess.Popen[bytes]:
        assert self._process is not None, "the node is not running"
        status = self._process.poll()
        assert status is None, f"the node ended by itself, with status {status}"
        return self._process

    @staticmethod
    def _end(nodes: Sequence["Node"], how: signal.Signals, expected_status: int) -> None:
        processes = [node._running() for node in nodes]
        for process in processes:
            process.send_signal(how)
        for node, process in zip(nodes, processes, strict=True):
            status = process.wait(PATIENCE_S)
            node._process, node.answers = None, False
            assert status == expected_status, f"{how.name} ended node {node.id} with {status}"
