"""The five kinds of plugin, and how one is made from its config."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import ClassVar, TypeVar, Union, get_args, get_origin

from .values import Decision, Fields, Kind, Log, Partitions, Rank, Record, Rejection, Standing


class Base:
    """What every plugin has."""

    kind: ClassVar[Kind]
    fields: ClassVar[Fields] = Fields.ALL
    """The parts of a record that it reads. The others are None, and fewer are faster."""


class Partitioner(Base, ABC):
    """Chooses each record's partition."""

    kind = Kind.PARTITIONER

    @abstractmethod
    def place(self, record: Record, partitions: Partitions) -> int:
        """A partition below `partitions.count`."""


class Dedup(Base, ABC):
    """Derives the id by which the broker finds duplicates."""

    kind = Kind.DEDUP

    @abstractmethod
    def id(self, record: Record) -> bytes | None:
        """1 to 256 bytes, or None to store the record unchecked."""


class DeadLetter(Base, ABC):
    """Validates records, and routes the dead letters of every stage."""

    kind = Kind.DEAD_LETTER

    @abstractmethod
    def check(self, record: Record) -> Decision:
        """Accepts, drops or rejects a record."""

    def route(self, record: Record, rejection: Rejection, topics: Sequence[str]) -> int:
        """The index in `topics` of the one that gets this dead letter."""
        return 0


class Retention(Base, ABC):
    """Chooses where each partition's log starts."""

    kind = Kind.RETENTION

    @abstractmethod
    def start(self, log: Log) -> int:
        """The first offset to keep, from `log.start_offset` to `log.end_offset` inclusive."""


class Compaction(Base, ABC):
    """Decides which records outlive compaction."""

    kind = Kind.COMPACTION

    @abstractmethod
    def standing(self, record: Record) -> Standing | Rank:
        """How a record stands."""


P = TypeVar("P", bound=Base)


def _fits(value: object, annotation: object) -> bool:
    """Whether JSON's value is of that type. A type that JSON lacks is left to the plugin."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, it) for it in arguments)
    if origin in (list, tuple, set, frozenset, Sequence):
        item = arguments[0] if len(arguments) == 1 else object
        return isinstance(value, list) and all(_fits(it, item) for it in value)
    if origin in (dict, Mapping):
        item = arguments[-1] if arguments else object
        return isinstance(value, dict) and all(_fits(it, item) for it in value.values())
    if origin is float:
        return type(value) in (float, int)
    return origin not in (str, int, bool, NoneType) or type(value) is origin


def configure(plugin: type[P], config_json: str) -> P:
    """Makes a plugin as the broker does. A ValueError, from `__post_init__` too, is a refusal."""
    config = json.loads(config_json)
    parameters = inspect.signature(plugin, eval_str=True).parameters
    for key, value in config.items():
        if key not in parameters:
            raise ValueError(f"unknown key `{key}`")
        wanted = parameters[key].annotation
        if not _fits(value, wanted):
            raise ValueError(f"`{key}` must be of type {inspect.formatannotation(wanted)}")
    for key, parameter in parameters.items():
        if key not in config and parameter.default is parameter.empty:
            raise ValueError(f"`{key}` is missing")
    return plugin(**config)
