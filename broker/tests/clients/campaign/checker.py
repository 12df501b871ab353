"""Finds what a history shows against the guarantees. All its reads are `read_committed`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from campaign.history import Content, History, Place, Seen, Sending
from campaign.topics import TABLE


def check(history: History) -> dict[str, list[str]]:
    """The findings of each kind that has any."""
    checker = Checker(history)
    findings = {
        "lost": checker.lost(),
        "duplicated": checker.duplicated(),
        "reordered": checker.reordered(),
        "resurrected": checker.resurrected(),
        "aborted but read": checker.aborted_but_read(),
        "misplaced": checker.misplaced(),
    }
    return {kind: found for kind, each in findings.items() if (found := list(each))}


class Checker:
    def __init__(self, history: History) -> None:
        self._history = history
        self._sendings = {each.content: each for each in history.sendings}
        self._seen = sorted(
            set(chain(*history.followed.values(), *history.scans, *history.final.values())),
            key=lambda each: each.place,
        )

    def _known(self) -> Iterator[tuple[Place, Sending]]:
        for place, content in self._seen:
            if content in self._sendings:
                yield place, self._sendings[content]

    def _ids(self, reads: list[Seen]) -> set[str]:
        return {self._sendings[it.content].id for it in reads if it.content in self._sendings}

    def lost(self) -> Iterator[str]:
        """G1: what was acknowledged is read, and so is all of a transaction if any of it is."""
        landed = {(each.writer, each.transaction) for _, each in self._known()}
        latest = {it.content.key: it for it in self._history.sendings if it.outcome != "aborted"}
        owed = defaultdict(list)
        for each in self._history.sendings:
            has_landed = each.transaction is not None and (each.writer, each.transaction) in landed
            is_owed = each.outcome == "acknowledged" or (each.outcome == "unknown" and has_landed)
            if each.home == TABLE:
                is_owed &= latest.get(each.content.key) is each and each.content.value is not None
            if is_owed:
                owed[each.home].append(each)
        readers = {"its group": self._history.followed, "the last read": self._history.final}
        for reader, topics in readers.items():
            for topic, reads in topics.items():
                ids = self._ids(reads)
                yield from (f"{reader} lacks {it}" for it in owed[topic] if it.id not in ids)

    def duplicated(self) -> Iterator[str]:
        """G1, G3: an id is stored once, whoever sends it again."""
        first: dict[str, Place] = {}
        for place, each in self._known():
            if first.setdefault(each.id, place) != place and not each.may_repeat:
                yield f"{each} is at {place}, and its id at {first[each.id]}"

    def reordered(self) -> Iterator[str]:
        """G4: what one producer sent to one partition keeps its order where it lands together."""
        last: dict[tuple[object, ...], Sending] = {}
        met: set[Content] = set()
        for place, each in self._known():
            if each.outcome != "acknowledged" or each.content in met:
                continue
            met.add(each.content)
            stream = (each.writer, each.topic, each.partition, place.topic, place.partition)
            if last.setdefault(stream, each).number < each.number:
                last[stream] = each
            elif last[stream].number > max(each.number, each.overtaken_until):
                yield f"{each} is at {place}, after {last[stream]}"

    def resurrected(self) -> Iterator[str]:
        """G7: a record that a scan passed over is in no later one, and a deleted key stays so."""
        reached: dict[tuple[str, int], int] = {}
        alive: set[Place] = set()
        for scan in [*self._history.scans, *self._history.final.values()]:
            ends: dict[tuple[str, int], int] = {}
            for place, content in scan:
                if place.offset <= reached.get(place[:2], -1) and place not in alive:
                    yield f"{content} is back at {place}"
                ends[place[:2]] = max(place.offset, ends.get(place[:2], -1))
            alive = {it for it in alive if it.offset > ends.get(it[:2], -1)}
            alive.update(each.place for each in scan)
            reached |= {at: max(end, reached.get(at, -1)) for at, end in ends.items()}

        table = dict(each.content for each in self._history.final[TABLE])
        for each in self._history.sendings:
            key, value = each.content
            if value is None and each.outcome == "acknowledged" and table.get(key) is not None:
                yield f"{key!r} was deleted, and has the value {table[key]!r}"

    def aborted_but_read(self) -> Iterator[str]:
        return (f"{it} is at {place}" for place, it in self._known() if it.outcome == "aborted")

    def misplaced(self) -> Iterator[str]:
        """G5, G7: an offset names one record for ever, which was sent and belongs in that topic."""
        held: dict[Place, Content] = {}
        for place, content in self._seen:
            if held.setdefault(place, content) != content:
                yield f"{place} has held {content} and {held[place]}"
            if content not in self._sendings or self._sendings[content].home != place.topic:
                yield f"nobody sent {content} to where it is, at {place}"
        for each in self._history.sendings:
            if each.promised and held.get(each.promised, each.content) != each.content:
                yield f"{each} was promised the place of {held[each.promised]}"
