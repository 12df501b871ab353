"""Connections to the three nodes of a cluster, be it Kafka's or Weirlog's."""

import socket
import struct
import threading
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial

from harness.waiting import PATIENCE_S, eventually

from .protocol import Message, Protocol
from .requests import Request, alter_config, create_topics, describe_configs, new_topic

NODES = (1, 2, 3)
# Stands for the answer when the broker closes the connection instead.
CLOSED: Message = {"Closed": True}
POLL_PAUSE_S = 0.02
MARKER_TOPIC = "marker"


class Connection:
    """Has one request at a time that awaits an answer."""

    def __init__(self, protocol: Protocol, address: str) -> None:
        host, port = address.split(":")
        self._protocol = protocol
        self._socket = socket.create_connection((host, int(port)), PATIENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")
        self._correlation_id = 0
        self.api, self.version = "", 0

    def send(self, request: Request, version: int) -> "Connection":
        self.api, self.version = request.api, version
        self._correlation_id += 1
        self.send_frame(
            self._protocol.encode(request.api, version, self._correlation_id, request.body)
        )
        return self

    def send_frame(self, frame: bytes) -> None:
        self._socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive(self) -> Message:
        if (frame := self.receive_frame()) is None:
            return CLOSED
        return self._protocol.decode(self.api, self.version, self._correlation_id, frame)

    def receive_frame(self) -> bytes | None:
        try:
            size = self._stream.read(4)
        except ConnectionResetError:
            return None
        return self._stream.read(int.from_bytes(size)) if size else None

    def close(self) -> None:
        self._stream.close()
        self._socket.close()


class Brokers:
    """One side of the comparison."""

    def __init__(self, protocol: Protocol, addresses: list[str], sasl_addresses: list[str]) -> None:
        self.protocol = protocol
        self.addresses = dict(zip(NODES, addresses, strict=True))
        self.sasl_addresses = dict(zip(NODES, sasl_addresses, strict=True))
        self.versions = {
            protocol.api_names[api["ApiKey"]]: range(api["MinVersion"], api["MaxVersion"] + 1)
            for api in self.call(Request("ApiVersions"), 0)["ApiKeys"]
        }
        self._mark = 0
        self._marking = threading.Lock()
        self._verifying = threading.Lock()
        eventually("three nodes", lambda: all(map(self._knows_all, NODES)), POLL_PAUSE_S)
        self.call(create_topics(new_topic(MARKER_TOPIC)), 7)

    def connect(self, node: int) -> Connection:
        return Connection(self.protocol, self.addresses[node])

    def connect_to_log_in(self, node: int) -> Connection:
        return Connection(self.protocol, self.sasl_addresses[node])

    def call(self, request: Request, version: int, node: int = 1) -> Message:
        with closing(self.connect(node)) as connection:
            return connection.send(request, version).receive()

    def turn_for(self, request: Request) -> AbstractContextManager[object]:
        """Lets one transactional write in at a time.

        Kafka asks a coordinator about waiting writes together, and then words every refusal for the
        version of the first.
        """
        is_write = request.api in ("Produce", "TxnOffsetCommit")
        return self._verifying if is_write and "TransactionalId" in request.body else nullcontext()

    def settle(self) -> None:
        """Waits until every node has acted on every change of metadata so far.

        Nodes take changes in order, but Kafka shows one before it has acted on it. So the first
        mark proves that the changes were seen, and the second that they are done with.
        """
        needed = self._mark + 2
        with self._marking:  # Talks that wait together share their marks.
            while self._mark < needed:
                self._mark += 1
                self.call(alter_config(MARKER_TOPIC, "retention.bytes", str(self._mark)), 1)
                for node in NODES:
                    eventually(f"node {node}'s mark", partial(self._has_mark, node), POLL_PAUSE_S)

    def _has_mark(self, node: int) -> bool:
        answer = self.call(describe_configs(MARKER_TOPIC, ["retention.bytes"]), 4, node)
        return any(each["Value"] == str(self._mark) for each in answer["Results"][0]["Configs"])

    def _knows_all(self, node: int) -> bool:
        return len(self.call(Request("Metadata"), 1, node)["Brokers"]) == len(NODES)
