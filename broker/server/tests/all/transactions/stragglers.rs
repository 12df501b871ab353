//! Requests that come after their transaction has ended (KIP-890, KAFKA-17754).

use super::*;

#[tokio::test]
async fn a_late_batch_begins_no_transaction() {
    for (bumps, refusal) in [(false, TransactionAbortable), (true, InvalidProducerEpoch)] {
        // With a write before it, and as the only one.
        for is_first in [false, true] {
            let (_broker, mut peer) = start(&[], plain()).await;
            let mut writer = peer.writer("a", bumps, LONG_MS).await;
            if !is_first {
                writer.write(&mut peer, &["early"]).await;
            } else if !bumps {
                writer.add(&mut peer).await.unwrap();
            }
            let (late, sender) = (writer.batch(&["late"]), writer.clone());
            writer.finish(&mut peer, false).await;

            assert_eq!(sender.send(&mut peer, &late).await, Err(refusal));
            let end = peer.insist(batch(&["plain"])).await + 1;
            assert_eq!(peer.last_stable_offset().await, end);
        }
    }
}

#[tokio::test]
async fn on_the_newer_protocol_a_late_batch_or_end_does_not_touch_the_next_transaction() {
    for commits in [false, true] {
        let (_broker, mut peer) = start(&[], plain()).await;
        let mut writer = peer.writer("a", true, LONG_MS).await;
        writer.write(&mut peer, &["first"]).await;
        let (late, mut sender) = (writer.batch(&["late"]), writer.clone());
        writer.end(&mut peer, commits).await.unwrap();
        assert_eq!(writer.write(&mut peer, &["second"]).await, 2);

        assert_eq!(sender.send(&mut peer, &late).await, Err(InvalidProducerEpoch));
        assert_eq!(sender.end(&mut peer, commits).await, Err(ProducerFenced));
        assert_eq!(peer.last_stable_offset().await, 2);
        writer.finish(&mut peer, !commits).await;
        assert_eq!(peer.stable(2).await.0, ["second", if commits { ABORT } else { COMMIT }]);
    }
}

#[tokio::test]
async fn a_transaction_that_times_out_is_aborted_and_its_producer_fenced() {
    let (_broker, mut peer) = start(&[], plain()).await;
    let mut writer = peer.writer("a", false, 1).await;
    writer.add(&mut peer).await.unwrap();
    writer.until(&mut peer, "CompleteAbort").await;
    let late = writer.batch(&["late"]);
    assert_eq!(writer.send(&mut peer, &late).await, Err(InvalidProducerEpoch));
    assert_eq!(writer.end(&mut peer, true).await, Err(ProducerFenced));
    assert_eq!(peer.values("t", 0).await, [ABORT]);
}
