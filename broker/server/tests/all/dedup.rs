//! How long ids are remembered, and through what.

use kafka_protocol::ResponseError::NotEnoughReplicas;

use crate::support::*;

#[tokio::test]
async fn ids_outlive_a_power_cut_a_restart_and_the_loss_of_their_file() {
    let mut broker = Broker::start(&[], &[piped()]).await;
    let (mut here, mut moved) = (Vec::new(), Vec::new());
    for round in 0..6 {
        here.push(format!("0-{round}"));
        moved.push(format!("1-{round}"));
        let mut peer = broker.connect().await;
        peer.produce(batch(&[&here[..], &moved].concat())).await.unwrap();
        assert_eq!(peer.values("t", 0).await, here);
        assert_eq!(peer.values("t", 1).await, moved);
        broker = match round {
            0 | 2 => broker.power_cut(0).await,
            3 => broker.restart(|dir| std::fs::remove_file(dir.join("ids.redb")).unwrap()).await,
            _ => broker.restart(|_| {}).await,
        };
    }
}

#[tokio::test]
async fn an_id_is_free_again_after_its_window() {
    let topic = piped_with(|spec| spec.dedup.as_mut().unwrap().window_ms = 200);
    let broker = Broker::start(&[EAGER_CHECKPOINTS], &[topic]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["a", "a"])).await.unwrap();
    assert_eq!(peer.values("t", 0).await, ["a"]);
    // Nothing is produced meanwhile, so only the window's clock can reserve the next offset.
    eventually("the clock is journaled", async || {
        peer.fetch(&fetch_request("t", 0, 3)).await.error_code == 0
    })
    .await;
    peer.produce(batch(&["a"])).await.unwrap();
    assert_eq!(peer.values("t", 0).await, ["a", "a"]);
}

#[tokio::test]
async fn a_full_id_budget_pushes_back_and_forgets_nothing() {
    const BATCH: usize = 5000;
    const BUDGET: &str = "weirlog.dedup.memory.bytes";
    let mut topic = piped_with(|spec| (spec.dead_letter, spec.partitioner) = (None, None));
    topic.partitions = Some(1);
    let mut broker = Broker::start(&[NO_PUSHBACK, (BUDGET, "1048576")], &[topic]).await;
    let nth =
        |n: usize| batch(&(n * BATCH..).take(BATCH).map(|id| id.to_string()).collect::<Vec<_>>());
    let (mut peer, mut taken) = (broker.connect().await, 0);
    while peer.produce(nth(taken)).await != Err(NotEnoughReplicas) {
        taken += 1;
        assert!(taken * BATCH < 1 << 20, "an id takes more than a byte");
    }
    assert_eq!(peer.status().await.tally.stored as usize, taken * BATCH);

    broker.config.settings.remove(BUDGET);
    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    for n in [0, taken - 1, taken] {
        peer.produce(nth(n)).await.unwrap();
    }
    let tally = peer.status().await.tally;
    assert_eq!(
        (tally.stored as usize, tally.duplicates as usize),
        ((taken + 1) * BATCH, 2 * BATCH)
    );
}
