//! `weirlog dlq`, and the routing of dead letters.

use serde_json::{Value, json};

use crate::guest::{guest, verdict};
use crate::harness::{Broker, Folder, column, eventually};

/// Topic `t` needs these fields, and dedups on `/id`.
fn require(broker: &Broker, pointers: &str) {
    broker
        .apply(&format!(
            "[topics.t]\npartitions = 3\ndedup = {{ plugin = 'builtin:guid', config.pointer = '/id', config.missing = 'pass' }}\n\
             dead_letter = {{ plugin = 'builtin:json-required', config.pointers = [{pointers}] }}"
        ))
        .ok();
}

/// Records without an id, so that only the redrive itself keeps them from being stored twice. Those
/// with an even number lack `/a`, and the others `/b`.
fn send_faulty(broker: &Broker, count: u32) -> Vec<String> {
    let value = |n: u32| json!({ if n.is_multiple_of(2) { "b" } else { "a" }: n }).to_string();
    let record = |n| json!({ "key": format!("{n}"), "headers": [["own", null]], "value": value(n), "timestamp": 1_600_000_000_000u64 });
    broker
        .pipe(
            "produce t --records",
            (0..count).map(|n| format!("{}\n", record(n))).collect::<String>(),
        )
        .ok();
    sorted((0..count).map(value).collect())
}

fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values
}

/// Some counts of a redrive with these flags.
fn redrive<const N: usize>(broker: &Broker, flags: &str, counts: [&str; N]) -> [u64; N] {
    let outcome = broker.run(&format!("dlq redrive t {flags} --json")).json();
    counts.map(|name| outcome[name].as_u64().unwrap())
}

fn header<'a>(letter: &'a Value, name: &str) -> Option<&'a str> {
    letter["headers"]
        .as_array()
        .unwrap()
        .iter()
        .rfind(|it| it[0] == format!("weirlog.dlq.{name}"))?[1]
        .as_str()
}

#[test]
fn each_letter_is_redriven_once_whichever_filters_choose_it() {
    let broker = Broker::start();
    require(&broker, "'/a', '/b'");
    let values = send_faulty(&broker, 60);
    require(&broker, "");

    assert_eq!(redrive(&broker, "--until 2020-01-01", ["redriven"]), [0]);
    assert_eq!(redrive(&broker, "--version 2", ["redriven"]), [0]);
    assert_eq!(
        redrive(&broker, "--reason /a --since 2021-01-01", ["redriven", "accepted"]),
        [30, 30]
    );
    let summary = broker.run("dlq summary t --json").json();
    assert_eq!(
        column(&summary["groups"], "reason"),
        json!(["field /b is missing", "field /a is missing"])
    );
    assert_eq!(
        (column(&summary["groups"], "waiting"), &summary["redriven"]),
        (json!([30, 0]), &json!(30))
    );
    let shown = ["", "--all", "--limit 7"]
        .map(|flags| broker.run(&format!("dlq show t {flags}")).json_lines().len());
    assert_eq!(shown, [30, 60, 7]);

    let broker = Broker::start_in(broker.stop(), "");
    assert_eq!(redrive(&broker, "", ["redriven", "redriven_before"]), [30, 30]);
    assert_eq!(redrive(&broker, "", ["redriven", "redriven_before"]), [0, 60]);
    assert_eq!(sorted(broker.values("t")), values);
    for record in broker.records("t") {
        assert_eq!(
            (&record["headers"], &record["timestamp"]),
            (&json!([["own", null]]), &json!(1_600_000_000_000u64))
        );
    }
}

#[test]
fn a_letter_that_is_refused_again_waits_for_another_version() {
    let broker = Broker::start();
    require(&broker, "'/a', '/b'");
    let values = send_faulty(&broker, 10);
    require(&broker, "'/b'");
    assert_eq!(redrive(&broker, "", ["accepted", "dead_lettered"]), [5, 5]);
    assert_eq!(redrive(&broker, "", ["redriven", "refused_before"]), [0, 5]);

    let letters = broker.run("dlq show t").json_lines();
    assert_eq!((letters.len(), broker.values("t.dlq").len()), (5, 15));
    assert_eq!(
        [header(&letters[0], "redrives"), header(&letters[0], "version")],
        [Some("1"), Some("2")]
    );
    assert_eq!(
        letters[0]["headers"].as_array().unwrap().len(),
        1 + 9,
        "the first letter's headers are gone"
    );

    require(&broker, "");
    assert_eq!(redrive(&broker, "", ["accepted"]), [5]);
    assert_eq!(sorted(broker.values("t")), values);
}

#[test]
fn a_consumers_letter_comes_back_though_its_id_is_in_the_window() {
    let broker = Broker::start();
    require(&broker, "");
    broker.pipe("produce t", r#"{"id":1}"#).ok();
    let record = broker.records("t").remove(0);
    let place = format!("--partition {} --offset {}", record["partition"], record["offset"]);
    broker.run(&format!("dlq send t {place} --reason timeout")).ok();
    broker.run(&format!("dlq send t {place} --reason x --to other")).expect(2, &["only to t.dlq"]);
    broker
        .run("dlq send t --partition 0 --offset 99 --reason x")
        .expect(1, &["no record at offset 99"]);
    let [letter] = &broker.run("dlq show t --stage consumer").json_lines()[..] else { panic!() };
    assert_eq!((header(letter, "reason"), &letter["value"]), (Some("timeout"), &record["value"]));

    // Even after a version has refused it on the way.
    require(&broker, "'/a'");
    assert_eq!(redrive(&broker, "", ["dead_lettered"]), [1]);
    require(&broker, "");
    assert_eq!(redrive(&broker, "", ["accepted"]), [1]);
    broker.pipe("produce t", r#"{"id":1}"#).ok();
    assert_eq!(broker.values("t"), [r#"{"id":1}"#; 2]);
}

#[test]
fn applications_write_their_own_letters_and_a_topic_needs_no_pipeline_for_that() {
    let broker = Broker::start();
    broker.pipe("produce t", "first").ok();
    broker.run("dlq send t --partition 0 --offset 0 --reason \x1b[2J").ok();
    assert_eq!(broker.describe("t.dlq")["settings"]["retention.ms"], "2592000000");
    let letter = |value: &str, topic: &str, partition: &str| {
        let headers = [
            ["weirlog.dlq.topic", topic],
            ["weirlog.dlq.partition", partition],
            ["weirlog.dlq.stage", "consumer"],
        ];
        format!("{}\n", json!({ "value": value, "headers": headers }))
    };
    let own = [
        letter("own", "t", "0"),
        letter("vague", "t", "?"),
        letter("far", "t", "7"),
        letter("foreign", "u", "0"),
    ];
    broker.pipe("produce t.dlq --records", own.concat() + r#"{"value":"bare"}"#).ok();
    let summary = broker.run("dlq summary t").ok();
    assert!(
        summary.starts_with("t: 4 dead letters waiting") && !summary.contains('\x1b'),
        "{summary}"
    );
    assert_eq!(redrive(&broker, "", ["accepted", "unfit"]), [3, 1]);
    assert_eq!(broker.values("t"), ["first", "first", "own", "vague"]);
}

#[test]
fn a_plugin_routes_letters_among_topics_which_cannot_be_deleted_while_they_are_named() {
    let broker = Broker::start();
    // It rejects a marked record, and picks the second topic for it. A dedup fault goes to the first.
    let (reject, topic) = (verdict(3, 0, (32, 5)), verdict(6, 1, (0, 0)));
    let route = format!(
        "(if (i32.eq (i32.load offset=4 (local.get $call)) (i32.const 4)) (then {topic}) (else {reject}))"
    );
    broker.folder.write("router.wasm", guest(3, &route));
    let dedup = "[topics.t]\ndedup = { plugin = 'builtin:guid', config.pointer = '/id' }\n";
    broker
        .apply(&format!(
            "{dedup}dead_letter = {{ plugin = 'router.wasm', topics = ['usual', 'marked'] }}"
        ))
        .ok();
    broker.pipe("produce t", "!one\ntwo\n{\"id\":3}").ok();
    let stages = column(&broker.run("dlq summary t --json").json()["groups"], "stage");
    assert_eq!(stages, json!(["dead_letter", "dedup"]));
    assert_eq!([broker.values("usual"), broker.values("marked")], [["two"], ["!one"]]);
    broker.run("topic delete marked --force").expect(1, &["takes the dead letters of \"t\""]);

    broker.apply("[topics.t]").ok();
    assert_eq!(redrive(&broker, "", ["accepted"]), [2]);
    broker.run("topic delete marked").ok();
}

#[test]
fn a_records_own_headers_do_not_get_its_letter_past_the_window() {
    let broker = Broker::start();
    require(&broker, "");
    broker.pipe("produce t", r#"{"id":1}"#).ok();
    require(&broker, "'/a'");
    let record = json!({ "value": r#"{"id":1}"#, "headers": [["weirlog.dlq.stored", "true"]] });
    broker.pipe("produce t --records", record.to_string()).ok();
    require(&broker, "");
    assert_eq!(redrive(&broker, "", ["redriven"]), [1]);
    assert_eq!(broker.values("t").len(), 1);
}

#[test]
fn a_letter_without_a_key_waits_while_its_topic_is_compacted() {
    let broker = Broker::start();
    broker.apply("topics.t.dedup = { plugin = 'builtin:guid', config.pointer = '/id' }").ok();
    let records = [json!({ "value": "keyless" }), json!({ "key": "k", "value": "keyed" })];
    broker.pipe("produce t --records", records.map(|it| it.to_string()).join("\n")).ok();
    broker.apply("[topics.t]").ok();
    broker.run("topic alter t --set cleanup.policy=compact").ok();
    assert_eq!(redrive(&broker, "", ["accepted", "unfit"]), [1, 1]);
    broker.run("topic alter t --unset cleanup.policy").ok();
    assert_eq!(redrive(&broker, "", ["accepted", "redriven_before"]), [1, 1]);
}

#[test]
fn retention_counts_a_redriven_record_from_its_return_wherever_it_lands() {
    let broker = Broker::start_in(Folder::new(), "--set log.retention.check.interval.ms=20");
    require(&broker, "'/a'");
    // Some stay on this partition, and the others are moved.
    let record =
        |n| json!({ "key": format!("{n}"), "value": "{}", "timestamp": 1_600_000_000_000u64 });
    let records: String = (0..20).map(|n| format!("{}\n", record(n))).collect();
    broker.pipe("produce t --records --partition 0", &records).ok();
    require(&broker, "");
    assert_eq!(redrive(&broker, "", ["accepted"]), [20]);
    // The second is written after a whole round that began after the redrive.
    for topic in ["first", "second"] {
        broker.pipe(&format!("produce {topic} --records"), &records).ok();
        eventually("old records go", || broker.values(topic).is_empty().then_some(()));
    }
    assert_eq!(broker.values("t").len(), 20);
}
