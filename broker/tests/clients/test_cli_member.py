"""`weirlog consume --group` shares a group with each client, as its leader and as a follower."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from conftest import required_path
from harness.admin import Admin
from harness.clients import Clients
from harness.cluster import Cluster
from harness.drivers import Driver, side_by_side
from harness.records import Record
from harness.waiting import PATIENCE_S, eventually

PARTITIONS = range(4)
ASKING_PAUSE_S = 0.5


@contextmanager
def cli_member(cluster: Cluster, name: str, output: Path) -> Iterator[None]:
    """A member of the group of that name, on the topic of that name."""
    flags = ["--group", name, "--from-beginning", "--follow", "--bootstrap", cluster.bootstrap]
    command = [str(required_path("WEIRLOG_BIN")), "consume", name, *flags]
    with output.open("wb") as stdout, subprocess.Popen(command, stdout=stdout) as process:
        try:
            yield
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize("leader", ["weirlog", "client"])
def test_the_command_and_a_client_each_read_their_own_half(
    cluster: Cluster,
    drivers: dict[str, Driver],
    clients: Clients,
    admin: Admin,
    tmp_path: Path,
    leader: str,
) -> None:
    def divided(name: str, count: int) -> dict[int, str]:
        """Waits until this many members have even shares, and gives each partition's client."""
        owners: dict[int, str] = {}

        def is_even() -> bool:
            owners.clear()
            if len(admin.group(name).members) != count:
                return False
            members = json.loads(cluster.weirlog("group", "describe", name, "--json"))["members"]
            shares = [(each["client_id"], each["assignment"].get(name, [])) for each in members]
            owners.update({index: client for client, share in shares for index in share})
            sizes = [len(share) for _, share in shares]
            return sorted(owners) == list(PARTITIONS) and sizes == [len(owners) // count] * count

        eventually(f"{count} members of {name} to have even shares", is_even, ASKING_PAUSE_S)
        return owners

    def check(name: str) -> None:
        cluster.create(name, len(PARTITIONS))
        cluster.weirlog("group", "reset", name, "--topic", name, "--to-earliest")
        output = tmp_path / f"{name}.out"
        with ExitStack() as stack:
            if leader == "weirlog":
                stack.enter_context(cli_member(cluster, name, output))
                divided(name, 1)
            member = stack.enter_context(drivers[name].member(name, name))
            if leader == "client":
                divided(name, 1)
                stack.enter_context(cli_member(cluster, name, output))
            owners = divided(name, 2)
            with clients.confluent.sender() as sender:
                for index in PARTITIONS:
                    sender.send(name, Record(key=b"k", value=b"%d" % index), index)
                sender.flush()
            ends = dict.fromkeys(PARTITIONS, 1)
            eventually("a commit", lambda: admin.committed(name, name) == ends, ASKING_PAUSE_S)
            member.wait_until("reads its half", lambda: len(member.reads) >= len(PARTITIONS) // 2)
            read = sorted(each.partition for each in member.reads)

        printed = sorted(map(int, output.read_text().split()))
        assert printed == [index for index in PARTITIONS if owners[index] == "weirlog-cli"]
        assert sorted(printed + read) == list(PARTITIONS)

    side_by_side(check, drivers)
