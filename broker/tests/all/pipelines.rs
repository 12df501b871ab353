//! `weirlog apply`, and what a pipeline then does to records.

use serde_json::json;

use crate::harness::{Broker, eventually};

/// Topic `t` takes only JSON that has an id.
pub const NEEDS_ID: &str =
    "[topics.t.dead_letter]\nplugin = 'builtin:json-required'\nconfig.pointers = ['/id']\n";

/// Asserts that the one version of [`NEEDS_ID`] still judges records, and that nothing else exists.
pub fn assert_first_version_runs(broker: &Broker) {
    assert_eq!(broker.topics(), ["t", "t.dlq"]);
    assert_eq!(broker.describe("t")["pipeline"]["version"], 1);
    broker.pipe("produce t", "{}\n{\"id\":1}").ok();
    assert_eq!(broker.values("t"), [r#"{"id":1}"#]);
}

#[test]
fn applying_a_file_twice_changes_nothing() {
    let broker = Broker::start();
    let file = format!("[topics.t]\npartitions = 2\nconfig.segment.bytes = '2MiB'\n{NEEDS_ID}");
    let first = broker.apply(&file).ok();
    assert!(
        first.starts_with(
            "t: created with 2 partitions; segment.bytes set; pipeline version 1\nt.dlq: created"
        ),
        "{first}"
    );
    let before = broker.describe("t");
    assert_eq!(broker.apply(&file.replace("2MiB", "2048 KiB")).ok(), "t: unchanged\n");
    assert_eq!(broker.run("apply pipeline.toml --json").json()["changed"], false);
    assert_eq!(broker.describe("t"), before);
}

#[test]
fn a_dry_run_reports_what_would_change_and_changes_nothing() {
    let broker = Broker::start();
    broker.folder.write("p.toml", NEEDS_ID);
    let planned = broker.run("apply p.toml --dry-run --json").json();
    assert!(broker.topics().is_empty());
    let done = broker.run("apply p.toml --json").json();
    assert_eq!((&planned["changed"], &planned["topics"]), (&json!(true), &done["topics"]));
}

#[test]
fn apply_states_the_limits_that_a_change_brings() {
    let broker = Broker::start();
    let file = |partitions| {
        format!(
            "[topics.t]\npartitions = {partitions}\nconfig.retention.ms = '1d'\ndedup.plugin = 'builtin:content-hash'"
        )
    };
    let created = broker.apply(&file(1)).ok();
    assert!(created.contains("under another key may not be caught"), "{created}");
    assert!(!created.contains("ignored"), "{created}");
    assert!(!created.contains("resend"), "{created}");
    let grown = broker.apply(&file(2)).ok();
    assert!(grown.contains("the partition count has changed, so for 24h a resend"), "{grown}");
}

#[test]
fn an_incomplete_pipeline_is_refused_by_field_name_and_the_old_one_keeps_running() {
    let broker = Broker::start();
    broker.apply(NEEDS_ID).ok();
    let no_plugin = "[topics.other]\n[topics.t.dedup]\nwindow = '1h'";
    broker.apply(no_plugin).expect(2, &["pipeline.toml:2: topics.t.dedup: `plugin` is missing"]);
    let no_config = "[topics.other]\n[topics.t.partitioner]\nplugin = 'builtin:json-field'";
    broker.apply(no_config).expect(2, &["pipeline.toml:3: topics.t.partitioner.plugin", "pointer"]);
    assert_first_version_runs(&broker);
}

#[test]
fn one_bad_record_in_a_batch_of_a_hundred_is_the_only_dead_letter() {
    let broker = Broker::start();
    broker.apply(NEEDS_ID).ok();
    let mut lines: Vec<_> = (0..100).map(|id| format!(r#"{{"id":{id}}}"#)).collect();
    lines[41] = r#"{"name":"no id"}"#.to_owned();
    broker.folder.write("t.jsonl", lines.join("\n"));
    broker.run("produce t t.jsonl").ok();

    let bad = lines.remove(41);
    assert_eq!(broker.values("t"), lines);
    let letters = eventually("the dead letter", || {
        Some(broker.records("t.dlq")).filter(|all| !all.is_empty())
    });
    let [letter] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!(letter["value"], bad);
    for header in [["weirlog.dlq.reason", "field /id is missing"], ["weirlog.dlq.offset", "41"]] {
        assert!(letter["headers"].as_array().unwrap().contains(&json!(header)), "{letter}");
    }
    let writes = broker.stop().run("log dump data/logs/t-0 --json").json_lines();
    assert!(writes.iter().any(|write| write["reserved"] == 100), "it was not one batch");
}

#[test]
fn a_module_with_an_unknown_import_is_refused_by_the_imports_name() {
    let broker = Broker::start();
    broker.apply(NEEDS_ID).ok();
    let module = r#"(module
        (import "env" "read_sensor" (func))
        (memory (export "memory") 1)
        (func (export "weirlog_v1_kind") (result i32) i32.const 1)
        (func (export "weirlog_v1_buffer") (param i32) (result i32) i32.const 8)
        (func (export "weirlog_v1_configure") (param i32 i32 i32) (result i32) i32.const 0)
        (func (export "weirlog_v1_call") (param i32)))"#;
    broker.folder.write("p.wasm", wat::parse_str(module).unwrap());
    broker.apply("topics.t.partitioner.plugin = 'p.wasm'").expect(2, &["env.read_sensor"]);
    assert_first_version_runs(&broker);
}

#[test]
fn a_stages_limits_and_on_error_reach_its_plugin() {
    let broker = Broker::start();
    let starved = "limits = { fuel_per_call = 1, fuel_per_record = 0, fuel_per_byte = 0 }";
    broker.apply(&format!("{NEEDS_ID}{starved}")).ok();
    broker.pipe("produce t", r#"{"id":1}"#).ok();
    let letter = eventually("the dead letter", || broker.records("t.dlq").pop());
    assert!(letter["headers"][0][1].as_str().unwrap().contains("fuel"), "{letter}");

    broker.apply(&format!("{NEEDS_ID}{starved}\non_error = 'pass'")).ok();
    broker.pipe("produce t", "{}").ok();
    assert_eq!(broker.values("t"), ["{}"]);
}

#[test]
fn a_ratio_needs_no_quotes() {
    let broker = Broker::start();
    broker.apply("[topics.t]\nconfig.min.cleanable.dirty.ratio = 0.25").ok();
    assert_eq!(broker.describe("t")["settings"]["min.cleanable.dirty.ratio"], "0.25");
}
