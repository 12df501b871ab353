"""What the parts share: the options, and warm brokers that run for as long as they are wanted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from beside import brokers
from beside.brokers import Broker
from beside.load import warm_up

WEIRLOG, KAFKA, FLOOR = "Weirlog", "Kafka", "Floor"


@dataclass(frozen=True)
class Stage:
    rounds: int
    seconds: float
    # Chooses among the rows of a part.
    match: str
    with_kafka: bool

    def wants(self, row: str) -> bool:
        return re.search(self.match, row) is not None

    @contextmanager
    def rivals(self, nodes: int) -> Iterator[dict[str, Broker]]:
        """Both run throughout, so that the JVM stays warm. Only one has a load at a time."""
        with brokers.weirlog(nodes) as weirlog:
            if not self.with_kafka:
                yield {WEIRLOG: weirlog}
                return
            with brokers.apache_kafka(nodes) as kafka:
                warm_up(kafka, self.seconds * 2)
                yield {WEIRLOG: weirlog, KAFKA: kafka}

    def turns(self, rivals: dict[str, Broker], round_index: int) -> list[tuple[str, Broker]]:
        """They take turns at going first."""
        return list(rivals.items())[:: -1 if round_index % 2 else 1]
