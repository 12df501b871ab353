//! Three nodes, of which some are killed, wiped or given bad disks.

use kafka_protocol::ResponseError::{
    NotEnoughReplicas, NotLeaderOrFollower, OutOfOrderSequenceNumber, RequestTimedOut,
};
use weirlog_log::disk::Operation;
use weirlog_records::{NodeId, Offset};
use weirlog_server::admin::{self, StartMoves};

use crate::support::*;
use crate::versions::{reassign, reassignment};

#[tokio::test]
async fn every_record_meets_one_fate_through_a_failover() {
    let mut cluster = Cluster::piped(&[], HOUR_MS).await;
    let first = stamped(0, 0, &["0a", "1a", "bad", "drop"]);
    assert_eq!(cluster.connect(2).await.produce(first.clone()).await, Err(NotLeaderOrFollower));
    assert_eq!(cluster.led_by(1).await.insist(first.clone()).await, 0);
    assert!(NODES.iter().all(|node| cluster.node(*node).holds("t-0", "0a")));

    cluster.cut_power(1);
    let mut peer = cluster.led_by(2).await;
    assert_eq!(peer.insist(first).await, 0);
    assert_eq!(cluster.node(2).plugins.calls(), 0, "neither following nor a retry runs a plugin");
    assert_eq!(peer.insist(stamped(0, 4, &["0a", "1a", "0b", "1b", "bad 2"])).await, 4);

    cluster.run(&[1]).await;
    for (topic, index, values) in
        [("t", 0, ["0a", "0b"]), ("t", 1, ["1a", "1b"]), ("dead", 0, ["bad", "bad 2"])]
    {
        cluster.expect(topic, index, &values).await;
        cluster.in_sync(topic, index).await;
    }
}

#[tokio::test]
async fn a_batch_that_was_refused_here_and_taken_by_another_leader_holds_no_later_one_back() {
    let mut cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&NODES]).await;
    let mut peer = cluster.connect(2).await;
    let mut leader = cluster.led_by(1).await;
    assert_eq!(peer.produce(stamped(0, 0, &["a"])).await, Err(NotLeaderOrFollower));
    leader.insist(stamped(0, 0, &["a"])).await;

    cluster.kill(1);
    cluster.led_by(2).await.insist(batch(&["b"])).await;
    for _ in 0..2 {
        assert_eq!(peer.produce(stamped(0, 2, &["early"])).await, Err(NotEnoughReplicas));
    }
    assert_eq!(peer.produce(stamped(0, 1, &["c"])).await, Ok(2));
    assert_eq!(peer.produce(stamped(0, 2, &["d"])).await, Ok(3));
}

#[tokio::test]
async fn a_producer_that_comes_to_a_new_leader_with_a_gap_gets_one_more_try() {
    let mut cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&NODES]).await;
    let mut peer = cluster.led_by(1).await;
    let early = stamped(0, 2, &["c"]);
    peer.insist(stamped(0, 0, &["a"])).await;
    assert_eq!(peer.produce(early.clone()).await, Err(OutOfOrderSequenceNumber));

    cluster.kill(1);
    let mut peer = cluster.led_by(2).await;
    peer.insist(batch(&["another's"])).await;
    assert_eq!(peer.produce(early.clone()).await, Err(NotEnoughReplicas));
    assert_eq!(peer.produce(stamped(0, 3, &["d"])).await, Err(NotEnoughReplicas));
    assert_eq!(peer.produce(early.clone()).await, Err(OutOfOrderSequenceNumber));
    assert_eq!(peer.produce(stamped(0, 1, &["b"])).await, Ok(2));
    assert_eq!(peer.produce(early).await, Ok(3));
}

/// KAFKA-13574.
#[tokio::test]
async fn a_write_that_outlives_its_leadership_is_not_reported_as_failed() {
    let cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&NODES]).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(batch(&["first"])).await;
    cluster.node(3).disk.fail_when(|operation, _| operation == Operation::Write);
    peer.send(batch(&["in doubt"])).await;
    eventually("a follower has it", async || cluster.node(2).holds("t-0", "in doubt")).await;

    reassign(&mut cluster.any().await, 0, reassignment(0, Some(&[2, 3]))).await.unwrap();
    assert_eq!(peer.acknowledgement().await, Err(RequestTimedOut));
    assert_eq!(peer.produce(batch(&["refused"])).await, Err(NotLeaderOrFollower));
    cluster.node(3).disk.fail_when(|_, _| false);
    cluster.led_by(2).await.insist(batch(&["last"])).await;
    cluster.expect("t", 0, &["first", "in doubt", "last"]).await;
}

#[tokio::test]
async fn a_deposed_leader_loses_its_uncommitted_tail_with_its_ids_and_parcels() {
    let mut cluster = Cluster::piped(&[EAGER_CHECKPOINTS], HOUR_MS).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(batch(&["0a"])).await;
    for node in [2, 3] {
        cluster.node(node).disk.fail_when(|operation, _| operation == Operation::Write);
    }
    assert_eq!(peer.produce_to_leader(batch(&["0-lost", "1-lost", "bad-lost"])).await, 1);
    assert_eq!(peer.values("t", 0).await, ["0a"]);

    cluster.kill(1);
    let mut peer = cluster.led_by(2).await;
    for node in [2, 3] {
        cluster.node(node).disk.fail_when(|_, _| false);
    }
    assert_eq!(peer.insist(batch(&["0b"])).await, 1);
    assert!(cluster.node(1).holds("t-0", "0-lost"));
    cluster.run(&[1]).await;
    cluster.in_sync("t", 0).await;
    assert!(!cluster.node(1).holds("t-0", "0-lost"));

    cluster.shut_down(2);
    cluster.led_by(1).await.insist(batch(&["0b", "0-lost", "1b", "bad"])).await;
    cluster.expect("t", 0, &["0a", "0b", "0-lost"]).await;
    cluster.expect("t", 1, &["1b"]).await;
    cluster.expect("dead", 0, &["bad"]).await;
}

#[tokio::test]
async fn a_wiped_node_catches_up_and_then_leads_with_the_ids_and_the_producers() {
    let mut cluster = Cluster::piped(&[EAGER_CHECKPOINTS], HOUR_MS).await;
    let first = stamped(0, 0, &["0a", "1a", "bad"]);
    cluster.led_by(1).await.insist(first.clone()).await;
    cluster.wipe(2);
    cluster.run(&[2]).await;
    for (topic, index) in [("t", 0), ("t", 1), ("dead", 0)] {
        cluster.in_sync(topic, index).await;
    }

    cluster.kill(1);
    let mut peer = cluster.led_by(2).await;
    assert_eq!(peer.insist(first).await, 0);
    assert_eq!(peer.insist(stamped(0, 3, &["0a", "1a", "0b", "bad 2"])).await, 3);
    cluster.expect("t", 0, &["0a", "0b"]).await;
    cluster.expect("t", 1, &["1a"]).await;
    cluster.expect("dead", 0, &["bad", "bad 2"]).await;
}

#[tokio::test]
async fn a_leader_whose_sync_fails_hands_over_and_comes_back_as_a_follower() {
    let cluster = Cluster::start(&[("weirlog.fsync", "always")]).await;
    cluster.place("t", &[&NODES]).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(stamped(0, 0, &["a"])).await;
    cluster.node(1).disk.fail_when(|operation, _| operation == Operation::Sync);
    assert!(peer.produce(stamped(0, 1, &["b"])).await.unwrap_err().is_retriable());

    assert_eq!(cluster.led_by(2).await.insist(stamped(0, 1, &["b"])).await, 1);
    cluster.node(1).disk.fail_when(|_, _| false);
    assert_eq!(cluster.in_sync("t", 0).await.leader, Some(NodeId(2)));
    cluster.expect("t", 0, &["a", "b"]).await;
}

#[tokio::test]
async fn a_follower_that_was_away_for_longer_than_the_window_ends_up_identical() {
    let mut cluster = Cluster::piped(&[EAGER_CHECKPOINTS], 200).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(stamped(0, 0, &["0a"])).await;
    cluster.shut_down(2);
    let mut sequence = 1;
    eventually("the id has expired twice", async || {
        peer.insist(stamped(0, sequence, &["0a", "0a"])).await;
        sequence += 2;
        peer.values("t", 0).await.len() == 3
    })
    .await;
    let tally = peer.status().await.tally;

    cluster.run(&[2]).await;
    cluster.in_sync("t", 0).await;
    cluster.shut_down(1);
    assert_eq!(cluster.led_by(2).await.status().await.tally, tally);
    cluster.expect("t", 0, &["0a"; 3]).await;
}

#[tokio::test]
async fn a_dead_letter_topic_that_is_down_pushes_producers_back_and_loses_nothing() {
    let mut cluster = Cluster::start(&[NO_PUSHBACK, ("weirlog.outbox.max.bytes", "1000")]).await;
    cluster.place("t", &[&[1, 2], &[1, 2]]).await;
    cluster.place("dead", &[&[3]]).await;
    cluster.apply(piped()).await;
    cluster.kill(3);

    let letters: Vec<String> = (0..10).map(|n| format!("bad {n}")).collect();
    let nth = |n: usize| stamped(0, n as i32, &letters[n..=n]);
    let (mut peer, mut taken) = (cluster.led_by(1).await, 1);
    peer.insist(nth(0)).await;
    while peer.produce(nth(taken)).await != Err(NotEnoughReplicas) {
        taken += 1;
        assert!(taken < letters.len(), "the outbox has a bound");
    }
    assert_eq!(peer.status().await.undelivered_parcels, taken);

    // The letters that wait must outlive the leader that took them.
    cluster.cut_power(1);
    cluster.run(&[3]).await;
    let mut peer = cluster.led_by(2).await;
    for n in taken..letters.len() {
        assert_eq!(peer.insist(nth(n)).await, n as i64);
    }
    cluster.expect("dead", 0, &letters.iter().map(String::as_str).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn with_two_nodes_down_writes_fail_as_retriable_and_then_resume() {
    let mut cluster = Cluster::start(&[NO_PUSHBACK]).await;
    cluster.place("t", &[&NODES]).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(stamped(0, 0, &["a"])).await;
    cluster.kill(2);
    cluster.kill(3);
    let request = produce_request(-1, stamped(0, 1, &["b"])).with_timeout_ms(50);
    assert!(
        base_offset(peer.call_at(BY_NAME, &request).await.unwrap()).unwrap_err().is_retriable()
    );
    assert_eq!(peer.values("t", 0).await, ["a"]);

    cluster.run(&[2]).await;
    assert_eq!(peer.insist(stamped(0, 1, &["b"])).await, 1);
    cluster.expect("t", 0, &["a", "b"]).await;
}

#[tokio::test]
async fn with_fsync_always_a_power_cut_on_every_node_loses_nothing() {
    let mut cluster = Cluster::piped(&[("weirlog.fsync", "always")], HOUR_MS).await;
    cluster.led_by(1).await.insist(batch(&["0a", "1a", "bad"])).await;
    NODES.into_iter().for_each(|node| cluster.cut_power(node));
    cluster.run(&NODES).await;
    for (topic, index, value) in [("t", 0, "0a"), ("t", 1, "1a"), ("dead", 0, "bad")] {
        cluster.in_sync(topic, index).await;
        cluster.expect(topic, index, &[value]).await;
    }
}

#[tokio::test]
async fn a_stale_replica_leads_only_by_an_unclean_election_and_the_other_then_agrees() {
    let mut cluster = Cluster::start(&[EAGER_CHECKPOINTS]).await;
    cluster.place("t", &[&[1, 2]]).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(batch(&["a"])).await;
    cluster.shut_down(2);
    peer.insist(batch(&["lost"])).await;
    cluster.shut_down(1);
    cluster.run(&[2]).await;
    cluster.until(("t", 0), "it has no leader", |it| it.isr.is_empty()).await;
    let mut peer = cluster.connect(2).await;
    assert_eq!(peer.produce(batch(&["b"])).await, Err(NotLeaderOrFollower));

    let mut topic = plain();
    topic.settings.insert("unclean.leader.election.enable".into(), "true".into());
    cluster.apply(topic).await;
    assert_eq!(peer.insist(batch(&["b"])).await, 1);
    cluster.run(&[1]).await;
    cluster.in_sync("t", 0).await;
    cluster.shut_down(2);
    cluster.expect("t", 0, &["a", "b"]).await;
}

#[tokio::test]
async fn a_throttle_holds_back_a_move_and_no_other_replication() {
    let cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1, 2]]).await;
    let mut peer = cluster.led_by(1).await;
    peer.insist(stamped(0, 0, &["a"])).await;
    peer.insist(stamped(0, 1, &["b"])).await;
    let leave = |bytes_per_second| StartMoves {
        leaving: Some(NodeId(1)),
        bytes_per_second,
        dry_run: false,
    };

    // The first batch goes on credit, which at this rate takes over a minute to pay.
    admin::call(&mut peer, &leave(Some(1))).await.unwrap();
    let copied = (NodeId(3), Offset(1));
    cluster.until(("t", 0), "one batch is copied", |it| it.replica_ends.contains(&copied)).await;
    assert_eq!(peer.insist(stamped(0, 2, &["c"])).await, 2);
    assert!(peer.describe().await.partitions[0].replica_ends.contains(&copied));

    admin::call(&mut peer, &leave(None)).await.unwrap();
    assert_eq!(cluster.led_by(3).await.insist(stamped(0, 2, &["c"])).await, 2);
    cluster.expect("t", 0, &["a", "b", "c"]).await;
    assert_eq!(cluster.in_sync("t", 0).await.replicas, [NodeId(3), NodeId(2)]);
    eventually("the old replica is removed", async || cluster.node(1).log("t-0").is_empty()).await;
}

#[tokio::test]
async fn idle_nodes_that_were_restarted_report_the_whole_log() {
    let mut cluster = Cluster::piped(&[], HOUR_MS).await;
    let last = cluster.led_by(1).await.insist(batch(&["0a", "0b"])).await + 1;
    NODES.into_iter().for_each(|node| cluster.kill(node));
    cluster.run(&NODES).await;
    let leader = cluster.until(("t", 0), "it is led", |it| it.leader.is_some()).await.leader;
    let mut peer = cluster.connect(leader.unwrap().0).await;
    eventually("it names the end", async || {
        let mut response = peer.call(&offsets_request(-1)).await.unwrap();
        let found = response.topics.remove(0).partitions.remove(0);
        // It may refuse for a moment, and may never name an earlier end.
        assert!(found.error_code != 0 || found.offset == last + 1, "{found:?}");
        found.error_code == 0
    })
    .await;
}
