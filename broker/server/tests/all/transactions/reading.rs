//! What a `read_committed` consumer is given.

use super::*;

#[tokio::test]
async fn a_fetch_waits_at_an_open_transaction_and_is_woken_by_its_marker() {
    let (broker, mut peer) = start(&[], plain()).await;
    let mut writer = peer.writer("a", true, LONG_MS).await;
    peer.insist(batch(&["before"])).await;
    writer.write(&mut peer, &["own"]).await;
    peer.insist(batch(&["after"])).await;
    assert_eq!((peer.last_stable_offset().await, peer.offset_at(-1).await), (1, 3));
    assert_eq!(peer.stable(0).await.0, ["before"]);

    let mut reader = broker.connect().await;
    let fetch = committed_fetch("t", 0, 1).with_min_bytes(1).with_max_wait_ms(LONG_MS);
    reader.send_at(BY_NAME, &fetch).await.unwrap();
    writer.end(&mut peer, true).await.unwrap();
    let mut response = reader.receive::<FetchRequest>(BY_NAME).await.unwrap();
    let data = response.responses.remove(0).partitions.remove(0);
    assert_eq!((records(&data.records.unwrap()).len(), data.last_stable_offset), (3, 4));
}

#[tokio::test]
async fn aborts_and_open_transactions_outlast_a_restart_and_a_power_cut() {
    for is_clean in [true, false] {
        // A fetch ends with its segment, and to recovery the records' times make that one old.
        let settings = [("weirlog.fsync", "always"), ("log.roll.ms", "9000000000000")];
        let (broker, mut peer) = start(&settings, plain()).await;
        let mut writer = peer.writer("a", true, LONG_MS).await;
        writer.write(&mut peer, &["aborted"]).await;
        writer.finish(&mut peer, false).await;
        writer.write(&mut peer, &["open"]).await;

        let broker =
            if is_clean { broker.restart(|_| {}).await } else { broker.power_cut(0).await };
        let mut peer = broker.connect().await;
        peer.insist(batch(&["plain"])).await;
        assert_eq!(peer.stable(0).await, (vec!["aborted".into(), ABORT.into()], vec![0]));
        writer.finish(&mut peer, true).await;
        assert_eq!(
            peer.stable(2).await,
            (vec!["open".into(), "plain".into(), COMMIT.into()], vec![])
        );
    }
}

#[tokio::test]
async fn deleting_the_first_records_of_an_open_transaction_leaves_the_rest_unread_and_then_aborted()
{
    let (broker, mut peer) = start(&[EAGER_CHECKPOINTS], plain()).await;
    let mut writer = peer.writer("a", true, LONG_MS).await;
    writer.write(&mut peer, &["deleted"]).await;
    writer.write(&mut peer, &["left"]).await;
    assert_eq!(peer.delete_records(0, 1).await, Ok(1));
    assert_eq!((peer.last_stable_offset().await, peer.stable(1).await.0), (1, vec![]));

    let broker = broker.restart(|_| {}).await;
    let mut peer = broker.connect().await;
    writer.finish(&mut peer, false).await;
    assert_eq!(peer.stable(1).await, (vec!["left".into(), ABORT.into()], vec![0]));
}
