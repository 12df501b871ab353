"""Stands between a command and its node, so that a test can act at a chosen request."""

import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase

from harness.node import HOST, Node

LENGTH = struct.Struct(">i")
API_KEY = struct.Struct(">4xh")


def read_frame(stream: BufferedIOBase) -> bytes:
    """A request or an answer with its length, or nothing at the end."""
    length = stream.read(LENGTH.size)
    return length and length + stream.read(LENGTH.unpack(length)[0])


@contextmanager
def relay(node: Node, passes_answer: Callable[[int], bool]) -> Iterator[str]:
    """Gives an address. `passes_answer` gets the key of each request that has just gone on to the
    node. If it says no, the command waits for that answer for as long as it lives."""
    host, port = node.address.split(":")

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((host, int(port))) as far, far.makefile("rb") as answers:
                while request := read_frame(self.rfile):
                    far.sendall(request)
                    if passes_answer(API_KEY.unpack_from(request)[0]):
                        self.wfile.write(read_frame(answers))

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"{HOST}:{server.server_address[1]}"
        finally:
            server.shutdown()
