"""Nine clients behind one interface. Each has a small program, its driver, with these commands:

produce BOOTSTRAP TOPIC [SETTING=VALUE]...
    Reads lines of `KEY VALUE`, and sends what it has at each empty line. The client picks the
    partitions. Fails unless the client reports success for every record.
consume BOOTSTRAP TOPIC GROUP [SETTING=VALUE]...
    Is a member of the group until its input ends, and prints `record PARTITION OFFSET KEY VALUE`.
transact BOOTSTRAP ID TIMEOUT_MS [TOPIC GROUP]
    Is a transactional producer, as harness/transactor.py describes. Only those in TUNABLE have it.

A key or value is a word, or NULL. A driver keeps its client's defaults, except that a new group
starts from the earliest offset. All take `isolation.level`. Those in TUNABLE also take other
settings under librdkafka's names, and then print `assigned PARTITION` and `revoked PARTITION`. With
`enable.auto.commit=false` they commit after each poll, and print `committed PARTITION OFFSET` once
that is acknowledged. They and kcat also take the settings of a login, from harness/security.py.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from harness import java
from harness.member import NULL, Member
from harness.records import Record
from harness.transactor import Transactor
from harness.waiting import PATIENCE_S, run

SOURCES = Path(__file__).parents[1]
TUNABLE = ("java", "confluent-kafka", "franz-go")


@dataclass(frozen=True)
class Driver:
    """One client, pointed at one cluster. Its members' output goes to the folder."""

    name: str
    program: Sequence[str | Path]
    bootstrap: str
    folder: Path
    login: Mapping[str, str] = field(default_factory=dict)

    def produce(self, topic: str, *batches: Sequence[Record]) -> None:
        lines = b"".join(_encode(batch) + b"\n" for batch in batches)
        run(*self.program, "produce", self.bootstrap, topic, *self._words(None), stdin=lines)

    def member(
        self, topic: str, group: str, settings: Mapping[str, str] | None = None
    ) -> closing[Member]:
        command = [*self.program, "consume", self.bootstrap, topic, group, *self._words(settings)]
        return closing(Member(self.name, command, self.folder))

    def transactor(
        self, transactional_id: str, *topic_and_group: str, timeout_s: int = 2 * PATIENCE_S
    ) -> closing[Transactor]:
        """By default a test gives up before a timeout can end a transaction that is stuck."""
        assert self.name in TUNABLE, f"the driver of {self.name} has no transactions"
        args = [self.bootstrap, transactional_id, str(timeout_s * 1000), *topic_and_group]
        return closing(Transactor(self.name, [*self.program, "transact", *args], self.folder))

    def _words(self, settings: Mapping[str, str] | None) -> list[str]:
        unknown = set() if self.name in TUNABLE else set(settings or {}) - {"isolation.level"}
        assert not unknown, f"the driver of {self.name} does not take {unknown}"
        return [f"{name}={value}" for name, value in {**self.login, **(settings or {})}.items()]


class KcatDriver(Driver):
    """kcat is a program already, and its flags give the same formats."""

    def produce(self, topic: str, *batches: Sequence[Record]) -> None:
        for batch in batches:
            flags = ["-b", self.bootstrap, "-P", "-t", topic, "-K", " "]
            flags += [f"-X{word}" for word in self._words(None)]
            assert all(each.key and each.value for each in batch), "kcat would send NULL as text"
            run(*self.program, *flags, stdin=_encode(batch))

    def member(
        self, topic: str, group: str, settings: Mapping[str, str] | None = None
    ) -> closing[Member]:
        flags = ["-b", self.bootstrap, "-X", "auto.offset.reset=earliest"]
        flags += [f"-X{word}" for word in self._words(settings)]
        flags += ["-u", "-Z", "-f", r"record %p %o %k %s\n", "-G", group, topic]
        return closing(Member(self.name, [*self.program, *flags], self.folder, reads_input=False))


def all_drivers(
    java_class_path: str, go_programs: Path, bootstrap: str, folder: Path
) -> dict[str, Driver]:
    programs: dict[str, Sequence[str | Path]] = {
        "java": java.command(java_class_path, main="Driver"),
        "confluent-kafka": [sys.executable, SOURCES / "python/with_confluent_kafka.py"],
        "kafka-python": [sys.executable, SOURCES / "python/with_kafka_python.py"],
        "aiokafka": [sys.executable, SOURCES / "python/with_aiokafka.py"],
        "kafkajs": ["node", SOURCES / "js/driver.js"],
        "franz-go": [go_programs / "driver", "franz-go"],
        "sarama": [go_programs / "driver", "sarama"],
        "kafka-go": [go_programs / "driver", "kafka-go"],
    }
    drivers = {name: Driver(name, program, bootstrap, folder) for name, program in programs.items()}
    return drivers | {"kcat": KcatDriver("kcat", ["kcat"], bootstrap, folder)}


def side_by_side(check: Callable[[str], object], cases: Iterable[str]) -> None:
    """Checks all cases at once, since clients mostly wait. Reports each that fails."""
    cases = list(cases)
    with ThreadPoolExecutor(len(cases)) as pool:
        outcomes = {case: pool.submit(check, case) for case in cases}
    failures = {case: error for case, each in outcomes.items() if (error := each.exception())}
    if failures:
        raise BaseExceptionGroup(f"failed with {', '.join(failures)}", list(failures.values()))


def _encode(batch: Sequence[Record]) -> bytes:
    return b"".join(b"%s %s\n" % (each.key or NULL, each.value or NULL) for each in batch)
