"""Runs each conversation on both sides, at every version of the APIs that it is about."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .brokers import Brokers
from .normal_form import Facts
from .protocol import within
from .talk import Talk

Script = Callable[[Talk], None]

CONVERSATIONS: dict[str, "Conversation"] = {}
TALKS_AT_ONCE = 8
ABSENT = "absent"


@dataclass(frozen=True)
class Conversation:
    script: Script
    subjects: tuple[str, ...]
    is_slow: bool

    def rounds(self, advertised: Mapping[str, range]) -> Iterator[dict[str, int]]:
        """The subjects' versions rise together, from the oldest. Other APIs are at their newest."""
        newest = {api: versions[-1] for api, versions in advertised.items()}
        choices = {}
        for subject in self.subjects:
            api, _, wanted = subject.partition(" ")
            choices[api] = [each for each in advertised[api] if within(each, wanted or "0+")]
        for step in range(max(map(len, choices.values()), default=1)):
            yield newest | {api: each[min(step, len(each) - 1)] for api, each in choices.items()}


def conversation(*subjects: str, is_slow: bool = False) -> Callable[[Script], Script]:
    """Registers a script. A subject is an API, and perhaps some of its versions: `Fetch 7+`."""

    def register(script: Script) -> Script:
        area = script.__module__.rpartition(".")[2]
        CONVERSATIONS[f"{area}.{script.__name__}"] = Conversation(script, subjects, is_slow)
        return script

    return register


@dataclass
class Outcome:
    """What came of one conversation, over all its rounds."""

    # Lines of the form `API, label: path: Kafka's -> Weirlog's`, and the versions that gave each.
    mismatches: dict[str, list[int]] = field(default_factory=dict)
    # An API and version count as exercised only by a request in which Kafka found no fault.
    without_error: set[tuple[str, int]] = field(default_factory=set)
    breakdowns: list[str] = field(default_factory=list)


class Comparison:
    """Holds each conversation once, when its outcome is first needed."""

    def __init__(self, kafka: Brokers, weirlog: Brokers) -> None:
        self.kafka, self.weirlog = kafka, weirlog
        self._outcomes: dict[str, Outcome] = {}

    def outcome(self, name: str) -> Outcome:
        if name not in self._outcomes:
            self._outcomes[name] = self._hold(name)
        return self._outcomes[name]

    def _hold(self, name: str) -> Outcome:
        conversation, outcome = CONVERSATIONS[name], Outcome()

        def run(brokers: Brokers, number: int, versions: Mapping[str, int]) -> Talk:
            with Talk(brokers, f"{name.replace('.', '-')}-{number:02}", versions) as talk:
                try:
                    conversation.script(talk)
                except Exception:  # The answers so far usually show why.
                    side = "Kafka" if brokers is self.kafka else "Weirlog"
                    outcome.breakdowns.append(f"{talk.name} on {side}: {traceback.format_exc()}")
            return talk

        with ThreadPoolExecutor(TALKS_AT_ONCE) as pool:
            rounds = [
                [pool.submit(run, side, number, versions) for side in (self.kafka, self.weirlog)]
                for number, versions in enumerate(conversation.rounds(self.weirlog.versions))
            ]
        for theirs, ours in rounds:
            _compare(theirs.result(), ours.result(), outcome)
        return outcome


def _compare(theirs: Talk, ours: Talk, outcome: Outcome) -> None:
    if not theirs.transcript:
        outcome.breakdowns.append(f"{theirs.name}: nothing was asked")
    if unmatched := theirs.transcript.keys() ^ ours.transcript.keys():
        outcome.breakdowns.append(f"{ours.name}: only one side answered {sorted(unmatched)}")
    for label, answer in theirs.transcript.items():
        if label in unmatched:
            continue
        if all(code == "0" for path, code in answer.facts.items() if path.endswith("ErrorCode")):
            outcome.without_error.add((answer.api, answer.version))
        for line in differing(answer.facts, ours.transcript[label].facts):
            versions = outcome.mismatches.setdefault(f"{answer.api}, {label}: {line}", [])
            versions.append(answer.version)


def differing(theirs: Facts, ours: Facts) -> Iterator[str]:
    """Names a part that one side lacks once, and not again for each fact in it."""
    reported: tuple[str, ...] = ()
    for path in sorted(theirs.keys() | ours.keys()):
        their, our = theirs.get(path, ABSENT), ours.get(path, ABSENT)
        if their != our and not path.startswith(reported):
            reported += (f"{path}.", f"{path}[")
            yield f"{path}: {their} -> {our}"
