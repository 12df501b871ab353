"""Stands between a client and every node, and loses a write's answer so that it is retried."""

import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.cluster import Cluster
from harness.node import HOST
from harness.relay import API_KEY, read_frame

PRODUCE_KEY = 0
PORT = struct.Struct(">i")


class LossyNetwork:
    """Its own addresses replace the nodes' in every answer, so a client never goes round it."""

    def __init__(self, cluster: Cluster) -> None:
        self._exits = ExitStack()
        self._losses_due = threading.Semaphore(0)
        ports = [int(address.split(":")[1]) for address in cluster.bootstrap.split(",")]
        self._relays = {port: self._listen(port) for port in ports}
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in self._relays.values())

    @contextmanager
    def losing_an_answer(self) -> Iterator[None]:
        """The next Produce is carried out, and its connection closes in place of the answer."""
        self._losses_due.release()
        yield
        assert not self._losses_due.acquire(blocking=False), "no answer was lost"

    def close(self) -> None:
        self._exits.close()

    def _listen(self, node_port: int) -> int:
        carry = self._carry

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(ConnectionError), socket.create_connection((HOST, node_port)) as node:
                    carry(self.request, node)

        server = self._exits.enter_context(socketserver.ThreadingTCPServer((HOST, 0), Handler))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        self._exits.callback(server.shutdown)
        return server.server_address[1]

    def _carry(self, client: socket.socket, node: socket.socket) -> None:
        with client.makefile("rb") as requests, node.makefile("rb") as answers:
            while request := read_frame(requests):
                node.sendall(request)
                answer = read_frame(answers)
                is_write = API_KEY.unpack_from(request)[0] == PRODUCE_KEY
                if not answer or (is_write and self._losses_due.acquire(blocking=False)):
                    return
                for ports in self._relays.items():
                    real, relayed = (HOST.encode() + PORT.pack(port) for port in ports)
                    answer = answer.replace(real, relayed)
                client.sendall(answer)
