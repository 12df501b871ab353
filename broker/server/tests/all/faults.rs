//! Disks that fail, power that goes, and files that are lost.

use std::fs;

use kafka_protocol::ResponseError::{KafkaStorageError, NotEnoughReplicas};
use weirlog_log::disk::{Access, Disk, Operation};
use weirlog_server::Server;

use crate::support::*;

/// Under the pipeline, a batch of these writes to every kind of file.
const FIRST: [&str; 3] = ["a", "1a", "bad"];

/// Retries the producer's first two batches, and checks that each record is stored once, for good.
async fn retry_both(broker: Broker, mut peer: Peer, has_pipeline: bool) {
    assert_eq!(peer.insist(stamped(0, 0, &FIRST)).await, 0);
    assert_eq!(peer.insist(stamped(0, 3, &["b"])).await, 3);
    let broker = broker.power_cut(0).await;
    let mut peer = broker.connect().await;
    if !has_pipeline {
        return assert_eq!(peer.values("t", 0).await, ["a", "1a", "bad", "b"]);
    }
    peer.delivered().await;
    assert_eq!(peer.values("t", 0).await, ["a", "b"]);
    assert_eq!(peer.values("t", 1).await, ["1a"]);
    assert_eq!(peer.values("dead", 0).await, ["bad"]);
}

#[tokio::test]
async fn after_a_failed_write_the_retry_is_stored_once_and_later_batches_wait_for_it() {
    for (topic, operation, file) in [
        (plain(), Operation::Write, ".log"),
        (piped(), Operation::Write, ".log"),
        (piped(), Operation::Write, ".journal"),
        (piped(), Operation::Write, ".outbox"),
        (piped(), Operation::Name, ".journal"),
        (piped(), Operation::Name, ".outbox"),
    ] {
        let has_pipeline = topic.pipeline.is_some();
        let broker = Broker::start(&[], &[topic]).await;
        let mut peer = broker.connect().await;
        broker.fail(operation, file);
        peer.send(stamped(0, 0, &FIRST)).await;
        peer.send(stamped(0, 3, &["b"])).await;
        assert_eq!(peer.acknowledgement().await, Err(KafkaStorageError), "{operation:?} {file}");
        assert_eq!(peer.acknowledgement().await, Err(NotEnoughReplicas));
        broker.heal();
        assert_eq!(peer.produce(stamped(0, 3, &["b"])).await, Err(NotEnoughReplicas));
        retry_both(broker, peer, has_pipeline).await;
    }
}

#[tokio::test]
async fn indexes_and_checkpoints_that_cannot_be_written_cost_no_record() {
    for file in ["index", "checkpoint"] {
        let broker =
            Broker::start(&[EAGER_CHECKPOINTS], &[piped_with(|spec| spec.dedup = None)]).await;
        let mut peer = broker.connect().await;
        let (failures, seen) = tokio::sync::watch::channel(0);
        broker.disk.fail_when(move |operation, path| {
            let name = path.file_name().unwrap().to_string_lossy();
            let fails = operation == Operation::Write && name.contains(file);
            failures.send_modify(|count| *count += usize::from(fails));
            fails
        });
        let mut sent = Vec::new();
        eventually("writes have failed", async || {
            sent.push(format!("{:a>5000}", sent.len()));
            peer.insist(batch(&sent[sent.len() - 1..])).await;
            *seen.borrow() >= 3
        })
        .await;
        let broker = broker.power_cut(0).await;
        assert!(broker.connect().await.values("t", 0).await == sent);
    }
}

#[tokio::test]
async fn after_a_failed_sync_the_retry_is_stored_once() {
    for (topic, file) in
        [(plain(), ".log"), (piped(), ".log"), (piped(), ".journal"), (piped(), ".outbox")]
    {
        let has_pipeline = topic.pipeline.is_some();
        let broker = Broker::start(&[], &[topic]).await;
        let mut peer = broker.connect().await;
        let epoch = peer.describe().await.partitions[0].leader_epoch;
        let mut is_armed = true;
        broker.disk.fail_when(move |operation, path| {
            let is_named = path.to_string_lossy().ends_with(file);
            operation == Operation::Sync && is_named && std::mem::take(&mut is_armed)
        });
        peer.send(stamped(0, 0, &FIRST)).await;
        peer.send(stamped(0, 3, &["b"])).await;
        assert!(peer.acknowledgement().await.unwrap_err().is_retriable());
        // It may have been appended after the recovery, and so behind the first.
        assert!(matches!(
            peer.acknowledgement().await.map_err(|e| e.is_retriable()),
            Ok(3) | Err(true)
        ));
        eventually("a new leadership", async || {
            peer.describe().await.partitions[0].leader_epoch > epoch
        })
        .await;
        retry_both(broker, peer, has_pipeline).await;
    }
}

#[tokio::test]
async fn a_batch_that_a_failed_sync_lost_is_not_overtaken() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    let (failures, mut seen) = tokio::sync::watch::channel(0);
    broker.disk.fail_when(move |operation, _| {
        failures.send_modify(|count| *count += usize::from(operation == Operation::Sync));
        operation == Operation::Sync
    });
    assert!(peer.produce(stamped(0, 0, &FIRST)).await.unwrap_err().is_retriable());

    // Once the first recovery has failed too, the system drops the pages that it could not write.
    seen.wait_for(|count| *count >= 2).await.unwrap();
    let path = broker.logs().join("t-0/00000000000000000000.log");
    broker.disk.open(&path, Access::Write).unwrap().truncate(0).unwrap();
    broker.heal();
    eventually("it is back", async || peer.describe().await.partitions[0].status.is_ok()).await;
    assert_eq!(peer.offset_at(-1).await, 0);
    assert_eq!(peer.produce(stamped(0, 3, &["b"])).await, Err(NotEnoughReplicas));
    retry_both(broker, peer, false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn power_cuts_under_load_keep_what_was_acknowledged_and_repeat_nothing() {
    const IN_FLIGHT: usize = 5;
    // With no dedup stage, only sequences and cursors stand between a retry and a second copy.
    let mut broker = Broker::start(&[], &[piped_with(|spec| spec.dedup = None)]).await;
    let nth = |n: usize| {
        stamped(0, 3 * n as i32, &[format!("0-{n}"), format!("1-{n}"), format!("bad-{n}")])
    };
    let first = |count: usize, prefix: &str| -> Vec<String> {
        (0..count).map(|n| format!("{prefix}-{n}")).collect()
    };
    let mut acknowledged = 0;
    for seed in 0..8 {
        let mut peer = broker.connect().await;
        for n in acknowledged..acknowledged + IN_FLIGHT {
            peer.send(nth(n)).await;
        }
        for _ in 0..=seed % 3 {
            assert_eq!(peer.acknowledgement().await, Ok(3 * acknowledged as i64));
            acknowledged += 1;
        }
        broker = broker.power_cut(seed).await;
        let mut peer = broker.connect().await;
        assert!(peer.values("t", 0).await.starts_with(&first(acknowledged, "0")));
        assert!(peer.values("t", 1).await.starts_with(&first(acknowledged, "1")));
    }
    let (mut peer, count) = (broker.connect().await, acknowledged + IN_FLIGHT);
    for n in acknowledged..count {
        peer.produce(nth(n)).await.unwrap();
    }
    peer.delivered().await;
    for (topic, partition, prefix) in [("t", 0, "0"), ("t", 1, "1"), ("dead", 0, "bad")] {
        assert_eq!(peer.values(topic, partition).await, first(count, prefix));
    }
}

#[tokio::test]
async fn a_plain_topic_keeps_every_acknowledged_record_through_a_power_cut() {
    let broker = Broker::start(&[("weirlog.fsync.interval.ms", "3600000")], &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["all"])).await.unwrap();
    let response = peer.call_at(BY_NAME, &produce_request(1, batch(&["one"]))).await.unwrap();
    assert_eq!(base_offset(response), Ok(1));
    let broker = broker.power_cut(0).await;
    assert_eq!(broker.connect().await.values("t", 0).await, ["all", "one"]);
}

#[tokio::test]
async fn a_node_that_lost_its_metadata_does_not_start_and_deletes_nothing() {
    let broker = Broker::on_real_disk(&[piped()]).await;
    broker.connect().await.produce(batch(&["a"])).await.unwrap();
    let Broker { server, config, plugins, dir, .. } = broker;
    server.shutdown().await.unwrap();
    let (path, aside) = (dir.path().join("metadata.redb"), dir.path().join("aside"));
    fs::rename(&path, &aside).unwrap();
    for _ in 0..2 {
        let error = Server::start(config.clone(), plugins.clone()).await.unwrap_err();
        assert!(error.to_string().contains("metadata.redb is missing"), "{error}");
    }

    fs::rename(&aside, &path).unwrap();
    let server = Server::start(config, plugins).await.unwrap();
    let mut peer = Peer::connect(server.address()).await;
    peer.produce(batch(&["a", "b"])).await.unwrap();
    assert_eq!(peer.values("t", 0).await, ["a", "b"]);
}

#[tokio::test]
async fn logs_that_cannot_be_listed_are_not_taken_for_a_wiped_disk() {
    let Broker { server, config, plugins, dir, .. } = Broker::on_real_disk(&[plain()]).await;
    server.shutdown().await.unwrap();
    let [logs, aside, papers] = ["logs", "aside", "node.json"].map(|name| dir.path().join(name));
    let before = fs::read(&papers).unwrap();
    fs::rename(&logs, aside).unwrap();
    fs::write(&logs, "not a folder").unwrap();
    let error = Server::start(config, plugins).await.unwrap_err();
    assert!(error.to_string().contains("cannot read"), "{error}");
    assert_eq!(fs::read(&papers).unwrap(), before);
}

#[tokio::test]
async fn a_data_folder_serves_one_node_at_a_time() {
    let broker = Broker::start(&[], &[]).await;
    let error = Server::start(broker.config.clone(), broker.plugins.clone()).await.unwrap_err();
    assert!(error.to_string().contains("in use by another process"), "{error}");
}

#[tokio::test]
async fn a_server_that_is_dropped_stops_serving() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    drop(broker.server);
    eventually("it hangs up", async || peer.call(&offsets_request(-1)).await.is_err()).await;
}
