"""What is done to a cluster. A fault lasts for its block, and is then undone."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from campaign.hosts import dropping, full_disk
from campaign.topics import PARTITIONS, TOPICS, pipeline
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import PATIENCE_S, eventually

Fault = Callable[[Node], AbstractContextManager[None]]

MOVED_TOPICS = (*TOPICS, "__consumer_offsets", "__transaction_state")
PARTITION_FILES = ("*.log", "*.journal", "*index", "*.outbox", "checkpoint", "synced")
NODE_FILES = ("metadata.redb", "ids.redb", "node.json", "cache/*")
FLIPS = 4


class Faults:
    def __init__(self, cluster: Cluster, rng: random.Random) -> None:
        self._cluster, self._rng = cluster, rng
        self._repairs: list[Path] = []
        # These leave the process running and its files whole.
        self.mild: list[Fault] = [self.pause, self.cut_both_ways, self.cut_one_way, full_disk]
        # Of these there is one at a time, on a cluster that is whole, so a good copy is left.
        self.destructive: list[Fault] = [self.wipe, self.flip_partitions, self.flip_node]

    @contextmanager
    def kill(self, node: Node) -> Iterator[None]:
        node.kill()
        yield
        node.spawn()

    @contextmanager
    def pause(self, node: Node) -> Iterator[None]:
        node.pause()
        yield
        node.resume()

    @contextmanager
    def wipe(self, node: Node) -> Iterator[None]:
        with self.kill(node):
            node.wipe()
            yield

    @contextmanager
    def cut_both_ways(self, node: Node) -> Iterator[None]:
        pairs = [
            pair for other in self._some_others(node) for pair in ((node, other), (other, node))
        ]
        with dropping(f"from {source.host.ip} to {target.host.ip}" for source, target in pairs):
            yield

    @contextmanager
    def cut_one_way(self, node: Node) -> Iterator[None]:
        """It drops all packets in one direction, or only those of connections made that way."""
        is_outward, spares_answers = self._rng.random() < 0.5, self._rng.random() < 0.5

        def selector(source: Node, target: Node) -> str:
            port = self._cluster.peers[target.id].rpartition(":")[2]
            return f"from {source.host.ip} to {target.host.ip}" + f" dport {port}" * spares_answers

        others = self._some_others(node)
        with dropping(selector(node, it) if is_outward else selector(it, node) for it in others):
            yield

    @contextmanager
    def flip_partitions(self, node: Node) -> Iterator[None]:
        """It is over when the node has mended its files by itself."""
        kinds = [self._rng.choice(PARTITION_FILES) for _ in range(FLIPS)]
        flipped = [self._flip(node, f"logs/*/{kind}") for kind in ["*.log", *kinds]]
        yield
        self._repairs += [path.parent for path in flipped if path]

    @contextmanager
    def flip_node(self, node: Node) -> Iterator[None]:
        """A running node finds these only if it reads them, so it is killed in the end."""
        for _ in range(FLIPS):
            self._flip(node, self._rng.choice(NODE_FILES))
        yield
        node.kill()
        node.spawn()

    def swap(self) -> bool:
        """Like `reassign`, it runs beside the faults, and says whether it got through."""
        path = self._cluster.save("pipeline.toml", pipeline(self._rng.choice))
        with self._cluster.spawn(
            self._rng.choice(self._cluster.nodes).address, "apply", path
        ) as it:
            assert it.wait(PATIENCE_S) in (0, 1)
            return it.returncode == 0

    def reassign(self) -> bool:
        rng, ids = self._rng, [node.id for node in self._cluster.nodes]
        moves = {
            TopicPartition(topic, rng.randrange(PARTITIONS)): rng.sample(ids, 3)
            for topic in rng.sample(MOVED_TOPICS, 2)
        }
        servers = self._cluster.bootstrap
        with (
            suppress(KafkaError),
            closing(KafkaAdminClient(bootstrap_servers=servers, request_timeout_ms=5000)) as admin,
        ):
            return None in admin.alter_partition_reassignments(moves).values()
        return False

    def wait_until_whole(self) -> None:
        """Waits until the cluster has got over everything, with no help."""
        for node in self._cluster.nodes:
            node.wait_until_ready()
        while self._repairs:
            eventually(f"{self._repairs[-1]} to be mended", self._is_last_mended, pause_s=0.5)
            self._repairs.pop()
        eventually("every replica to be in sync", self._is_in_sync, pause_s=0.25)

    def _is_last_mended(self) -> bool:
        with suppress(RuntimeError):
            self._cluster.weirlog("log", "verify", self._repairs[-1])
            return True
        return not self._repairs[-1].exists()

    def _is_in_sync(self) -> bool:
        status = self._cluster.report("cluster", "status")
        is_active = (each["status"] == "active" for each in status["nodes"])
        troubles = (status[each] for each in ("under_replicated", "offline", "moves"))
        return status["controller"] is not None and all(is_active) and not any(troubles)

    def _some_others(self, node: Node) -> list[Node]:
        others = self._cluster.others(node)
        return self._rng.sample(others, self._rng.choice([1, 2, len(others), len(others)]))

    def _flip(self, node: Node, pattern: str) -> Path | None:
        """Flips one bit, unless no such file has any."""
        with suppress(FileNotFoundError, IndexError):
            path = self._rng.choice([it for it in node.data.glob(pattern) if it.stat().st_size])
            with path.open("r+b", buffering=0) as file:
                content = file.read()
                # Most of a redb file is zeros that nothing reads.
                places = (self._rng.choice(range(len(content))) for _ in range(10_000))
                at = next((at for at in places if content[at]), 0)
                file.seek(at)
                file.write(bytes([content[at] ^ 1 << self._rng.randrange(8)]))
            print(f"    flipped a bit of {path.relative_to(node.data)} at {at}")
            return path
        return None
