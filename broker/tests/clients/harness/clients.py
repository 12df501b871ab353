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
            first, *others = pool.map(lambda client: client.read(topic), self.all.values())
        first_name, *other_names = self.all
        for name, other in zip(other_names, others, strict=True):
            assert other == first, f"{name} and {first_name} read {topic} differently"
        return first
