//! Tentative ids and held records.

use super::*;

const EVERY_FATE: [&str; 6] = ["0a", "drop", "1a", "0a", "bad", "0b"];

#[tokio::test]
async fn a_batch_with_holes_is_retried_aborted_and_sent_again_and_lands_once() {
    for (bumps, restarts) in [(false, false), (true, false), (true, true)] {
        let (mut broker, mut peer) = start(&[EAGER_CHECKPOINTS], piped()).await;
        let mut writer = peer.writer("a", bumps, LONG_MS).await;
        let retry = writer.clone().batch(&EVERY_FATE);
        assert_eq!(writer.write(&mut peer, &EVERY_FATE).await, 0);
        if restarts {
            broker = broker.restart(|_| {}).await;
            peer = broker.connect().await;
        }
        assert_eq!(patiently(async || writer.send(&mut peer, &retry).await).await, Ok(0));
        assert_eq!(writer.write(&mut peer, &["drop"]).await, 6);
        writer.finish(&mut peer, false).await;
        assert_eq!(peer.status().await.undelivered_parcels, 0);

        let again = writer.write(&mut peer, &EVERY_FATE).await;
        peer.insist(batch(&["1-plain"])).await;
        assert_eq!(peer.values("t", 1).await, ["1-plain"]);
        writer.finish(&mut peer, true).await;
        peer.delivered().await;
        peer.insist(batch(&["0a", "1a"])).await;
        assert_eq!(
            peer.stable(again).await,
            (vec!["0a".into(), "0b".into(), COMMIT.into()], vec![])
        );
        assert_eq!(peer.values("t", 1).await, ["1-plain", "1a"]);
        assert_eq!(peer.values("dead", 0).await, ["bad"]);
    }
}

#[tokio::test]
async fn a_copy_of_a_tentative_id_waits_and_is_stored_only_after_an_abort() {
    for commits in [false, true] {
        let (_broker, mut peer) = start(&[NO_PUSHBACK], piped()).await;
        let mut writer = peer.writer("a", true, LONG_MS).await;
        writer.write(&mut peer, &["0a"]).await;
        assert_eq!(peer.produce(batch(&["0b", "0a"])).await, Err(NotEnoughReplicas));
        writer.finish(&mut peer, commits).await;
        assert_eq!(peer.insist(batch(&["0b", "0a"])).await, 2);
        assert_eq!(peer.stable(2).await.0, ["0b", "0a"][..if commits { 1 } else { 2 }]);
    }
}

#[tokio::test]
async fn a_transaction_with_no_survivor_leaves_nothing_to_read() {
    for commits in [false, true] {
        let (_broker, mut peer) = start(&[], piped()).await;
        let mut writer = peer.writer("a", true, LONG_MS).await;
        writer.write(&mut peer, &["drop", "1a"]).await;
        peer.insist(batch(&["0a"])).await;
        assert_eq!(peer.last_stable_offset().await, 3);
        writer.finish(&mut peer, commits).await;
        assert_eq!(peer.stable(0).await, (vec!["0a".into()], vec![]));
        assert_eq!((peer.last_stable_offset().await, peer.offset_at(-1).await), (3, 3));
    }
}

#[tokio::test]
async fn held_records_push_back_transactions_and_no_other_producer() {
    let settings = [NO_PUSHBACK, ("weirlog.transactions.held.max.bytes", "1")];
    let (_broker, mut peer) = start(&settings, piped()).await;
    let mut holder = peer.writer("a", true, LONG_MS).await;
    let mut other = peer.writer("b", true, LONG_MS).await;
    holder.write(&mut peer, &["1a"]).await;
    let waiting = other.batch(&["1b"]);
    assert_eq!(other.send(&mut peer, &waiting).await, Err(NotEnoughReplicas));
    assert_eq!(peer.produce(batch(&["1-plain"])).await, Ok(1));
    holder.finish(&mut peer, true).await;
    assert_eq!(other.send(&mut peer, &waiting).await, Ok(3));
}

#[tokio::test]
async fn a_fill_waits_for_an_open_transaction_and_takes_no_id_of_an_aborted_one() {
    for commits in [false, true] {
        let (_broker, mut peer) = start(&[], piped_with(|spec| spec.dedup = None)).await;
        let mut writer = peer.writer("a", true, LONG_MS).await;
        peer.insist(batch(&["0-plain"])).await;
        writer.write(&mut peer, &["0a", "1a"]).await;
        peer.apply(piped()).await.unwrap();
        writer.finish(&mut peer, commits).await;
        peer.filled().await;

        let again = peer.insist(batch(&["0-plain", "0a", "1a", "0b"])).await;
        assert_eq!(peer.stable(again).await.0, ["0a", "0b"][commits.into()..]);
        assert_eq!(peer.values("t", 1).await, ["1a"]);
    }
}
