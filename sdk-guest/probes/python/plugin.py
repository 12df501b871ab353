import logging
from dataclasses import dataclass

from weirlog import DeadLetter, Decision, Record, Reject, murmur2

logging.basicConfig(format="%(message)s")


def explode(offset: int) -> None:
    raise ArithmeticError(f"boom at {offset}")


def describe(data: bytes | None) -> str:
    return "null" if data is None else f"{len(data)}/{murmur2(data[-64:])}"


@dataclass
class Plugin(DeadLetter):
    word: str

    def check(self, record: Record) -> Decision:
        if record.key == b"panic":
            explode(record.offset)
        if record.key == b"log":
            logging.warning(self.word)
        pairs = [(record.key, record.value), *record.headers]
        text = " ".join(f"{describe(key)}={describe(value)}" for key, value in pairs)
        raise Reject(f"{record.timestamp_ms} {record.offset} {record.seed} {text}")
