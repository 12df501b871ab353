"""The outside clients together."""

from concurrent.futures import ThreadPoolExecutor

from harness.confluent import Confluent
from harness.java import Java
from harness.kcat import Kcat
from harness.records import Client, Stored


class Clients:
    """One of each, pointed at one cluster."""

    def __init__(self, bootstrap: str, java_class_path: str) -> None:
        self.confluent = Confluent(bootstrap)
        self.all: dict[str, Client] = {
            "confluent-kafka": self.confluent,
            "kcat": Kcat(bootstrap),
            "java": Java(java_class_path, bootstrap),
        }

    def read(self, topic: str) -> list[Stored]:
        """Reads a topic to its end with every client. All must get the very same."""
        with ThreadPoolExecutor() as pool:
            reads = {name: pool.submit(client.read, topic) for name, client in self.all.items()}
        stored = reads.pop("confluent-kafka").result()
        for name, read in reads.items():
            assert read.result() == stored, f"{name} and confluent-kafka read {topic} differently"
        return stored
