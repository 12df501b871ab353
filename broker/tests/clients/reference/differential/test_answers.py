"""Weirlog answers as Kafka does, at every version, but for the differences that are listed."""

import pytest

from . import cases  # noqa: F401 (importing registers the conversations)
from .comparison import CONVERSATIONS, Comparison
from .differences import DIFFERENCES, matches

PATTERNS = [pattern for patterns in DIFFERENCES.values() for pattern in patterns]


@pytest.mark.parametrize("name", CONVERSATIONS)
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
    compared = {each for name in CONVERSATIONS for each in comparison.outcome(name).without_error}
    advertised = comparison.weirlog.versions.items()
    assert {(api, each) for api, versions in advertised for each in versions} - compared == set()


def test_every_listed_difference_still_occurs(comparison: Comparison) -> None:
    lines = [line for name in CONVERSATIONS for line in comparison.outcome(name).mismatches]
    assert [each for each in PATTERNS if not any(matches(each, line) for line in lines)] == []
