"""Faults to plant in a sound history, one of each kind, which the checker must then find."""

from collections.abc import Callable
from dataclasses import replace

from campaign.history import Content, History, Seen
from campaign.topics import EVENTS, TABLE


def _with_events(history: History, events: list[Seen]) -> History:
    """As if every reader had found these."""
    return replace(
        history,
        followed=history.followed | {EVENTS: events},
        final=history.final | {EVENTS: events},
    )


def _appended(history: History, content: Content) -> History:
    events = history.final[EVENTS]
    place = events[-1].place
    return _with_events(history, [*events, Seen(place._replace(offset=place.offset + 1), content)])


def _lose(history: History) -> History:
    return replace(history, final=history.final | {EVENTS: history.final[EVENTS][1:]})


def _duplicate(history: History) -> History:
    return _appended(history, history.final[EVENTS][0].content)


def _reorder(history: History) -> History:
    last_partition = history.final[EVENTS][-1].place.partition
    moved = next(it for it in history.final[EVENTS] if it.place.partition == last_partition)
    rest = [each for each in history.final[EVENTS] if each != moved]
    return _appended(_with_events(history, rest), moved.content)


def _resurrect(history: History) -> History:
    kept = history.final[TABLE]
    scanned = (each for scan in history.scans for each in scan if each.place.topic == TABLE)
    gone = next(each for each in scanned if each not in kept)
    return replace(
        history, scans=[*history.scans, kept], final=history.final | {TABLE: [gone, *kept]}
    )


def _read_aborted(history: History) -> History:
    aborted = (it for it in history.sendings if it.outcome == "aborted" and it.home == EVENTS)
    return _appended(history, next(aborted).content)


def _misplace(history: History) -> History:
    return _appended(history, Content(b"nobody's", b"record"))


PLANTS: dict[str, Callable[[History], History]] = {
    "lost": _lose,
    "duplicated": _duplicate,
    "reordered": _reorder,
    "resurrected": _resurrect,
    "aborted but read": _read_aborted,
    "misplaced": _misplace,
}
