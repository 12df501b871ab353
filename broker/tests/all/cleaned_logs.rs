//! Reading logs that have lost their start or been compacted, or whose times are the broker's.

use std::time::UNIX_EPOCH;

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::{DeleteRecordsRequest, TopicName};
use rustix::process::Signal;
use serde_json::json;
use weirlog_wire::Client;

use crate::groups::{QUICK, committed, start};
use crate::harness::{Broker, Folder, Process, eventually};

/// Deletes the records of partition 0 of `t` below an offset.
fn delete_before(broker: &Broker, offset: i64) {
    let topic = DeleteRecordsTopic::default()
        .with_name(TopicName("t".into()))
        .with_partitions(vec![DeleteRecordsPartition::default().with_offset(offset)]);
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(25_000);
    let call = async { Client::connect(&broker.address, "test").await?.call(&request).await };
    let response = tokio::runtime::Runtime::new().unwrap().block_on(call).unwrap();
    assert_eq!(response.topics[0].partitions[0].low_watermark, offset);
}

#[test]
fn a_group_that_fell_behind_the_start_is_told_what_it_missed_and_reads_on() {
    let broker = start();
    broker.run("group reset g --topic t --to-offset 1").ok();
    delete_before(&broker, 3);
    assert_eq!(broker.values("t"), ["d", "x", "y"]);
    let output = broker.run("consume t --group g");
    output.expect(0, &["Partition 0 no longer holds offsets 1 to 2"]);
    assert!(output.ok().contains('d') && output.ok().lines().count() == 2);

    broker.run("group reset g --all-topics --to-offset 0").ok();
    assert_eq!(committed(&broker), json!([3, 0]));
    delete_before(&broker, 4);
    assert_eq!(broker.run("consume t --group g").ok(), "x\ny\n");
    assert_eq!(committed(&broker), json!([4, 2]));
}

#[test]
fn a_follower_whose_place_is_deleted_goes_on_from_the_new_start() {
    let broker = start();
    let mut follower =
        Process::spawn(&mut broker.weirlog("consume t --partition 0 --from-beginning -f"));
    follower.wait_for("d");
    follower.pause();
    // The first of these may answer a fetch that was already waiting.
    for value in ["e", "f", "g"] {
        broker.pipe("produce t --partition 0", value).ok();
    }
    delete_before(&broker, 6);
    follower.resume();
    follower.wait_for("to 5");
    broker.pipe("produce t --partition 0", "last").ok();
    follower.wait_for("last");
    let printed = follower.stop(Signal::TERM).stdout;
    assert!(printed.ends_with(b"g\nlast\n") && !printed.contains(&b'f'));
}

#[test]
fn a_group_resumes_inside_a_hole_that_compaction_left_and_its_lag_reaches_zero() {
    let broker =
        Broker::start_in(Folder::new(), &format!("{QUICK} --set log.cleaner.backoff.ms=10"));
    broker
        .run("topic create t --config cleanup.policy=compact --config max.compaction.lag.ms=50")
        .ok();
    for (key, value) in [("a", "1"), ("b", "2"), ("b", "3"), ("b", "4"), ("c", "5")] {
        broker.pipe("produce t --records", json!({ "key": key, "value": value }).to_string()).ok();
    }
    eventually("compaction", || (broker.values("t") == ["1", "4", "5"]).then_some(()));
    broker.run("group reset g --topic t --to-offset 1").ok();
    assert_eq!(broker.run("consume t --group g").ok(), "4\n5\n");
    assert_eq!(broker.run("group describe g --json").json()["lag"], 0);
}

#[test]
fn log_append_time_is_shown_in_place_of_the_producers() {
    let broker = Broker::start();
    broker.run("topic create t --config message.timestamp.type=LogAppendTime").ok();
    let now_ms = || UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let before = now_ms();
    let lines =
        [1_500_000_000_000u64, 1_600_000_000_000].map(|ms| json!({ "timestamp": ms }).to_string());
    broker.pipe("produce t --records", lines.join("\n")).ok();
    let times: Vec<_> =
        broker.records("t").iter().map(|it| it["timestamp"].as_u64().unwrap()).collect();
    assert!(
        times.len() == 2 && times.iter().all(|ms| (before..=now_ms()).contains(ms)),
        "{times:?}"
    );
}
