//! Transactions on three nodes, of which some are killed.

use weirlog_cluster::transactions::TRANSACTIONS_TOPIC;

use super::*;

#[tokio::test]
async fn a_new_coordinator_finishes_a_commit_whose_partition_was_offline() {
    let mut cluster = Cluster::start(&ONE_PARTITION_EACH).await;
    let first = cluster.any().await.transaction_coordinator().await;
    let (leader, third) = (first % 3 + 1, (first + 1) % 3 + 1);
    cluster.place("t", &[&[leader], &[third]]).await;
    cluster.place("dead", &[&[third]]).await;
    cluster.apply(piped()).await;
    let mut coordinator = cluster.connect(first).await;
    let mut writer = coordinator.writer("a", true, LONG_MS).await;
    writer.write(&mut cluster.led_by(leader).await, &["0a", "1a", "bad"]).await;

    cluster.shut_down(leader);
    writer.end(&mut coordinator, true).await.unwrap();
    writer.until(&mut coordinator, "PrepareCommit").await;
    cluster.kill(first);
    cluster.run(&[first, leader]).await;
    cluster.until((TRANSACTIONS_TOPIC, 0), "it has a leader", |it| it.leader.is_some()).await;

    cluster.expect("t", 0, &["0a", COMMIT]).await;
    cluster.expect("t", 1, &["1a"]).await;
    cluster.expect("dead", 0, &["bad"]).await;
}

#[tokio::test]
async fn a_new_leader_aborts_what_the_last_one_held_and_frees_its_ids() {
    let mut cluster = Cluster::start(&ONE_PARTITION_EACH).await;
    let home = cluster.any().await.transaction_coordinator().await;
    let (old, new) = (home % 3 + 1, (home + 1) % 3 + 1);
    cluster.place("t", &[&[old, new, home], &[home, new, old]]).await;
    cluster.place("dead", &[&[home]]).await;
    cluster.apply(piped()).await;
    let mut coordinator = cluster.connect(home).await;
    let mut writer = coordinator.writer("a", true, LONG_MS).await;
    writer.write(&mut cluster.led_by(old).await, &["0a", "1-aborted", "bad-aborted"]).await;

    cluster.cut_power(old);
    let mut peer = cluster.led_by(new).await;
    writer.finish(&mut coordinator, false).await;
    peer.insist(batch(&["0a", "1a", "bad"])).await;
    assert_eq!(peer.stable(0).await, (vec!["0a".into(), ABORT.into(), "0a".into()], vec![0]));
    cluster.expect("t", 1, &["1a"]).await;
    cluster.expect("dead", 0, &["bad"]).await;
}
