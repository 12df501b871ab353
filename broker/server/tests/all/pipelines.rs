//! What becomes of records that pass through a pipeline.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use kafka_protocol::ResponseError::{NotEnoughReplicas, OffsetOutOfRange, RequestTimedOut};
use weirlog_log::disk::Operation;
use weirlog_pipeline::OnError;
use weirlog_server::admin;

use crate::support::*;

#[tokio::test]
async fn every_record_meets_one_fate() {
    let broker = Broker::on_real_disk(&[piped()]).await;
    let mut peer = broker.connect().await;
    assert_eq!(peer.produce(batch(&["bad", "a", "1a", "a", "drop", "b", "1a"])).await, Ok(0));
    assert_eq!(peer.read("t", 0).await, [(1, "a".into()), (5, "b".into())]);
    assert_eq!(peer.values("t", 1).await, ["1a"]);
    peer.delivered().await;
    assert_eq!(peer.values("dead", 0).await, ["bad"]);

    let broker = broker.restart(|_| {}).await;
    let tally = broker.connect().await.status().await.tally;
    assert_eq!((tally.received, tally.stored, tally.moved), (7, 2, 2));
    assert_eq!((tally.duplicates, tally.dropped, tally.dead_lettered), (1, 1, 1));
}

#[tokio::test]
async fn consumers_never_see_a_hole_at_the_end() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    assert_eq!(peer.produce(batch(&["drop", "drop"])).await, Ok(0));
    assert_eq!((peer.offset_at(-1).await, peer.status().await.size_bytes), (0, 0));
    assert_eq!(peer.produce(batch(&["a", "drop", "drop"])).await, Ok(2));
    assert_eq!(peer.offset_at(-1).await, 3);
    for offset in 3..=5 {
        let data = peer.fetch(&fetch_request("t", 0, offset)).await;
        assert_eq!((data.error_code, data.high_watermark), (0, offset));
        assert_eq!(records(&data.records.unwrap_or_default()), []);
    }
    assert_eq!(peer.fetch(&fetch_request("t", 0, 6)).await.error_code, OffsetOutOfRange.code());

    assert_eq!(peer.produce(batch(&["b"])).await, Ok(5));
    let data = peer.fetch(&fetch_request("t", 0, 4)).await;
    assert_eq!(records(&data.records.unwrap()), [(5, "b".into())]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn moved_records_are_readable_in_order_once_acknowledged() {
    let broker = Broker::start(&[], &[piped()]).await;
    let (mut producer, mut consumer) = (broker.connect().await, broker.connect().await);
    let sent: Vec<String> = (0..30).map(|index| format!("1-{index}")).collect();
    for value in &sent {
        producer.send(batch(&[value])).await;
    }
    for count in 1..=sent.len() {
        producer.acknowledgement().await.unwrap();
        assert_eq!(consumer.values("t", 1).await[..count], sent[..count]);
    }
}

#[tokio::test]
async fn a_move_that_has_not_landed_times_out_and_its_retry_waits_for_it() {
    let broker = Broker::start(&[NO_PUSHBACK], &[piped_with(|spec| spec.dedup = None)]).await;
    let mut peer = broker.connect().await;
    broker.fail(Operation::Write, "t-1/");
    let request = produce_request(-1, stamped(0, 0, &["1a"])).with_timeout_ms(20);
    for _ in 0..2 {
        let response = peer.call_at(BY_NAME, &request).await.unwrap();
        assert_eq!(base_offset(response), Err(RequestTimedOut));
    }
    broker.heal();
    assert_eq!(peer.produce(stamped(0, 0, &["1a"])).await, Ok(0));
    assert_eq!(peer.values("t", 1).await, ["1a"]);
}

#[tokio::test]
async fn delivered_payloads_leave_the_disk() {
    let broker = Broker::start(&[EAGER_CHECKPOINTS], &[piped()]).await;
    let mut peer = broker.connect().await;
    broker.fail(Operation::Write, "dead-0/");
    peer.produce(batch(&["bad", "1a"])).await.unwrap();
    assert_eq!(broker.count_files("t-0", ".outbox"), 1);
    broker.heal();
    eventually("no payload is left", async || broker.count_files("t-0", ".outbox") == 0).await;
    assert_eq!(peer.values("dead", 0).await, ["bad"]);
}

#[tokio::test]
async fn a_full_outbox_pushes_back_and_loses_nothing() {
    let settings = [NO_PUSHBACK, ("weirlog.outbox.max.bytes", "1")];
    let broker = Broker::start(&settings, &[piped()]).await;
    let mut peer = broker.connect().await;
    broker.fail(Operation::Write, "dead-0/");
    assert_eq!(peer.produce(stamped(0, 0, &["bad 1"])).await, Ok(0));
    assert_eq!(peer.produce(stamped(0, 1, &["bad 2", "a"])).await, Err(NotEnoughReplicas));
    assert_eq!(peer.produce(stamped(0, 3, &["b"])).await, Err(NotEnoughReplicas));
    broker.heal();
    assert_eq!(peer.insist(stamped(0, 1, &["bad 2", "a"])).await, 1);
    assert_eq!(peer.insist(stamped(0, 3, &["b"])).await, 3);
    peer.delivered().await;
    assert_eq!(peer.values("dead", 0).await, ["bad 1", "bad 2"]);
    assert_eq!(peer.values("t", 0).await, ["a", "b"]);
}

#[tokio::test]
async fn a_fault_under_on_error_retry_refuses_the_batch_and_leaves_no_id() {
    let topic = piped_with(|spec| spec.dead_letter.as_mut().unwrap().on_error = OnError::Retry);
    let broker = Broker::start(&[], &[topic]).await;
    let mut peer = broker.connect().await;
    broker.plugins.set_faulty(true);
    assert_eq!(peer.produce(stamped(0, 0, &["a"])).await, Err(NotEnoughReplicas));
    broker.plugins.set_faulty(false);
    assert_eq!(peer.produce(stamped(0, 1, &["b"])).await, Err(NotEnoughReplicas));
    assert_eq!(peer.produce(stamped(0, 0, &["a"])).await, Ok(0));
    assert_eq!(peer.produce(stamped(0, 1, &["b"])).await, Ok(1));
    assert_eq!(peer.values("t", 0).await, ["a", "b"]);
    assert_eq!(peer.status().await.tally.dead_lettered, 0);
}

#[tokio::test]
async fn a_pipeline_that_cannot_load_is_refused_and_the_old_one_runs_on() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    let broken = piped_with(|spec| spec.partitioner.as_mut().unwrap().config = "?".into());
    let error = peer.apply(broken).await.unwrap_err();
    assert!(matches!(&error, admin::Error::Invalid(text) if text.contains("topics.t.partitioner")));
    peer.produce(batch(&["1a"])).await.unwrap();
    assert_eq!(peer.values("t", 1).await, ["1a"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_swap_under_load_judges_each_batch_once_and_by_one_version() {
    const SWAPS: usize = 5;
    let shifted = |shift: usize| {
        piped_with(|spec| {
            spec.dedup = None;
            spec.partitioner.as_mut().unwrap().config = shift.to_string();
        })
    };
    let broker = Broker::start(&[], &[shifted(0)]).await;
    let (mut peer, mut operator) = (broker.connect().await, broker.connect().await);
    let (swaps, mut sent) = (AtomicUsize::new(0), Vec::new());
    let swap = async {
        for shift in 1..=SWAPS {
            operator.apply(shifted(shift)).await.unwrap();
            swaps.store(shift, SeqCst);
        }
    };
    let load = async {
        let mut is_last = false;
        while !is_last {
            is_last = swaps.load(SeqCst) == SWAPS;
            let value = format!("0-{:06}", sent.len());
            peer.produce(stamped(0, 2 * sent.len() as i32, &[&value, &value])).await.unwrap();
            sent.push(value);
        }
    };
    tokio::join!(load, swap);

    let (stayed, moved) = (peer.values("t", 0).await, peer.values("t", 1).await);
    assert!(stayed.is_sorted() && moved.is_sorted());
    assert_eq!(moved.last(), sent.last());
    assert_eq!(stayed.len() + moved.len(), 2 * sent.len());
    let copies = |values: &[String], value| values.iter().filter(|other| *other == value).count();
    for value in &sent {
        assert!(matches!((copies(&stayed, value), copies(&moved, value)), (2, 0) | (0, 2)));
    }
}
