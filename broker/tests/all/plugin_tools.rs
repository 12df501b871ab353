//! `weirlog plugin new`, `build`, `test` and `bench`, as far as they go without a toolchain.

use std::fs;

use serde_json::{Value, json};

use crate::guest::{CHATTER, guest, verdict};
use crate::harness::{Broker, Folder, Process, column};

const KEYS: &str =
    "{\"key\": \"21\"}\n\n{\"key\": \"abc\"}\n{\"key\": \"21\", \"value\": \"{}\"}\n";

fn folder_with(file: &str, content: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("keys.records.jsonl", KEYS);
    folder.write(file, content);
    folder
}

#[test]
fn a_missing_toolchain_is_named_with_what_to_install() {
    let folder = Folder::new();
    for (language, advice) in [
        ("rust", "rustup target add wasm32-unknown-unknown"),
        ("go", "go.dev"),
        ("c", "apt install clang lld"),
        ("zig", "Zig 0.15"),
        ("assemblyscript", "Node.js"),
        ("python", "pip install componentize-py"),
        ("javascript", "Node.js"),
    ] {
        let made =
            folder.run(&format!("plugin new {language} --kind dedup --lang {language} --json"));
        assert!(folder.path(made.json()["source"].as_str().unwrap()).is_file());
        for command in [format!("plugin build {language}"), format!("dev {language} --once")] {
            let mut command = folder.weirlog(&command);
            let mut process = Process::spawn(command.env("PATH", folder.path("none")));
            process.finish().expect(1, &["is missing", advice]);
        }
    }
    folder.run("plugin build").expect(2, &["weirlog plugin new"]);
}

#[test]
fn a_new_project_overwrites_nothing() {
    let folder = folder_with("mine/README.md", "my own");
    folder
        .run("plugin new mine --kind dedup --lang c")
        .expect(2, &["README.md", "nothing was written"]);
    assert_eq!(fs::read_dir(folder.path("mine")).unwrap().count(), 1);
    folder.run("plugin new other --kind dedupe --lang c").expect(2, &["dead-letter"]);
}

#[test]
fn each_record_gets_a_verdict_by_its_line() {
    let folder = folder_with("pipeline.toml", "unrelated");
    let command = "plugin test builtin:murmur2 --input keys.records.jsonl --partitions 1000";
    let report = folder.run(&format!("{command} --json")).json();
    assert_eq!(column(&report["verdicts"], "line"), json!([1, 3, 4]));
    assert_eq!(column(&report["verdicts"], "partition"), json!([340, 107, 340]));
    assert_eq!(report["summary"]["partitions"][340], 2);
    assert!(folder.run(command).ok().contains("3  partition 107"));
    folder.write("empty.jsonl", "");
    folder.run("plugin test builtin:murmur2 --input empty.jsonl").expect(2, &["no record"]);
}

#[test]
fn a_config_is_text_a_file_or_a_pipelines() {
    let folder = folder_with("hot.toml", "\u{feff}contains = 'ab'\r\n");
    let stage = "partitioner = { plugin = 'builtin:hot-key', config.contains = 'ab' }";
    folder.write("one.toml", format!("topics.t = {{ partitions = 12, {stage} }}"));
    folder.write("two.toml", format!("topics.t = {{ {stage} }}\ntopics.u = {{ {stage} }}"));
    let run = |flags| {
        folder
            .run(&format!("plugin test builtin:hot-key --input keys.records.jsonl --json {flags}"))
    };
    for config in ["contains='ab'", "{contains='ab'}", "hot.toml", "one.toml", "two.toml --topic u"]
    {
        assert_eq!(run(format!("--config {config}")).json()["verdicts"][1]["partition"], 11);
    }
    run("--config two.toml".into()).expect(2, &["t and u", "--topic"]);
    run("--config absent.toml".into()).expect(2, &["cannot read"]);
    run("--config contans='ab'".into()).expect(2, &["refused its config", "contans"]);
    run(String::new()).expect(2, &["refused its config", "--config"]);
}

#[test]
fn saved_verdicts_are_expected_later() {
    let folder = folder_with("partial.jsonl", "{\"verdict\": \"partition\"}\n".repeat(3));
    let run = |flags| {
        folder.run(&format!("plugin test builtin:murmur2 --input keys.records.jsonl {flags}"))
    };
    run("--save keys.records.jsonl").expect(2, &["other than verdicts"]);
    run("--save saved.jsonl").ok();
    run("--partitions 1000 --save saved.jsonl").ok();
    run("--partitions 1000 --expect saved.jsonl").ok();
    run("--expect partial.jsonl").ok();
    let changed = run("--partitions 200 --expect saved.jsonl");
    changed.expect(1, &["not those expected"]);
    assert!(
        changed.text().contains("2 differences") && changed.text().contains("line 4: expected")
    );
    folder.write("partial.jsonl", "{\"verdict\": \"partition\"}");
    run("--expect partial.jsonl").expect(1, &["not those expected"]);
    folder.write("partial.jsonl", "{}\n".repeat(3));
    run("--expect partial.jsonl").expect(2, &["partial.jsonl:1"]);
}

#[test]
fn a_verdict_that_depends_on_more_than_its_record_fails() {
    let partition = |number: &str| {
        format!("{} (i32.store offset=4 (local.get $verdict) {number})", verdict(5, 0, (0, 0)))
    };
    let counter = "(i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))";
    for (mischief, when) in [
        (format!("{counter} {}", partition("(i32.load (i32.const 8))")), "on a second run"),
        (partition("(local.get $left)"), "in batches of 1"),
    ] {
        let folder = folder_with("p.wasm", guest(1, &mischief));
        folder.write("in.jsonl", "!one\n!two");
        let output = folder.run("plugin test p.wasm --input in.jsonl");
        output.expect(1, &["must depend on its record"]);
        assert_eq!(output.text().matches("changed").count(), 1, "{}", output.text());
        assert!(output.text().contains(&format!("changed {when}: line 1")), "{}", output.text());
    }
}

#[test]
fn a_fault_shows_its_backtrace_in_a_test_and_in_the_logs() {
    let broker = Broker::start();
    broker.folder.write("p.wasm", guest(2, "(call $speak) (call $recurse)"));
    broker.folder.write("in.jsonl", "fine\n!bad");
    let tested = broker.folder.run("plugin test p.wasm --input in.jsonl");
    tested.expect(1, &["faults on 1 record", CHATTER]);
    broker
        .folder
        .run("plugin bench p.wasm --input in.jsonl --count 1 --batch 2")
        .expect(1, &["faults on 10 records"]);

    broker.apply("topics.t.dedup.plugin = 'p.wasm'").ok();
    broker.run("produce t in.jsonl").ok();
    for text in [tested.text(), broker.run("plugin logs t").ok()] {
        assert!(text.contains("524288 bytes\n    at recurse\n    at recurse\n"), "{text}");
    }
}

#[test]
fn a_retention_plugin_sees_the_records_as_a_log() {
    let folder = folder_with("in.jsonl", "a\nb\nc\nd");
    let verdicts = |flags| {
        let config = "--config {groups=['g'],min_age='1h'}";
        let command =
            format!("plugin test builtin:consumed --input in.jsonl --json {config} {flags}");
        column(&folder.run(&command).json()["verdicts"], "verdict")
    };
    assert_eq!(verdicts("--group g=3"), json!(["delete", "delete", "delete", "keep"]));
    let early = "--group g=3 --segment-records 2 --now 2026-01-01T01:00:02Z";
    assert_eq!(verdicts(early), json!(["delete", "delete", "keep", "keep"]));
}

#[test]
fn a_bench_shows_a_leak_and_the_pipelines_limits() {
    let folder = folder_with("plugin.wasm", guest(2, "(drop (memory.grow (i32.const 1)))"));
    folder.write(
        "pipeline.toml",
        "topics.t.dedup = { plugin = 'plugin.wasm', limits.memory = '32MiB' }",
    );
    let bench = |line: &str| {
        folder.write("in.jsonl", line);
        folder.run("plugin bench plugin.wasm --input in.jsonl --count 200 --batch 10 --json").json()
    };
    let growth = |report: &Value| {
        let [first, last] = [0, 9].map(|round| report["memory_bytes"][round].as_u64().unwrap());
        (last - first) >> 16
    };
    let (sound, leaky) = (bench("plain"), bench("!leaks"));
    assert_eq!((growth(&sound), growth(&leaky)), (0, 180));
    assert_eq!((&sound["records"], &sound["memory_limit_bytes"]), (&json!(200), &json!(32 << 20)));
    assert!(leaky["fuel_per_record"].as_u64() > sound["fuel_per_record"].as_u64());

    folder.write("pipeline.toml", "topics.t.dedup = { plugin = 'plugin.wasm'");
    folder.run("plugin bench plugin.wasm --input in.jsonl").expect(2, &["pipeline.toml:1"]);
}

#[test]
fn the_tutorial_shows_each_starters_own_code() {
    let page =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md")).unwrap();
    let folder = Folder::new();
    for language in ["rust", "go", "c", "zig", "assemblyscript", "python", "javascript"] {
        let made = folder
            .run(&format!("plugin new {language} --kind partitioner --lang {language} --json"));
        let source =
            fs::read_to_string(folder.path(made.json()["source"].as_str().unwrap())).unwrap();
        let fence = if language == "assemblyscript" { "typescript" } else { language };
        let (code, _) =
            page.split_once(&format!("```{fence}\n")).unwrap().1.split_once("```").unwrap();
        assert!(code.contains("last") && source.contains(code), "{language}:\n{code}");
    }
}
