"""kafka-dump-log reads Weirlog's segments and indexes."""

import re
import shutil
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.records import CODECS, Record
from harness.waiting import eventually

from .runner import Tools

TOPICS = {
    "plain": "",
    "compacted": """config = { "cleanup.policy" = "compact", "max.compaction.lag.ms" = 1000 }""",
    "pipeline": """dedup = { plugin = "builtin:guid", config = { pointer = "/id" } }""",
}
# Each round brings this many new ids, and as many from the round before.
STEP = 100


def records(ids: range) -> list[Record]:
    """Enough bytes that the indexes get rows, whatever the codec."""
    return [Record(key=b"%d" % n, value=b'{"id":%d,"pad":"%d"}' % (n, 7 ** (n + 200))) for n in ids]


@pytest.mark.slow
@pytest.mark.parametrize("kind", TOPICS)
def test_the_dumper_sees_what_a_consumer_sees(
    tools: Tools, cluster: Cluster, client: Confluent, tmp_path: Path, kind: str
) -> None:
    topic = f"dumped-{kind}"
    cluster.apply(f"[topics.{topic}]\npartitions = 1\n{TOPICS[kind]}")
    for index, codec in enumerate(CODECS):
        client.produce(topic, 0, records(range(index * STEP, (index + 2) * STEP)), codec=codec)
    expected = STEP * (2 * len(CODECS) if kind == "plain" else len(CODECS) + 1)
    eventually("only one record of each key", lambda: len(client.read(topic)) == expected, 0.1)
    consumed = [(each.offset, each.record.key, each.record.value) for each in client.read(topic)]

    # The dumper opens an index for writing, so it gets a copy. A stopped node has written it all.
    leader = next(node for node in cluster.nodes if cluster.led_by(node, topic))
    leader.stop()
    folder = Path(shutil.copytree(leader.data / "logs" / f"{topic}-0", tmp_path / "copy"))
    leader.start()
    cluster.wait_until_in_sync(topic)

    def dump(*patterns: str, flags: str = "") -> str:
        files = sorted(file for pattern in patterns for file in folder.glob(pattern))
        names = ",".join(f"copy/{file.name}" for file in files if file.stat().st_size)
        done = tools.attempt(f"dump-log --files {names} {flags}")
        # Offsets that skip are the one thing that it may remark on, as for any compacted log.
        remarks = re.sub(
            r"Non-consecutive offsets in .*\n(  \d+ is followed.*\n)+", "", done.stderr
        )
        assert (done.returncode, remarks) == (0, "")
        assert kind != "plain" or done.stderr == ""
        return done.stdout

    logs = dump("*.log", flags="--print-data-log")
    found = re.findall(r"(?m)^\| offset: (\d+) .* key: (\d+) payload: (.*)$", logs)
    assert [(int(at), key.encode(), value.encode()) for at, key, value in found] == consumed
    assert set(re.findall(r"isvalid: (\w+)", logs)) == {"true"}
    assert set(re.findall(r"compresscodec: (\w+)", logs)) == set(CODECS)
    assert "invalid bytes" not in logs

    indexes = dump("*.index", "*.timeindex")
    assert re.search(r"(?m)^offset: [1-9]\d* position: [1-9]", indexes)
    assert re.search(r"(?m)^timestamp: [1-9]\d* offset: [1-9]", indexes)
