//! `weirlog topic`.

use serde_json::json;

use crate::harness::{Broker, Folder};
use crate::pipelines::NEEDS_ID;

#[test]
fn a_topic_is_created_described_and_deleted() {
    let broker = Broker::start();
    broker.run("topic create t --partitions 2 --config segment.ms=1h").ok();
    broker.pipe("produce t --partition 1", "a\nb").ok();
    let topic = broker.describe("t");
    assert_eq!(topic["settings"], json!({"segment.ms": "3600000"}));
    assert_eq!(topic["partitions"][1]["status"]["end_offset"], 2);
    assert!(broker.run("topic describe t").ok().contains("2 received, 2 stored"));
    let list = broker.run("topic list").ok();
    assert!(
        list.lines().nth(1).unwrap().split_whitespace().take(4).eq(["t", "2", "1", "2"]),
        "{list}"
    );

    broker.run("topic create t").expect(1, &["already exists"]);
    broker.run("topic delete t").ok();
    broker.run("topic delete t").expect(1, &[r#"there is no topic "t""#]);
    broker.run("topic create t").ok();
    assert!(broker.values("t").is_empty());
}

#[test]
fn a_topic_that_cannot_be_is_a_usage_error() {
    let broker = Broker::start();
    broker.run("topic create a/b").expect(2, &["not a valid topic name"]);
    broker.run("topic create t --replication-factor 3").expect(2, &["replication factor of 3"]);
    broker
        .run("topic create t --config segment.byte=1")
        .expect(2, &[r#"did you mean "segment.bytes"?"#]);
    assert!(broker.topics().is_empty());
}

#[test]
fn a_dead_letter_topic_is_not_deleted_from_under_its_pipeline() {
    let broker = Broker::start();
    broker.apply(NEEDS_ID).ok();
    broker.run("topic delete t.dlq --force").expect(1, &[r#"takes the dead letters of "t""#]);
    assert_eq!(broker.topics(), ["t", "t.dlq"]);
}

#[test]
fn produce_says_so_when_the_broker_creates_no_topics() {
    let broker = Broker::start_in(Folder::new(), "--set auto.create.topics.enable=false");
    broker.pipe("produce t", "a").expect(1, &["weirlog topic create"]);
}

#[test]
fn a_topic_gains_partitions_and_has_settings_set_and_unset() {
    let broker = Broker::start();
    broker.run("topic create t --config segment.ms=1h").ok();
    let alter = "topic alter t --partitions 3 --set retention.ms=2d --set retention.bytes=1KiB --unset segment.ms";
    let before = broker.describe("t");
    assert_eq!(broker.run(&format!("{alter} --dry-run --json")).json()["changed"], true);
    assert_eq!(broker.describe("t"), before);

    let said = broker.run(alter).ok();
    assert!(said.contains("3 partitions (was 1)") && said.contains("segment.ms unset"), "{said}");
    let topic = broker.describe("t");
    assert_eq!(topic["settings"], json!({"retention.ms": "172800000", "retention.bytes": "1024"}));
    broker.pipe("produce t --partition 2", "a").ok();
    assert_eq!(broker.run(alter).ok(), "t: unchanged\n");
}

#[test]
fn an_alteration_that_is_wrong_in_any_part_changes_nothing() {
    let broker = Broker::start();
    broker.run("topic create t --partitions 2").ok();
    let before = broker.describe("t");
    let cases = [
        ("", "--partitions"),
        ("--partitions 1 --set retention.ms=1h", "partitions"),
        ("--partitions 3 --set retention.ms=soon", "is not a time"),
        ("--partitions 3 --unset retention.m", r#"did you mean "retention.ms"?"#),
        ("--set retention.ms=1h --unset retention.ms", "both set and unset"),
    ];
    for (flags, message) in cases {
        broker.run(&format!("topic alter t {flags}")).expect(2, &[message]);
    }
    broker.run("topic alter u --partitions 3").expect(1, &["there is no topic"]);
    assert_eq!(broker.describe("t"), before);
}

#[test]
fn a_setting_that_has_no_effect_is_said_to_be_ignored() {
    let broker = Broker::start();
    broker.run("topic create t --config preallocate=true").expect(0, &["preallocate is ignored"]);
    let said =
        broker.run("topic alter t --set index.interval.bytes=8KiB --set retention.ms=1h").ok();
    assert!(
        said.contains("index.interval.bytes is ignored") && said.matches("ignored").count() == 1,
        "{said}"
    );
    assert!(broker.run("topic describe t").ok().contains("preallocate = true (ignored)"));
    assert!(
        broker.apply("[topics.u]\nconfig = { preallocate = true }").ok().contains("is ignored")
    );
}
