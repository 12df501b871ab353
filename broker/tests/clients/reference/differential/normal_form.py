"""Flattens an answer into facts, and takes out only what two correct clusters need not share.

That is: generated ids, ports, paths, clock times, disk space, which node was picked for a role,
the wording of messages, and the order of lists whose items carry their own names.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from uuid import UUID

from .batches import HOUR_MS, read_batches
from .protocol import NO_ID, Message
from .requests import UNKNOWN

# A path such as `Topics[$].Partitions[0].ErrorCode`, and its value. `$` is the talk's name.
Facts = dict[str, str]

NAMING = (
    *(
        "Name",
        "Topic",
        "TopicName",
        "TopicId",
        "ResourceName",
        "GroupId",
        "Key",
        "MemberId",
        "ApiKey",
    ),
    *("Index", "Partition", "PartitionIndex", "PartitionId", "NodeId", "BrokerId"),
    *("TransactionalId", "ProducerId", "User", "Mechanism", "EntityType", "Operation"),
)
ORDERED = {"Synonyms"}
UNORDERED_VALUES = {
    *("IsrNodes", "AddingReplicas", "RemovingReplicas"),
    *("Partitions", "PartitionIds", "UnknownStateFilters"),
}
WORDING = {"ErrorMessage", "BatchIndexErrorMessage"}
# These keep their value only where it means "none": null, empty or negative.
ARBITRARY = {
    *("ClusterId", "ControllerId", "ProducerId", "FinalizedFeaturesEpoch"),
    *("Documentation", "LogDir", "TotalBytes", "UsableBytes"),
}
PRODUCERS = {"Producer", "ProducerId", "PreviousProducerId"}
TIMES = {
    *("LogAppendTimeMs", "Timestamp", "BaseTimestamp", "MaxTimestamp", "LastTimestamp"),
    *("TransactionStartTimeMs", "TransactionStartTimestampMs", "TransactionLastUpdateTimestampMs"),
}
RANDOM_PART = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")


class Normaliser:
    """Numbers ids as they appear, so that using the wrong one still shows."""

    def __init__(self, addresses: Mapping[int, str], api_names: Mapping[int, str]) -> None:
        self.addresses = addresses
        self._api_names = api_names
        self._aliases: dict[object, str] = {NO_ID: "no id", UNKNOWN.id: "unknown id"}
        self.producers: dict[int, str] = {}

    def alias(self, generated: object) -> str:
        return self._aliases.setdefault(generated, f"id {len(self._aliases) - 1}")

    def facts(self, api: str, answer: Message, talk_name: str) -> Facts:
        return {
            path.replace(talk_name, "$"): value.replace(talk_name, "$")
            for path, value in self._struct(api, "", answer)
        }

    def _struct(self, api: str, prefix: str, struct: Message) -> Iterator[tuple[str, str]]:
        for name, value in self._placed(api, struct).items():
            if name == "Records" and isinstance(value, bytes):
                name, value = "Batches", read_batches(value)
            if isinstance(value, dict):
                yield from self._struct(api, f"{prefix}{name}.", value)
            elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
                yield prefix + name, "a list"
                seen: Counter[str] = Counter()
                for index, item in enumerate(value):
                    key = str(index) if name in ORDERED else self._key(item, index)
                    seen[key] += 1
                    path = f"{prefix}{name}[{key}{'+' * (seen[key] - 1)}]"
                    yield path, "present"
                    yield from self._struct(api, f"{path}.", item)
            elif name not in WORDING:
                yield prefix + name, self._value(name, value)

    def _placed(self, api: str, struct: Message) -> Message:
        """Takes out a port if it is the node's own, and which node is a coordinator."""
        if struct.get("ErrorCode") and struct.get("ProducerId") == 0:
            return struct | {"ProducerId": "unset"}  # Some talk's producer may have that id.
        node = struct.get("NodeId") or struct.get("BrokerId") or -1
        if "Port" not in struct or self.addresses.get(node) != "{Host}:{Port}".format(**struct):
            return struct
        chosen = {"NodeId": "some"} if api == "FindCoordinator" else {}
        return struct | {"Port": "its own"} | chosen

    def _key(self, item: Message, index: int) -> str:
        names = (self._value(name, item[name]) for name in NAMING if item.get(name) is not None)
        return next(names, str(index))

    def _value(self, name: str, value: object) -> str:
        match value:
            case UUID():
                return self.alias(value)
            case str() if name in ("MemberId", "Leader") and RANDOM_PART.search(value):
                return RANDOM_PART.sub(self.alias(value), value)
            case str() if name in ARBITRARY and value:
                return "some"
            case int() if name in PRODUCERS and value in self.producers:
                return self.producers[value]
            case int() if name in ARBITRARY and value >= 0:
                return "some"
            case int() if name == "SessionId" and value != 0:
                return self.alias(value)
            case int() if name == "ApiKey":
                return self._api_names[value]
            case int() if name in TIMES and abs(value - time.time() * 1000) < HOUR_MS / 4:
                return "now"
            case list() if name in UNORDERED_VALUES:
                return str(sorted(value))
        return str(value)
