"""The campaign's topics. Each stage has two forms to swap between, which give the same verdicts,
except for the queue's partitioner."""

from collections.abc import Callable, Sequence

PARTITIONS = 3
EVENTS, QUEUE, TABLE, PLAIN = "events", "queue", "table", "plain"
LETTERS = "letters"
TOPICS = (EVENTS, QUEUE, TABLE, PLAIN)
WITH_DEDUP = (EVENTS, QUEUE)
GROUP = "readers"

FORMS = {
    "check": (
        'plugin = "builtin:json-required", config.pointers = ["/ok"]',
        'plugin = "builtin:json-required", config.pointers = ["/id", "/ok"]',
    ),
    "identify": (
        'plugin = "builtin:guid", config = { pointer = "/id" }',
        'plugin = "builtin:guid", config = { pointer = "/id", header = "id" }',
    ),
    "by_key": (
        'plugin = "builtin:murmur2"',
        'plugin = "builtin:json-field", config.pointer = "/key"',
    ),
    "anyhow": ('plugin = "builtin:murmur2"', 'plugin = "builtin:jump-hash"'),
    "retain": (
        f'plugin = "builtin:consumed", config = {{ groups = ["{QUEUE}-{GROUP}"] }}',
        f'plugin = "builtin:consumed", config = {{ groups = ["{QUEUE}-{GROUP}"], min_age = "1s" }}',
    ),
    "compact": (
        'plugin = "builtin:highest-version", config.pointer = "/number"',
        'plugin = "builtin:keep-last", config.count = 1',
    ),
}


def pipeline(choose: Callable[[Sequence[str]], str]) -> str:
    form = {stage: choose(forms) for stage, forms in FORMS.items()}
    judging = f"""
        partitions = {PARTITIONS}
        dead_letter = {{ {form["check"]}, topics = ["{LETTERS}"] }}
        dedup = {{ {form["identify"]}, window = "5m" }}"""
    return f"""
        [topics.{EVENTS}] {judging}
        config = {{ "segment.bytes" = "4MiB" }}
        partitioner = {{ {form["by_key"]} }}

        [topics.{QUEUE}] {judging}
        config = {{ "retention.ms" = -1, "segment.ms" = "3s" }}
        partitioner = {{ {form["anyhow"]} }}
        retention = {{ {form["retain"]} }}

        [topics.{TABLE}]
        partitions = {PARTITIONS}
        partitioner.plugin = "builtin:murmur2"
        compaction = {{ {form["compact"]} }}
        [topics.{TABLE}.config]
        "cleanup.policy" = "compact"
        "delete.retention.ms" = "2s"
        "max.compaction.lag.ms" = "3s"

        [topics.{PLAIN}]
        partitions = {PARTITIONS}
        config = {{ "segment.bytes" = "4MiB" }}
    """
