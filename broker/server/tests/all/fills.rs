//! Filling the id windows from the stored records, while nodes fail.

use weirlog_pipeline::TopicSpec;

use crate::support::*;

fn without_dedup() -> TopicSpec {
    piped_with(|spec| spec.dedup = None)
}

#[tokio::test]
async fn a_fill_waits_for_a_moved_record_that_lands_after_the_switch() {
    let mut cluster = Cluster::start(&[]).await;
    cluster.place("t", &[&[1], &[3]]).await;
    cluster.place("dead", &[&[1]]).await;
    cluster.apply(without_dedup()).await;
    cluster.kill(3);
    let mut peer = cluster.led_by(1).await;
    peer.produce_to_leader(batch(&["0a", "1-late"])).await;
    eventually("the swap", async || peer.apply(piped()).await.is_ok()).await;
    assert!(!peer.is_filled().await);

    // Whichever of them was the controller, another takes the fill over.
    cluster.run(&[3]).await;
    for node in [1, 2] {
        cluster.kill(node);
        cluster.run(&[node]).await;
    }
    let mut peer = cluster.led_by(1).await;
    peer.filled().await;
    peer.insist(batch(&["0a", "1-late", "0b", "1b"])).await;
    cluster.expect("t", 0, &["0a", "0b"]).await;
    cluster.expect("t", 1, &["1-late", "1b"]).await;
}

#[tokio::test]
async fn filled_ids_reach_a_replica_that_was_wiped_after_their_records_had_gone() {
    let mut cluster = Cluster::start(&[EAGER_CHECKPOINTS]).await;
    cluster.place("t", &[&[1, 2, 3], &[1, 2, 3]]).await;
    let values: Vec<_> = (0..600).map(|number| format!("{}-{number}", number % 2)).collect();
    let mut peer = cluster.led_by(1).await;
    peer.insist(batch(&values)).await;
    cluster.apply(piped()).await;
    peer.filled().await;
    peer.insist(batch(&["0-last"])).await;
    peer.delete_records(0, -1).await.unwrap();
    eventually("the records are gone", async || !cluster.node(1).holds("t-0", "0-last")).await;

    cluster.wipe(2);
    cluster.run(&[2]).await;
    for index in [0, 1] {
        cluster.until(("t", index), "it is back in sync", |it| it.isr.len() == 3).await;
    }
    cluster.shut_down(1);
    let mut peer = cluster.led_by(2).await;
    peer.insist(batch(&values)).await;
    let tallies = peer.describe().await.partitions.into_iter().map(|it| it.status.unwrap().tally);
    assert_eq!(tallies.map(|tally| tally.duplicates).collect::<Vec<_>>(), [300, 300]);
}

#[tokio::test]
async fn a_fill_leaves_out_what_is_older_than_the_window_and_not_what_a_new_rule_refuses() {
    const WINDOW_MS: u64 = 3000;
    let broker =
        Broker::start(&[], &[piped_with(|spec| (spec.dedup, spec.dead_letter) = (None, None))])
            .await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["old"])).await.unwrap();
    let stored = std::time::Instant::now();
    eventually("a window has passed", async || stored.elapsed().as_millis() > WINDOW_MS.into())
        .await;
    peer.produce(batch(&["recent", "bad"])).await.unwrap();

    let strict = piped_with(|spec| spec.dedup.as_mut().unwrap().window_ms = WINDOW_MS);
    peer.apply(strict).await.unwrap();
    peer.filled().await;
    // A longer window keeps what the fill has admitted, however slow the machine.
    peer.apply(piped_with(|spec| spec.dead_letter = None)).await.unwrap();
    peer.produce(batch(&["old", "recent", "bad"])).await.unwrap();
    assert_eq!(peer.values("t", 0).await, ["old", "recent", "bad", "old"]);
}
