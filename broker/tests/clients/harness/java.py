"""Apache Kafka's own client, through java/JavaClient.java, which describes the line format."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.records import Record, Stored, by_partition
from harness.waiting import run

SOURCES = Path(__file__).parents[1] / "java"
# Each run is short, so starting quickly matters more than running quickly.
JVM_FLAGS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m")
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"


def compile_client(jars: Path, classes: Path) -> str:
    """Gives the class path that runs the programs."""
    class_path = os.pathsep.join(map(str, [classes, jars / "*"]))
    run("javac", "-cp", class_path, "-d", classes, *SOURCES.glob("*.java"))
    return class_path


def place(class_path: str, keys: Sequence[bytes], partitions: int) -> dict[bytes, int]:
    """Each key's partition, by the client's own murmur2."""
    answers = _run(class_path, ["place", str(partitions)], map(_encode, keys))
    return dict(zip(keys, map(int, answers), strict=True))


class Java:
    """Runs the program once for each call."""

    def __init__(self, class_path: str, bootstrap: str) -> None:
        self._class_path = class_path
        self._bootstrap = bootstrap

    def produce(
        self, topic: str, partition: int, records: Sequence[Record], *, codec: str, acks: str
    ) -> None:
        args = ["produce", self._bootstrap, topic, str(partition), codec, acks]
        _run(self._class_path, args, map(_encode_record, records))

    def read(self, topic: str) -> list[Stored]:
        lines = _run(self._class_path, ["consume", self._bootstrap, topic])
        return by_partition([_decode_record(line) for line in lines])


def command(class_path: str, *args: str, main: str = "JavaClient") -> list[str]:
    return ["java", *JVM_FLAGS, QUIET, "-cp", class_path, main, *args]


def _run(class_path: str, args: Sequence[str], lines: Iterable[str] = ()) -> list[str]:
    stdin = "".join(f"{line}\n" for line in lines).encode()
    return run(*command(class_path, *args), stdin=stdin).decode().splitlines()


def _encode(content: bytes | None) -> str:
    return "null" if content is None else f"x{content.hex()}"


def _decode(word: str) -> bytes | None:
    return None if word == "null" else bytes.fromhex(word[1:])


def _encode_record(record: Record) -> str:
    headers = (part for name, value in record.headers for part in (name.encode(), value))
    return " ".join(map(_encode, [record.key, record.value, *headers]))


def _decode_record(line: str) -> Stored:
    partition, offset, timestamp_ms, *words = line.split(" ")
    key, value, *parts = map(_decode, words)
    names = ((name or b"").decode() for name in parts[::2])
    record = Record(key=key, value=value, headers=tuple(zip(names, parts[1::2], strict=True)))
    return Stored(int(partition), int(offset), int(timestamp_ms), record)
