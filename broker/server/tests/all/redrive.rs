//! A letter is taken back once, whatever happens to the nodes that know of it.

use weirlog_log::disk::Operation;
use weirlog_server::admin::{self, LocateLetters, Redrive};

use crate::support::*;

/// `t-0` has dead-lettered "bad a" and "bad b", and would now accept them. No record has an id.
async fn with_letters(settings: &[(&str, &str)]) -> Cluster {
    let cluster = Cluster::start(settings).await;
    cluster.place("t", &[&[1, 2, 3], &[2, 3, 1]]).await;
    cluster.place("dead", &[&[3, 2, 1]]).await;
    cluster.apply(piped_with(|spec| spec.dedup = None)).await;
    cluster.led_by(1).await.insist(batch(&["bad a", "bad b"])).await;
    cluster.apply(piped_with(|spec| (spec.dedup, spec.dead_letter) = (None, None))).await;
    cluster
}

impl Peer {
    async fn redrive_request(&mut self) -> Redrive {
        let mut places = admin::call(self, &LocateLetters { topic: "t".into() }).await.unwrap();
        Redrive { topic: "t".into(), letters: places.logs.remove(0), filter: Default::default() }
    }

    /// How many letters it sent, and how many had been sent before.
    async fn redrive(&mut self, request: &Redrive) -> (u64, u64) {
        let mut step = None;
        eventually("a step of the redrive", async || {
            step = admin::call(self, request).await.ok();
            step.is_some()
        })
        .await;
        step.map(|step| (step.sent.received, step.sent_before)).unwrap()
    }
}

#[tokio::test]
async fn a_redrive_that_was_never_committed_counts_for_nothing() {
    let mut cluster = with_letters(&[]).await;
    let mut peer = cluster.connect(1).await;
    let request = peer.redrive_request().await;
    for node in [2, 3] {
        cluster.node(node).disk.fail_when(|operation, _| operation == Operation::Write);
    }
    tokio::select! {
        outcome = admin::call(&mut peer, &request) => panic!("it cannot be committed: {outcome:?}"),
        () = eventually("the leader has it", async || cluster.node(1).holds("t-0", "bad a")) => {}
    }
    cluster.kill(1);
    let mut peer = cluster.led_by(2).await;
    for node in [2, 3] {
        cluster.node(node).disk.fail_when(|_, _| false);
    }
    assert_eq!(peer.redrive(&request).await, (2, 0));

    cluster.run(&[1]).await;
    cluster.in_sync("t", 0).await;
    cluster.shut_down(2);
    assert_eq!(cluster.led_by(1).await.redrive(&request).await, (0, 2));
    cluster.expect("t", 0, &["bad a", "bad b"]).await;
}

#[tokio::test]
async fn redrives_at_once_share_the_letters_and_a_wiped_replica_learns_of_them_from_a_snapshot() {
    let mut cluster = with_letters(&[EAGER_CHECKPOINTS]).await;
    let (mut one, mut other) = (cluster.connect(1).await, cluster.connect(2).await);
    let request = one.redrive_request().await;
    let (first, second) = tokio::join!(one.redrive(&request), other.redrive(&request));
    assert_eq!((first.0 + second.0, first.1 + second.1), (2, 2));
    one.delete_records(0, -1).await.unwrap();
    eventually("the write is gone", async || !cluster.node(1).holds("t-0", "bad a")).await;

    cluster.wipe(2);
    cluster.run(&[2]).await;
    cluster.until(("t", 0), "it is back in sync", |it| it.isr.len() == 3).await;
    cluster.shut_down(1);
    assert_eq!(cluster.led_by(2).await.redrive(&request).await, (0, 2));
}

#[tokio::test]
async fn a_dead_letter_topic_outlasts_its_naming_while_an_offline_source_may_hold_letters_for_it() {
    let mut cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1], &[3]]).await;
    cluster.place("dead", &[&[1]]).await;
    cluster.apply(piped()).await;
    cluster.apply(plain()).await;
    cluster.kill(3);
    cluster.until(("t", 1), "it is offline", |it| it.status.is_err()).await;
    let mut peer = cluster.connect(1).await;
    assert_eq!(peer.delete("dead").await, Err(kafka_protocol::ResponseError::PolicyViolation));
    cluster.run(&[3]).await;
    eventually("it can be deleted", async || peer.delete("dead").await.is_ok()).await;
}
