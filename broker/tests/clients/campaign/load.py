"""Runs the writers and the scans, each on a thread."""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from campaign.history import History
from campaign.readers import keep_scanning
from campaign.writers import Signals, Writer
from harness.drivers import TUNABLE, Driver
from harness.waiting import PATIENCE_S, eventually


@contextmanager
def writing(
    bootstrap: str, drivers: dict[str, Driver], history: History, rng: random.Random
) -> Iterator[Callable[[], None]]:
    """Gives a function that waits until every writer has another acknowledgement."""
    signals = Signals()
    names = ["plain", "idempotent", *TUNABLE]
    plain, idempotent, *transactional = (Writer(name, history, rng, signals) for name in names)
    pool = ThreadPoolExecutor(len(names) + 1)
    jobs = [
        pool.submit(plain.produce, bootstrap, is_idempotent=False),
        pool.submit(idempotent.produce, bootstrap, is_idempotent=True),
        pool.submit(keep_scanning, bootstrap, history, signals.stopping),
    ]
    for name, writer in zip(TUNABLE, transactional, strict=True):
        jobs.append(pool.submit(writer.transact, drivers[name]))

    def wait_for_writes() -> None:
        since = len(history.sendings)

        def all_have_written() -> bool:
            assert not [job.result() for job in jobs if job.done()]
            served = {it.writer for it in history.sendings[since:] if it.outcome == "acknowledged"}
            return len(served) == len(names)

        eventually("a write of each producer", all_have_written, pause_s=0.1)

    try:
        wait_for_writes()
        yield wait_for_writes
        signals.stopping.set()
        for job in jobs:
            job.result(2 * PATIENCE_S)
    finally:
        signals.stopping.set()
        signals.failed.set()
