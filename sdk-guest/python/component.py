"""The component's entry: it answers plugin.wit with the class `Plugin` of plugin.py.

It runs once during the build, which keeps a snapshot of the interpreter.
"""

import io
import operator
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import policy as wit
from wit_world.imports import console

import weirlog
from weirlog.plugins import Base

T = TypeVar("T")
CLOCK_NS = 946_684_800 * 10**9


class _Console(io.TextIOBase):
    """Sends whole lines to the broker's log. During the build there is no broker."""

    is_connected = False
    _unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished[:1024] + text).split("\n")
        for line in lines if self.is_connected else ():
            console.log(_encodable(line))
        return len(text)


def _encodable(text: str) -> str:
    return text[:1024].encode(errors="replace").decode()


def _isolate() -> None:
    """The real streams and clock would trap, and `logging` uses both."""
    sys.stdout = sys.stderr = _Console()
    time.time_ns = lambda: CLOCK_NS
    time.time = lambda: CLOCK_NS / 10**9


_build_streams = sys.stdout, sys.stderr
_isolate()
try:
    from plugin import Plugin
except BaseException:
    sys.stdout, sys.stderr = _build_streams
    raise


@contextmanager
def _faults() -> Iterator[None]:
    """Gives the broker an exception's own backtrace, in place of the interpreter's."""
    try:
        yield
    except BaseException as error:
        frames = [
            f"{frame.f_code.co_qualname} ({PurePath(frame.f_code.co_filename).name}:{line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals is not globals()
        ]
        console.panic(_encodable(f"{type(error).__name__}: {error}"), frames[:-33:-1])


def _verdict(decide: Callable[[T], wit.Verdict], subject: T) -> wit.Verdict:
    try:
        return decide(subject)
    except weirlog.Reject as reason:
        return wit.Verdict_Reject(_encodable(str(reason)))


def _record(it: wit.Record) -> weirlog.Record:
    headers = [(header.key, header.value) for header in it.headers or ()]
    return weirlog.Record(it.key, it.value, headers, it.timestamp_ms, it.offset, it.seed)


def _octets(answer: bytes) -> list[int]:
    return list(bytes(memoryview(answer)))


def _whole(answer: int, least: int = 0, limit: int = 2**32) -> int:
    if not least <= operator.index(answer) < limit:
        raise OverflowError(f"the answer {answer} is out of range")
    return answer


def _place(
    plugin: weirlog.Partitioner, partitions: weirlog.Partitions, record: weirlog.Record
) -> wit.Verdict:
    return wit.Verdict_Partition(_whole(plugin.place(record, partitions)))


def _identify(plugin: weirlog.Dedup, record: weirlog.Record) -> wit.Verdict:
    found = plugin.id(record)
    return wit.Verdict_Pass() if found is None else wit.Verdict_Id(_octets(found))


def _validate(plugin: weirlog.DeadLetter, record: weirlog.Record) -> wit.Verdict:
    is_dropped = weirlog.Decision(plugin.check(record)) is weirlog.Decision.DROP
    return wit.Verdict_Drop() if is_dropped else wit.Verdict_Pass()


def _compact(plugin: weirlog.Compaction, record: weirlog.Record) -> wit.Verdict:
    it = plugin.standing(record)
    if isinstance(it, weirlog.Rank):
        group = None if it.group is None else _octets(it.group)
        return wit.Verdict_Rank(wit.Rank(group, _whole(it.rank, -(2**63), 2**63), _whole(it.keep)))
    is_dropped = weirlog.Standing(it) is weirlog.Standing.DROP
    return wit.Verdict_Drop() if is_dropped else wit.Verdict_Keep()


def _route(
    plugin: weirlog.DeadLetter, routes: wit.Routes, records: list[wit.Record]
) -> Iterator[wit.Verdict]:
    for record, it in zip(records, routes.rejections, strict=True):
        rejection = weirlog.Rejection(weirlog.Kind(it.stage.value), it.reason)
        yield wit.Verdict_Topic(_whole(plugin.route(_record(record), rejection, routes.topics)))


class Policy(exports.Policy):
    """The bindings make one for each call, so the plugin is kept on the class."""

    plugin: Base

    def kind(self) -> wit.Stage:
        return wit.Stage(Plugin.kind.value)

    def configure(self, json: str) -> wit.Fields:
        _Console.is_connected = True
        with _faults():
            try:
                Policy.plugin = weirlog.configure(Plugin, json)
                return wit.Fields(Policy.plugin.fields.value)
            except ValueError as error:
                refusal = _encodable(str(error))
        raise Err(refusal)

    def answer(self, operation: wit.Operation, records: list[wit.Record]) -> list[wit.Verdict]:
        with _faults():
            match self.plugin, operation:
                case weirlog.DeadLetter() as plugin, wit.Operation_Route(routes):
                    return list(_route(plugin, routes, records))
                case weirlog.DeadLetter() as plugin, _:
                    decide = partial(_validate, plugin)
                case weirlog.Partitioner() as partitioner, wit.Operation_Place(it):
                    decide = partial(_place, partitioner, weirlog.Partitions(it.count, it.chosen))
                case weirlog.Dedup() as dedup, _:
                    decide = partial(_identify, dedup)
                case weirlog.Compaction() as compaction, _:
                    decide = partial(_compact, compaction)
            return [_verdict(decide, _record(record)) for record in records]

    def retain(self, log: wit.Log) -> wit.Verdict:
        with _faults():
            plugin = self.plugin
            assert isinstance(plugin, weirlog.Retention)
            segments = [weirlog.Segment(**vars(segment)) for segment in log.segments]
            committed = {group.name: group.committed_offset for group in log.groups}
            seen = weirlog.Log(log.now_ms, log.start_offset, log.end_offset, segments, committed)
            return _verdict(lambda it: wit.Verdict_Start(_whole(plugin.start(it), 0, 2**63)), seen)
