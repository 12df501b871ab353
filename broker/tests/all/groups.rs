//! `weirlog group`.

use serde_json::{Value, json};

use crate::harness::{Broker, Folder, Process, eventually};

/// Lets a new group start at once, in a small internal topic.
pub const QUICK: &str =
    "--set group.initial.rebalance.delay.ms=0 --set offsets.topic.num.partitions=3";

/// A broker whose topic `t` has `a` to `d` in partition 0 and `x` and `y` in partition 1. Each
/// partition's records are a second apart, from 2026-03-01T12:00:00Z.
pub fn start() -> Broker {
    let broker = Broker::start_in(Folder::new(), QUICK);
    broker.run("topic create t --partitions 2 --config retention.ms=-1").ok();
    for (partition, values) in ["abcd", "xy"].into_iter().enumerate() {
        let line = |(at, value): (u64, char)| {
            format!(
                "{}\n",
                json!({ "value": value, "timestamp": 1_772_366_400_000u64 + at * 1000 })
            )
        };
        let lines: String = (0..).zip(values.chars()).map(line).collect();
        broker.pipe(&format!("produce t --records --partition {partition}"), lines).ok();
    }
    broker
}

/// Waits until group `g` is described so.
pub fn until(broker: &Broker, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(what, || {
        let output = broker.run("group describe g --json");
        (output.status == Some(0)).then(|| output.json()).filter(&holds)
    })
}

/// Waits until group `g` has settled with this many members.
pub fn stable(broker: &Broker, members: usize) -> Value {
    until(broker, "the members have their shares", |group| {
        group["state"] == "Stable" && group["members"].as_array().unwrap().len() == members
    })
}

/// One field of every partition.
pub fn column(report: &Value, field: &str) -> Value {
    report["partitions"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

pub fn committed(broker: &Broker) -> Value {
    column(&broker.run("group describe g --json").json(), "committed")
}

#[test]
fn lag_is_shown_for_each_partition_and_in_total() {
    let broker = start();
    broker.run("group list").expect(0, &["There are no groups"]);
    broker.run("group describe g").expect(1, &[r#"there is no group "g""#]);
    broker.run("group reset g --topic t --to-offset 1").expect(0, &["a reset creates it"]);

    let group = broker.run("group describe g --json").json();
    assert_eq!((column(&group, "end"), column(&group, "lag")), (json!([4, 2]), json!([3, 1])));
    assert_eq!((&group["lag"], &group["lag_is_complete"]), (&json!(4), &json!(true)));
    assert!(broker.run("group describe g").ok().ends_with("Total lag: 4\n"));
    let list = broker.run("group list").ok();
    assert!(
        list.lines().nth(1).unwrap().split_whitespace().eq(["g", "Empty", "0", "4", "t"]),
        "{list}"
    );
    assert_eq!(broker.run("--json group list").json()[0]["lag"], 4);
}

#[test]
fn a_reset_goes_to_an_edge_an_offset_a_time_or_by_a_shift_and_stays_in_the_log() {
    let broker = start();
    let cases = [
        ("--topic t --to-latest", [4, 2]),
        ("--topic t:1 --to-earliest", [4, 0]),
        ("--all-topics --shift-by -1", [3, 0]),
        ("--topic t:0 --topic t:1 --shift-by 9223372036854775807", [4, 2]),
        ("--topic t:0,1 --to-time 2026-03-01", [0, 0]),
        ("--all-topics --to-offset 3", [3, 2]),
        ("--all-topics --to-time 1772366401000", [1, 1]),
        ("--all-topics --to-time 2026-03-01T12:00:02Z", [2, 2]),
        ("--all-topics --to-earliest --dry-run", [2, 2]),
    ];
    for (flags, offsets) in cases {
        broker.run(&format!("group reset g {flags}")).ok();
        assert_eq!(committed(&broker), json!(offsets), "{flags}");
    }
    let plan = broker.run("group reset g --all-topics --shift-by 1 --dry-run --json").json();
    assert_eq!(
        (column(&plan, "to"), column(&plan, "clamped")),
        (json!([3, 2]), json!([false, true]))
    );
    assert_eq!(broker.run("consume t --group g").ok(), "c\nd\n");
}

#[test]
fn a_reset_that_is_wrong_in_any_part_changes_nothing() {
    let broker = start();
    broker.run("group reset g --all-topics --to-latest").expect(1, &["there is no group"]);
    broker.run("group reset g --topic t:0 --to-offset 1").ok();
    let cases = [
        ("--topic t", 2, "--to-earliest"),
        ("--to-latest", 2, "--all-topics"),
        ("--topic t --to-latest --to-earliest", 2, "cannot be used with"),
        ("--topic t:0,x --to-latest", 2, "not a partition's number"),
        ("--topic t:0,2 --to-latest", 2, "has no partition 2"),
        ("--topic t --to-time 1772366400", 2, "milliseconds since 1970"),
        ("--topic t --topic u --to-latest", 1, r#"there is no topic "u""#),
        ("--topic t --shift-by 1", 1, "partition 1 of t has no committed offset"),
    ];
    for (flags, status, message) in cases {
        broker.run(&format!("group reset g {flags}")).expect(status, &[message]);
    }
    assert_eq!(committed(&broker), json!([1]));
}

#[test]
fn a_group_with_members_is_described_and_neither_reset_nor_deleted() {
    let broker = start();
    broker.run("topic create old").ok();
    broker.run("group reset g --topic old --topic t --to-latest").ok();
    let _member = Process::spawn(&mut broker.weirlog("consume t --group g --follow"));
    let group = stable(&broker, 1);
    let member = &group["members"][0];
    assert_eq!(
        (&member["assignment"], &member["host"]),
        (&json!({"t": [0, 1]}), &json!("127.0.0.1"))
    );
    assert_eq!(column(&group, "member"), json!([null, member["id"], member["id"]]));
    assert!(broker.run("group describe g").ok().contains("t:0,1"));

    for change in ["reset g --all-topics --to-earliest", "delete g", "delete g --topic t"] {
        broker
            .run(&format!("group {change}"))
            .expect(1, &["is active, with 1 member", "weirlog-cli"]);
    }
    broker.run("group delete g --topic old").ok();
    assert_eq!(committed(&broker), json!([4, 2]));
    broker.run("group delete g --topic old").expect(1, &["has no offsets"]);
}

#[test]
fn a_deleted_group_is_gone_with_its_offsets() {
    let broker = start();
    broker.run("consume t --group g --from-beginning").ok();
    assert_eq!(broker.run("group delete g --json").json(), json!({"deleted": "g"}));
    assert_eq!(broker.run("group list --json").json(), json!([]));
    broker.run("group delete g").expect(1, &["there is no group"]);
    assert_eq!(broker.run("consume t --group g --from-beginning").ok().lines().count(), 6);
}

#[test]
fn a_groups_name_is_printed_as_text() {
    let (broker, name) = (start(), "a\x1b[2J\nb\u{9b}");
    let run = |args| Process::spawn(broker.weirlog(args).arg(name)).finish();
    let outputs = [
        run("group reset --topic t --to-latest"),
        run("group describe"),
        broker.run("group list"),
        run("consume t --group"),
    ];
    for output in outputs {
        let all = output.ok() + &output.stderr;
        assert!(all.contains(r"[2J\nb") && !all.contains(['\x1b', '\u{9b}']), "{all:?}");
    }
    assert_eq!(broker.run("group list --json").json()[0]["group"], name);
}

#[test]
fn the_topic_of_offsets_is_listed_only_when_asked_for() {
    let broker = start();
    broker.run("consume t --group g").ok();
    assert_eq!(broker.topics(), ["t"]);
    let all = broker.run("topic list --internal --json").json();
    assert_eq!(
        (&all[0]["name"], &all[0]["internal"]),
        (&json!("__consumer_offsets"), &json!(true))
    );
    assert!(broker.run("topic describe __consumer_offsets").ok().contains("internal"));
}
