"""The orders example under a steady stream of good, repeated and bad records."""

import itertools
import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.cluster import Cluster
from harness.confluent import Confluent, Settings
from harness.jvm import REPOSITORY
from harness.records import Record

CUSTOMERS = ("acme", "acme", "birch", "cedar", "dune", "elm", "fjord", "grove")


def order(number: int) -> Record:
    """Every tenth is the one before it again, and every twenty-fifth has no customer."""
    number -= number % 10 == 9
    fields = {"id": f"o-{number}", "customer": CUSTOMERS[number % len(CUSTOMERS)]}
    if number % 25 == 0:
        del fields["customer"]
    return Record(key=b"o-%d" % number, value=json.dumps(fields).encode())


@contextmanager
def flowing(cluster: Cluster, settings: Settings, *other_topics: str) -> Iterator[None]:
    """The other topics get one order for each fifty."""
    cluster.weirlog("apply", REPOSITORY / "examples" / "orders" / "pipeline.toml")
    ended = threading.Event()

    def produce() -> None:
        with Confluent(cluster.bootstrap).sender(settings) as sender:
            for first in itertools.count(step=50):
                for number in range(first, first + 50):
                    sender.send("orders", order(number))
                for topic in other_topics:
                    sender.send(topic, order(first))
                sender.flush()
                if ended.wait(0.1):
                    return

    with ThreadPoolExecutor(1) as pool:
        producing = pool.submit(produce)
        try:
            yield
        finally:
            ended.set()
        producing.result()
