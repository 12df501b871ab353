"""Accepts JSON objects that have a field, and sends unreadable values to a topic of their own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from weirlog import DeadLetter, Decision, Fields, Kind, Record, Reject, Rejection

UNREADABLE = "the value is not a JSON object"


@dataclass
class Plugin(DeadLetter):
    """The stage's `config` table."""

    required: str = "customer"

    fields = Fields.VALUE

    def check(self, record: Record) -> Decision:
        if record.value is None:
            return Decision.ACCEPT
        if record.value == b"":
            return Decision.DROP
        try:
            # Python would also read NaN and Infinity, which `int` refuses.
            value = json.loads(record.value.decode(), parse_constant=int)
        except ValueError:
            value = None
        if not isinstance(value, dict):
            raise Reject(UNREADABLE)
        if value.get(self.required) is None:
            raise Reject(f"the field {self.required} is missing")
        return Decision.ACCEPT

    def route(self, record: Record, rejection: Rejection, topics: Sequence[str]) -> int:
        return len(topics) - 1 if rejection == Rejection(Kind.DEAD_LETTER, UNREADABLE) else 0
