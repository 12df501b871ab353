"""Test hosts, each with a network namespace and a disk. Their packets pass through this process's
namespace, which holds nothing else, and all of it is gone when the process ends."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.node import Host, Node
from harness.waiting import eventually, run

DISK_BYTES = 2 << 30


def make_hosts(count: int) -> list[Host]:
    is_alone = os.getpid() == 1 and not run("ip", "-oneline", "address")
    assert is_alone, "this needs namespaces of its own; run it by `.ci/run campaign`"
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    run("ip", "link", "set", "lo", "up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    return [_make_host(number) for number in range(1, count + 1)]


def _make_host(number: int) -> Host:
    name, router, address = f"host{number}", f"10.77.{number}.1", f"10.77.{number}.2"
    for command in (
        f"netns add {name}",
        f"link add {name} type veth peer name wire netns {name}",
        f"address add {router}/24 dev {name}",
        f"link set {name} up",
        f"-n {name} address add {address}/24 dev wire",
        f"-n {name} link set wire up",
        f"-n {name} link set lo up",
        f"-n {name} route add default via {router}",
    ):
        run("ip", *command.split())
    return Host(address, [shutil.which("nsenter") or "nsenter", f"--net=/run/netns/{name}"])


@contextmanager
def dropping(selectors: Iterable[str]) -> Iterator[None]:
    """Silently drops the packets that these `ip rule` selectors match."""
    rules = [[*selector.split(), "blackhole"] for selector in selectors]
    for rule in rules:
        run("ip", "rule", "add", *rule)
    yield
    for rule in rules:
        run("ip", "rule", "del", *rule)


def give_disk(node: Node, size_bytes: int = DISK_BYTES) -> None:
    """Puts a new node's data on a file system of its own."""
    disk = node.data.with_name("disk")
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={size_bytes}", "tmpfs", disk)
    node.data = disk / "data"


@contextmanager
def full_disk(node: Node) -> Iterator[None]:
    """Takes all the free room at once, as another user of the disk might."""
    disk = node.data.parent

    def resize(size_bytes: int) -> None:
        run("mount", "--options-mode", "ignore", "-o", f"remount,size={size_bytes}", disk)

    def is_full() -> bool:
        # It fails if the node has written more meanwhile.
        with suppress(RuntimeError):
            now = os.statvfs(disk)
            resize((now.f_blocks - now.f_bfree) * now.f_frsize)
            return True
        return False

    before = os.statvfs(disk)
    eventually("the disk to fill", is_full)
    yield
    resize(before.f_blocks * before.f_frsize)
