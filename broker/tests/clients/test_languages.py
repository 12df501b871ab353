"""Plugins in all seven languages, built by their real toolchains. `.ci/run languages` runs it."""

import json
import re
import shutil
from pathlib import Path

import pytest
from kafka.partitioner.default import murmur2

from conftest import required_path
from harness import dns, policies, samples
from harness.cluster import Cluster
from harness.confluent import Confluent
from harness.projects import CHECKOUT, COMPONENTS, KINDS, LANGUAGES, Json, Projects, write_records
from harness.records import Record

each_language = pytest.mark.parametrize("language", LANGUAGES)

CONFIGS = {
    "partitioner": 'vip = "ci"',
    "dedup": 'header = "id"',
    "dead-letter": 'required = "nst"',
    "retention": 'group = "bílling", keep_ms = 5_000_000_000',
    "compaction": 'header = "id", keep = 3',
}
PARTITIONS, SEGMENT = 13, 7


@pytest.fixture(scope="module")
def projects(tmp_path_factory: pytest.TempPathFactory) -> Projects:
    return Projects(required_path("WEIRLOG_BIN"), tmp_path_factory.mktemp("projects"))


@pytest.fixture(scope="module", params=["edges", "shared_data"])
def sample(request: pytest.FixtureRequest, projects: Projects) -> tuple[Path, samples.Sample]:
    if request.param == "shared_data" and not (dns.DATA.exists() and samples.QUAKES.exists()):
        pytest.skip(f"the inputs in {dns.DATA.parent} are absent")
    records = getattr(samples, request.param)()
    return write_records(projects.folder / f"{request.param}.records.jsonl", records), records


def configured(project: Path, kind: str) -> Path:
    """The starter's pipeline file, with the suite's config."""
    text = (project / "pipeline.toml").read_text()
    text = re.sub(r'(plugin.wasm"\nconfig = ).*', rf"\1{{ {CONFIGS[kind]} }}", text)
    (project / "suite.toml").write_text(text)
    return project / "suite.toml"


def verdicts(report: Json) -> list[Json]:
    return [
        {name: it for name, it in each.items() if name != "line"} for each in report["verdicts"]
    ]


def assert_same(actual: list[Json], expected: list[Json], records: samples.Sample) -> None:
    for (_, record), one, other in zip(records, actual, expected, strict=True):
        assert one == other, repr(record)[:500]


@each_language
def test_a_new_plugin_places_a_stock_clients_records_where_it_says(
    projects: Projects, cluster: Cluster, language: str
) -> None:
    project = projects.starter(language, "partitioner")
    keys = [b"acme", b"", b"\xff", *(b"shop-%d" % number for number in range(200))]
    records = [Record(key=key, value=key) for key in keys]
    file = write_records(projects.folder / "shops.records.jsonl", enumerate(records))
    report = projects.report("plugin", "test", project / "plugin.wasm", "--input", file)
    said = {key: each["partition"] for key, each in zip(keys, report["verdicts"], strict=True)}
    assert set(said.values()) == {0, 1, 2, 3}

    projects.run("weirlog", "apply", "pipeline.toml", "--bootstrap", cluster.bootstrap, cwd=project)
    client = Confluent(cluster.bootstrap)
    client.produce("events", 1, records)
    stored = [(each.record.key, each.partition) for each in client.read("events")]
    assert sorted(stored) == sorted(said.items())


@each_language
@pytest.mark.parametrize("kind", KINDS)
def test_a_starters_readme_works(projects: Projects, language: str, kind: str) -> None:
    project = projects.starter(language, kind)
    _, unit_test, test, dev = (project / "README.md").read_text().split("```")[1].splitlines()[1:]
    projects.run("sh", "-c", unit_test, cwd=project)
    assert "are the same on a second run" in projects.run("sh", "-c", test, cwd=project)
    # Each cluster compiles the module anew, which takes a component a long time.
    if language not in COMPONENTS or kind == "dedup":
        assert dev == "weirlog dev"
        (topic,) = projects.report("dev", project, "--once")["topics"]
        stored = {"dedup": 8, "dead-letter": 7}.get(kind, 10)
        assert (topic["received"], topic["stored"]) == (10, stored)


@each_language
@pytest.mark.parametrize("kind", KINDS)
def test_each_policy_gives_the_same_verdicts_in_every_language(
    projects: Projects, sample: tuple[Path, samples.Sample], language: str, kind: str
) -> None:
    project, (file, records) = projects.starter(language, kind), sample
    command = ["plugin", "test", str(project / "plugin.wasm"), "--input", str(file)]
    command += ["--config", str(configured(project, kind)), "--partitions", str(PARTITIONS)]

    def check(expected: list[Json], *flags: str) -> None:
        assert_same(verdicts(projects.report(*command, *flags)), expected, records)

    if kind == "partitioner":
        check([policies.place(at, it, "ci", PARTITIONS) for at, (_, it) in enumerate(records)])
    elif kind == "dedup":
        check([policies.identify(record, "id") for _, record in records])
    elif kind == "dead-letter":
        check([policies.validate(record, "nst") for _, record in records])
    elif kind == "compaction":
        check([policies.compact(ms, record, "id", 3) for ms, record in records])
    else:
        times = [ms for ms, _ in records]
        since_ms = max(times[: len(times) // 2])
        log = ["--segment-records", str(SEGMENT), "--now", str(since_ms + 5_000_000_000)]
        log += ["--group", "other=1"]
        refusal = {"verdict": "reject", "reason": "the group bílling has committed nothing"}
        check([refusal] * len(times), *log)
        for committed in (10, len(times)):
            expected = policies.retain(times, SEGMENT, committed, since_ms)
            check(expected, *log, "--group", f"bílling={committed}")


@each_language
def test_every_part_of_a_record_reaches_the_plugin(projects: Projects, language: str) -> None:
    records = samples.edges()
    file = write_records(projects.folder / "probed.records.jsonl", records)
    module = projects.probe(language) / "plugin.wasm"
    report = projects.report("plugin", "test", module, "--input", file, "--config", 'word = ""')
    expected = [policies.probe(at, ms, record) for at, (ms, record) in enumerate(records)]
    assert_same(verdicts(report), expected, records)


@each_language
@pytest.mark.parametrize(("config", "key"), [("vipp = 'a'", "vipp"), ("vip = 7", "vip")])
def test_a_wrong_config_is_refused_by_its_key(
    projects: Projects, language: str, config: str, key: str
) -> None:
    command = ["weirlog", "plugin", "test", "plugin.wasm", "--input", "events.records.jsonl"]
    project = projects.starter(language, "partitioner")
    said = projects.run(*command, "--config", config, cwd=project, status=2)
    assert re.search(rf"refused its config: .*\b{key}\b", said), said


@each_language
def test_a_panic_shows_its_message_and_functions_and_logs_are_escaped(
    projects: Projects, cluster: Cluster, language: str
) -> None:
    project = projects.probe(language)
    stage = r'plugin = "plugin.wasm", config.word = "é€😀\u001b[2J"'
    (project / "pipeline.toml").write_text(f"topics.t.dead_letter = {{ {stage} }}")
    records = [Record(key=b"panic"), *[Record(key=b"log")] * 500]
    file = write_records(project / "t.records.jsonl", enumerate(records))
    report = projects.report("plugin", "test", project / "plugin.wasm", "--input", file, status=1)
    assert report["summary"]["verdicts"] == {"fault": 1, "reject": 500}
    assert r"é€😀\u{1b}[2J" in report["logs"]
    assert len(report["logs"]) < 500
    (fault,) = report["faults"]
    assert "boom at -1" in fault["reason"]
    assert any("explode" in frame for frame in fault["backtrace"][:4]), fault

    cluster.weirlog("apply", project / "pipeline.toml")
    Confluent(cluster.bootstrap).produce("t", 0, records[:2])
    logs = cluster.weirlog("plugin", "logs", "t").decode()
    assert "".join([fault["reason"], *(f"\n    at {it}" for it in fault["backtrace"])]) in logs


@each_language
@pytest.mark.parametrize("kind", KINDS)
def test_memory_is_flat(projects: Projects, language: str, kind: str) -> None:
    """For Go's dead-letter starter, this is also `encoding/json` under the default limits."""
    count = 100_000 if language in COMPONENTS else 1_000_000
    count *= 3 if (language, kind) == ("go", "dead-letter") else 1
    project = projects.starter(language, kind)
    # A leak of short ids alone could fit in the memory that an instance starts with.
    headers = [["id", "i" * 256], ["device", "d" * 256]]
    long = json.dumps({"key": "k", "value": "{}", "headers": headers})
    file = project / "leaks.records.jsonl"
    file.write_text((project / "events.records.jsonl").read_text() + long)
    report = projects.report(
        *("plugin", "bench", project / "plugin.wasm", "--input", file),
        *("--count", str(2 * count), "--group", "billing=6"),
    )
    print(report)
    # A leak would also be hidden by the fault that replaces its instance.
    assert (report["records"], report["faulted_calls"]) == (2 * count, 0)
    assert report["memory_bytes"][4] == report["memory_bytes"][9]


# Each gives its key's first byte as the id, from a buffer that it reuses. Rust's borrow checker
# forbids that, and Python's ids are immutable.
REUSERS = {
    "go": """package main
        import "weirlog"
        type P struct{ b [1]byte }
        func (p *P) ID(r *weirlog.Record) ([]byte, error) { p.b[0] = r.Key[0]; return p.b[:], nil }
        func init() { weirlog.Register(&P{}, weirlog.Key) }
        func main() {}""",
    "c": """#include "sdk/weirlog.h"
        static wl_verdict id(const wl_record *r) {
            uint8_t byte = r->key.data[0];
            return wl_id((wl_bytes){&byte, 1});
        }
        const wl_plugin weirlog_plugin = {.fields = WL_KEY, .id = id};""",
    "zig": """const weirlog = @import("sdk/weirlog.zig");
        var b: [1]u8 = undefined;
        comptime { weirlog.register(struct {
            pub fn id(_: @This(), _: anytype, r: weirlog.Record) !weirlog.Identity {
                b[0] = r.key.?[0];
                return .{ .id = &b };
            }
        }); }""",
    "assemblyscript": """import { Bytes, Dedup, Record, Verdict } from "./sdk";
        const b = Bytes.of(" ");
        export class Plugin extends Dedup {
          id(r: Record): Verdict { store<u8>(b.start, r.key!.at(0)); return Verdict.id(b); }
        }""",
    "javascript": """import { dedup } from "./sdk/index.js";
        const b = new Uint8Array(1);
        export default dedup({ id: (r) => b.fill(r.key[0]) });""",
}


@pytest.mark.parametrize("language", REUSERS)
def test_a_plugin_may_reuse_its_buffer_for_each_id(projects: Projects, language: str) -> None:
    project = projects.folder / language / "reuser"
    made = projects.report("plugin", "new", project, "--kind", "dedup", "--lang", language)
    Path(made["source"]).write_text(REUSERS[language])
    projects.run("weirlog", "plugin", "build", project)
    file = write_records(
        project / "t.records.jsonl", enumerate(Record(key=it) for it in (b"a", b"b"))
    )
    command = ("plugin", "test", project / "plugin.wasm", "--input", file, "--config", "")
    assert [each["id"] for each in projects.report(*command)["verdicts"]] == ["a", "b"]


def example(projects: Projects, name: str) -> tuple[Json, list[Json]]:
    """Its counts under `weirlog dev`, and its verdicts. It is built in a copy."""
    for folder in ("sdk-guest/abi", "sdk-guest/rust", "sdk-guest/go", f"examples/{name}"):
        ignore = shutil.ignore_patterns("plugin.wasm", "target")
        shutil.copytree(
            CHECKOUT / folder, projects.folder / folder, ignore=ignore, dirs_exist_ok=True
        )
    project = projects.folder / "examples" / name
    (topic,) = projects.report("dev", project, "--once")["topics"]
    (file,) = project.glob("*.jsonl")
    return topic, verdicts(
        projects.report("plugin", "test", project / "plugin.wasm", "--input", file)
    )


def test_the_protobuf_example_places_payments_by_account(projects: Projects) -> None:
    topic, found = example(projects, "protobuf")
    assert (topic["stored"], topic["dead_lettered"]) == (6, 2)
    accounts = [b"acme", b"birch", b"acme", b"cobalt", b"dune", b"birch"]
    assert [each["partition"] for each in found[:6]] == [murmur2(it) & 3 for it in accounts]


def test_the_avro_example_catches_resends_across_schemas(projects: Projects) -> None:
    topic, found = example(projects, "avro")
    assert (topic["stored"], topic["duplicates"], topic["dead_lettered"]) == (4, 2, 2)
    assert [each["id"] for each in found[:6]] == ["r-1", "r-2", "r-1", "r-3", "r-2", "r-4"]
    assert "schema 43" in json.dumps(found[6])
