"""docs/compatibility.md says what the two clusters say."""

import re

import pytest

from ..kafka import REPOSITORY
from .brokers import MARKER_TOPIC, Brokers
from .comparison import Comparison
from .differences import DIFFERENCES
from .protocol import Message
from .requests import BROKER, TOPIC, describe_configs

PAGE = (REPOSITORY / "docs" / "compatibility.md").read_text()


def rows(heading: str) -> list[list[str]]:
    """The cells of the table under a heading, without its head."""
    section = re.split(r"\n#+ ", PAGE.split(f"# {heading}\n")[1])[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def names(cell: str) -> list[str]:
    return re.findall(r"`([^`]+)`", cell)


def span(versions: range) -> str:
    return f"{versions[0]}-{versions[-1]}" if len(versions) > 1 else str(versions[0])


def settings(brokers: Brokers, name: str, kind: int) -> list[Message]:
    request = describe_configs(name, None, kind).but(IncludeDocumentation=True)
    return list(brokers.call(request, 4)["Results"][0]["Configs"])


def treatment(setting: Message, kind: int) -> str:
    for opening in ("Ignored", "Only the default is accepted"):
        if setting["Documentation"].startswith(opening):
            return opening
    if kind == TOPIC:
        return "Takes effect"
    return "Takes effect, set at the start" if setting["ReadOnly"] else "Takes effect, set any time"


def test_the_served_apis_are_listed_with_their_versions(comparison: Comparison) -> None:
    theirs, ours = comparison.kafka.versions, comparison.weirlog.versions
    assert sorted(rows("APIs")) == sorted(
        [api, span(versions), "" if theirs[api] == versions else span(theirs[api])]
        for api, versions in ours.items()
    )


def test_every_other_api_is_listed_as_not_served(comparison: Comparison) -> None:
    listed = [api for _, apis in rows("APIs that are not served") for api in names(apis)]
    assert sorted(listed) == sorted(comparison.kafka.versions.keys() - comparison.weirlog.versions)


@pytest.mark.parametrize(
    ("heading", "name", "kind"),
    [("Topic settings", MARKER_TOPIC, TOPIC), ("Broker settings", "1", BROKER)],
)
def test_every_setting_is_listed_under_its_treatment(
    comparison: Comparison, heading: str, name: str, kind: int
) -> None:
    listed = [(setting, how) for how, cell in rows(heading) for setting in names(cell)]
    described = settings(comparison.weirlog, name, kind)
    assert sorted(listed) == sorted((each["Name"], treatment(each, kind)) for each in described)


def test_every_deliberate_difference_is_listed_with_a_reason() -> None:
    listed = [title for title, _, reason in rows("Deliberate differences") if reason]
    assert listed == list(DIFFERENCES)
