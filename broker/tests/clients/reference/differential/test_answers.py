"""Weirlog answers as Kafka does, at every version, but for the differences that are listed."""

import pytest

from . import cases  # noqa: F401 (importing registers the conversations)
from .comparison import CONVERSATIONS, Comparison
from .differences import DIFFERENCES, matches

PATTERNS = [pattern for patterns in DIFFERENCES.values() for pattern in patterns]
QUICK = [name for name, each in CONVERSATIONS.items() if not each.is_slow]
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in CONVERSATIONS if name not in QUICK]


@pytest.mark.parametrize("name", [*QUICK, *SLOW])
def test_both_give_the_same_answers(comparison: Comparison, name: str) -> None:
    outcome = comparison.outcome(name)
    accidents = [
        f"{line}  (versions {sorted(set(versions))})"
        for line, versions in outcome.mismatches.items()
        if not any(matches(pattern, line) for pattern in PATTERNS)
    ]
    if accidents or outcome.breakdowns:
        report = ["Kafka -> Weirlog", *accidents, *outcome.breakdowns[:2]]
        pytest.fail("\n".join(report), pytrace=False)


def test_every_advertised_version_is_compared(comparison: Comparison) -> None:
    compared = {each for name in QUICK for each in comparison.outcome(name).without_error}
    advertised = comparison.weirlog.versions.items()
    assert {(api, each) for api, versions in advertised for each in versions} - compared == set()


def test_every_listed_difference_still_occurs(comparison: Comparison) -> None:
    lines = [line for name in QUICK for line in comparison.outcome(name).mismatches]
    assert [each for each in PATTERNS if not any(matches(each, line) for line in lines)] == []
