//! The retention and compaction stages: their guards, `plan`, and `topic clean`.

use serde_json::{Value, json};

use crate::guest::{guest, verdict};
use crate::harness::{Broker, column, eventually};

const TABLE: &str = "[topics.t]\nconfig.'cleanup.policy' = 'compact'\nconfig.'retention.ms' = -1\n";

fn keep_last(count: u32) -> String {
    format!("{TABLE}compaction.plugin = 'builtin:keep-last'\ncompaction.config.count = {count}\n")
}

/// Sends these values under one key.
fn send(broker: &Broker, values: &[&str]) {
    let records = values.iter().map(|value| format!("{}\n", json!({ "key": "k", "value": value })));
    broker.pipe("produce t --records", records.collect::<String>()).ok();
}

fn troubles(broker: &Broker) -> Value {
    broker.describe("t")["partitions"][0]["status"]["troubles"].clone()
}

#[test]
fn a_plan_counts_what_cleaning_then_removes_and_removes_nothing() {
    let broker = Broker::start();
    broker.apply(&keep_last(9)).ok();
    send(&broker, &["a", "b", "c", "d", "e", "f"]);
    broker.run("group reset g --topic t --to-offset 1").ok();
    let consumed = "retention = { plugin = 'builtin:consumed', config.groups = ['g'] }";
    broker.folder.write("pipeline.toml", keep_last(2) + consumed);
    let plan = broker.run("plan pipeline.toml --json").json()["topics"][0]["cleaning"].clone();
    let samples = |stage: &str| column(&plan[stage]["samples"], "value");
    assert_eq!(
        (samples("retention"), samples("compaction")),
        (json!(["a"]), json!(["b", "c", "d"]))
    );
    assert_eq!(
        [&plan["held"], &plan["retention"], &plan["compaction"]].map(|it| &it["records"]),
        [6, 1, 3]
    );
    assert!(plan["compaction"]["bytes"].as_u64() > plan["retention"]["bytes"].as_u64());
    assert_eq!(broker.values("t").len(), 6);

    broker.run("apply pipeline.toml").ok();
    let report = broker.run("topic clean t --json").json();
    let replica = &report["partitions"][0]["replicas"][0];
    assert_eq!(
        [&replica["removed"]["records"], &replica["kept"]["records"], &replica["start_offset"]],
        [4, 2, 1]
    );
    assert_eq!(broker.values("t"), ["e", "f"]);
    assert_eq!(broker.topics(), ["t"], "no stage makes dead letters");
}

#[test]
fn a_topic_without_stages_is_cleaned_by_kafkas_rules() {
    let broker = Broker::start();
    broker.apply(TABLE).ok();
    send(&broker, &["a", "b", "c"]);
    broker.run("topic clean t").ok();
    assert_eq!(broker.values("t"), ["c"]);
    broker.pipe("produce old --records", r#"{"value":"v","timestamp":1600000000000}"#).ok();
    assert_eq!(
        broker.run("topic clean old --json").json()["partitions"][0]["replicas"][0]["removed"]["records"],
        1
    );
    broker.run("topic clean missing").expect(1, &["does not exist"]);
}

#[test]
fn a_pass_over_the_cap_deletes_nothing_until_it_is_forced() {
    let retention =
        "retention = { plugin = 'builtin:consumed', config.groups = ['g'], max_delete = 2 }";
    for file in [keep_last(1) + "compaction.max_delete = '50%'", keep_last(9) + retention] {
        let broker = Broker::start();
        broker.apply(&file).ok();
        send(&broker, &["a", "b", "c", "d"]);
        broker.run("group reset g --topic t --to-offset 3").ok();
        assert!(broker.run("plan pipeline.toml").ok().contains("over max_delete"));
        broker.run("topic clean t").expect(1, &["did not run in full"]);
        assert!(broker.run("topic describe t").ok().contains("it would delete 3 of 4 records"));
        assert_eq!(broker.values("t").len(), 4);
        broker.run("topic clean t --force").ok();
        assert_eq!((broker.values("t"), troubles(&broker)), (vec!["d".to_owned()], json!([])));
    }
}

#[test]
fn an_answer_out_of_range_is_a_fault_that_keeps_the_data() {
    let broker = Broker::start();
    broker.folder.write("none-kept.wasm", guest(5, &verdict(8, 0, (0, 0))));
    broker.folder.write("far.wasm", retention_guest(99));
    broker
        .apply(&format!(
            "{TABLE}compaction.plugin = 'none-kept.wasm'\nretention.plugin = 'far.wasm'"
        ))
        .ok();
    send(&broker, &["a", "b", "!c"]);
    broker.run("topic clean t --force").expect(1, &[]);
    assert_eq!(column(&troubles(&broker), "is_fault"), json!([true, true]));
    let described = broker.run("topic describe t").ok();
    assert!(described.contains("log start 99") && described.contains("at offset 2"), "{described}");
    assert_eq!(broker.values("t").len(), 3);

    broker
        .apply(
            &(keep_last(2)
                + "retention.plugin = 'builtin:event-time'\nretention.config.max_age = '1d'"),
        )
        .ok();
    assert_eq!(troubles(&broker), json!([]));
}

/// A retention plugin that always names this start.
fn retention_guest(start: i64) -> Vec<u8> {
    let text = format!(
        r#"(module (memory (export "memory") 2)
  (func (export "weirlog_v1_kind") (result i32) (i32.const 4))
  (func (export "weirlog_v1_buffer") (param i32) (result i32) (i32.const 8))
  (func (export "weirlog_v1_configure") (param i32 i32 i32) (result i32) (i32.const 0))
  (func (export "weirlog_v1_call") (param $call i32)
    (i32.store (i32.load offset=20 (local.get $call)) (i32.const 9))
    (i64.store offset=16 (i32.load offset=20 (local.get $call)) (i64.const {start}))))"#
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn a_record_that_cannot_be_read_stays_with_its_tombstone_and_is_reported() {
    let broker = Broker::start();
    let stage = "compaction = { plugin = 'builtin:highest-version', config.pointer = '/v' }";
    broker.apply(&format!("{TABLE}config.'delete.retention.ms' = 0\n{stage}")).ok();
    send(&broker, &[r#"{"v":1}"#, "\x1b[2J"]);
    broker.pipe("produce t --records", "{\"key\":\"k\"}\n{\"key\":\"other\"}").ok();
    for _ in 0..2 {
        assert!(broker.run("topic clean t").ok().contains("cannot read 1 of the records"));
    }
    assert_eq!(column(&json!(broker.records("t")), "offset"), json!([1, 2]));
}

#[test]
fn records_that_are_too_young_to_be_judged_are_reported() {
    let broker = Broker::start();
    broker.apply(&(keep_last(1) + "config.'min.compaction.lag.ms' = '1h'")).ok();
    send(&broker, &["a", "b"]);
    assert!(broker.run("topic clean t").ok().contains("from offset 0 on were not judged"));
    assert_eq!(broker.run("topic clean t --json").json()["complete"], false);
    broker.run("topic alter t --unset min.compaction.lag.ms").ok();
    assert_eq!(broker.run("topic clean t --json").json()["complete"], true);
    assert_eq!(broker.values("t"), ["b"]);
}

#[test]
fn removing_or_rolling_back_a_stage_deletes_nothing_unasked() {
    let broker = Broker::start();
    let retention = "retention = { plugin = 'builtin:consumed', config.groups = ['g'] }";
    broker.apply(&keep_last(1)).ok();
    broker.apply(&(keep_last(3) + retention)).ok();
    send(&broker, &["a", "b", "c"]);
    broker.apply(&keep_last(3)).expect(2, &["the retention stage is removed", "--force"]);
    broker
        .apply(&format!("{TABLE}{retention}"))
        .expect(2, &["the compaction stage is removed", "--force"]);
    broker
        .run("pipeline rollback t")
        .expect(2, &["an earlier compaction stage comes back", "--force"]);
    for setting in ["retention.ms", "cleanup.policy"] {
        broker.run(&format!("topic alter t --unset {setting}")).expect(2, &["must state", setting]);
    }
    broker.run("group reset g --topic t --to-earliest").ok();
    broker.run("topic clean t").ok();
    assert_eq!(broker.values("t").len(), 3);

    broker.run("pipeline rollback t --force").ok();
    broker.run("topic clean t").ok();
    assert_eq!(broker.values("t"), ["c"]);
}

#[test]
fn an_automatic_rollback_leaves_the_stages_that_remove_records_as_they_are() {
    let broker = Broker::start();
    broker.folder.write("faulty.wasm", guest(3, "unreachable"));
    broker.apply(&keep_last(1)).ok();
    let trial =
        "dead_letter.plugin = 'faulty.wasm'\nrollback = { fault_rate = '1%', min_records = 1 }";
    broker.apply(&(keep_last(3) + trial)).ok();
    send(&broker, &["a", "b", "!c"]);
    let pipeline = eventually("the rollback", || {
        Some(broker.describe("t")["pipeline"].clone()).filter(|it| it["version"] == 3)
    });
    assert_eq!(column(&pipeline["stages"], "config"), json!([{ "count": 3 }]));
    broker.run("topic clean t").ok();
    assert_eq!(broker.values("t"), ["a", "b"]);
    broker.run("dlq send t --partition 0 --offset 0 --reason why").ok();
}
