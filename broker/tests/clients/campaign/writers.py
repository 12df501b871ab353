"""Plain, idempotent and transactional producers, which note every sending and its outcome."""

import json
import random
import threading
import time
import zlib
from collections import Counter, deque
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaError, Message, Producer

from campaign.history import Content, History, Place, Sending
from campaign.topics import EVENTS, LETTERS, PARTITIONS, PLAIN, TABLE, TOPICS, WITH_DEDUP
from harness.confluent import IMPATIENT, QUICK_RECONNECT
from harness.drivers import Driver
from harness.records import Record
from harness.transactor import Placed, RefusedError, Transactor
from harness.waiting import PATIENCE_S

KEYS = 20
BAD_SHARE, RESEND_SHARE, ABORT_SHARE = 0.05, 0.1, 0.3
RECORD_PAUSE_S, TRANSACTION_PAUSE_S = 0.01, 0.3
TRANSACTION_TIMEOUT_S = 20
# Well within the window, even if the resend is held up for as long as a round may take.
RESEND_WITHIN_S = 30


class Signals:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        # With this, no outcome is waited for.
        self.failed = threading.Event()


class Writer:
    """Makes up one producer's records."""

    def __init__(self, name: str, history: History, rng: random.Random, signals: Signals) -> None:
        self._name, self._history, self._rng = name, history, random.Random(rng.random())
        self._stopping, self._failed = signals.stopping, signals.failed
        self._number = 0
        self._counts: Counter[str] = Counter()
        self._recent: deque[tuple[float, Sending]] = deque()

    def produce(self, bootstrap: str, *, is_idempotent: bool) -> None:
        """Retries each record for as long as it takes."""
        settings = {"bootstrap.servers": bootstrap, "log_level": 2, "message.timeout.ms": 0}
        settings |= {"enable.idempotence": True} if is_idempotent else {"max.in.flight": 1}
        producer = Producer(IMPATIENT | QUICK_RECONNECT | settings)
        # A plain producer's retry after a swap of the queue's partitioner could be stored again.
        topics = TOPICS if is_idempotent else (EVENTS, PLAIN)
        failures = []

        def note(each: Sending, error: KafkaError | None, message: Message) -> None:
            if error is not None:
                return failures.append(error)
            each.outcome, offset = "acknowledged", message.offset()
            each.overtaken_until = 0 if is_idempotent else self._number
            each.promised = None if offset is None else Place(each.topic, each.partition, offset)
            return None

        while not self._stopping.wait(RECORD_PAUSE_S) and not failures:
            each = self._next(self._rng.choice(topics), deletes=True)
            each.may_repeat = not is_idempotent and each.home not in WITH_DEDUP
            key, value = each.content
            producer.produce(
                each.topic, value, key, each.partition, on_delivery=partial(note, each)
            )
            producer.poll(0)
        left = producer.flush(0 if self._failed.is_set() else PATIENCE_S)
        assert (left, failures) == (0, []), f"{self._name} has records that were not taken"

    def transact(self, driver: Driver) -> None:
        """After any error a new process takes over the id, as an application's restart would."""
        while not self._failed.is_set():
            with (
                driver.transactor(self._name, timeout_s=TRANSACTION_TIMEOUT_S) as transactor,
                suppress(RefusedError),
            ):
                self._one_transaction(transactor)
                while not self._stopping.wait(TRANSACTION_PAUSE_S):
                    self._one_transaction(transactor)
                return

    def _one_transaction(self, transactor: Transactor) -> None:
        transactor.begin()
        topics = self._rng.sample(TOPICS, 2)
        sendings = [self._next(topic) for topic in topics for _ in range(4)]
        for each in sendings:
            each.transaction, each.outcome = sendings[0].number, "aborted"
        for topic in topics:
            chosen = ((it.partition, *it.content) for it in sendings if it.topic == topic)
            transactor.send(
                topic, [Placed(at, Record(key=key, value=value)) for at, key, value in chosen]
            )
        if self._rng.random() < ABORT_SHARE:
            transactor.end("abort")
            return
        for each in sendings:
            each.outcome = "unknown"
        transactor.end("commit")
        for each in sendings:
            each.outcome = "acknowledged"

    def _next(self, topic: str, *, deletes: bool = False) -> Sending:
        self._number += 1
        rng, number = self._rng, self._number
        key, record_id = f"{self._name}-{topic}-{rng.randrange(KEYS)}", f"{self._name}-{number}"
        is_bad, is_tombstone = topic in WITH_DEDUP and rng.random() < BAD_SHARE, False
        while self._recent and self._recent[0][0] < time.monotonic() - RESEND_WITHIN_S:
            self._recent.popleft()
        if topic == TABLE and deletes:
            # Each key gets four records. The last is a tombstone, for nineteen keys in twenty.
            life, age = divmod(self._counts[topic], 4)
            key, is_tombstone = f"{self._name}-{topic}-{life}", age == 3 and life % 20 != 0
        elif topic == EVENTS and self._recent and not is_bad and rng.random() < RESEND_SHARE:
            _, first = rng.choice(self._recent)
            key, record_id = (first.content.key or b"").decode(), first.id
        self._counts[topic] += 1

        fields = {"id": record_id, "number": number, "key": key, "ok": None if is_bad else True}
        value = None if is_tombstone else json.dumps(fields, separators=(",", ":")).encode()
        # Not the partitioners' hash, so most records have to move.
        partition = zlib.crc32(key.encode()) % PARTITIONS
        content, home = Content(key.encode(), value), LETTERS if is_bad else topic
        each = Sending(content, record_id, number, self._name, topic, partition, home)
        self._history.sendings.append(each)
        if home == EVENTS and record_id.endswith(f"-{number}"):
            self._recent.append((time.monotonic(), each))
        return each
