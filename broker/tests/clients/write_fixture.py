"""Writes a small data folder with most kinds of file and state, as a fixture for later releases.

write_fixture.py WEIRLOG ARCHIVE

broker/tests/all/fixtures.rs says what must be found in it.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from confluent_kafka import Producer

from harness.cluster import Cluster
from harness.waiting import PATIENCE_S

# Nothing may expire, however late the fixture is opened.
PIPELINE = """
[topics.orders]
partitions = 2
config = { "retention.ms" = -1 }
dead_letter = { plugin = "builtin:json-required", config.pointers = ["/id"] }
dedup = { plugin = "builtin:guid", config.pointer = "/id", window = "36500d" }

[topics."orders.dlq"]
config = { "retention.ms" = -1 }

[topics.plain]
config = { "retention.ms" = -1 }

[topics.table]
config = { "cleanup.policy" = "compact" }
dedup = { plugin = "builtin:guid", config.pointer = "/id", window = "36500d" }
"""


def add_user(cluster: Cluster) -> None:
    [node], password = cluster.nodes, "the password of admin"
    open_flags = list(node.flags)
    node.flags += ["--superuser=admin", f"--superuser-password-file={cluster.save('it', password)}"]
    node.stop()
    node.start()
    cluster.login = {"WEIRLOG_USER": "admin", "WEIRLOG_PASSWORD": password}
    cluster.weirlog("user", "create", "reader", "--password-stdin", stdin=b"the password of reader")
    cluster.weirlog("acl", "add", "reader", "--allow", "read", "--topic", "plain")
    node.flags, cluster.login = open_flags, {}
    node.stop()
    node.start()


def fill(cluster: Cluster) -> None:
    def produce(topic: str, *values: str, flags: tuple[str, ...] = ()) -> None:
        cluster.weirlog("produce", topic, *flags, stdin="\n".join(values).encode())

    cluster.apply(PIPELINE)
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        produce("plain", f'"{codec:.<2000}"', flags=("--compression", codec))
    cluster.weirlog("consume", "plain", "--from-beginning", "--group", "readers")
    rows = (f'{{"id":{number},"key":"{key}"}}' for number, key in enumerate("aab"))
    produce("table", *rows, flags=("--key-pointer", "/key"))
    cluster.weirlog("topic", "clean", "table")
    produce("orders", '{"id":1}', '{"id":2}', '{"id":3}', '{"id":1}', '"bad"')

    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": "writer"})
    producer.init_transactions(PATIENCE_S)
    for number, end in ((4, producer.abort_transaction), (5, producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce("orders", b'{"id":%d}' % number, partition=0)
        producer.flush(PATIENCE_S)
        end(PATIENCE_S)
    producer.close()

    # All that is in checkpoints, and this is above them.
    cluster.restart_in_turn("orders")
    produce("orders", '{"id":6}', '"worse"')
    cluster.nodes[0].kill()


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    is_remade = Path(member.name).name in ("cache", "reserve")
    return None if is_remade else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(binary: str, archive: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        topics = ("offsets.topic", "transaction.state.log")
        settings = {f"{topic}.num.partitions": "1" for topic in topics}
        cluster = Cluster(Path(binary), Path(folder), 1, settings)
        with cluster.running():
            add_user(cluster)
            fill(cluster)
        with tarfile.open(archive, "x:gz") as tar:
            tar.add(cluster.nodes[0].data, "data", filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])
