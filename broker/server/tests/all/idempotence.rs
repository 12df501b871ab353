//! An idempotent producer's batches are stored once and in order, with a pipeline or without.

use kafka_protocol::ResponseError::{InvalidProducerEpoch, OutOfOrderSequenceNumber};

use crate::support::*;

#[tokio::test]
async fn a_retry_gets_its_first_offset_and_runs_no_plugin_even_after_a_stop() {
    for topic in [plain(), piped()] {
        let mut broker = Broker::start(&[], &[topic]).await;
        // Under the pipeline, the first is rewritten and the second has no survivor.
        let sent = [(0, stamped(0, 0, &["drop", "a"])), (2, stamped(0, 2, &["drop"]))];
        let mut first_try = None;
        for round in 0..4 {
            let mut peer = broker.connect().await;
            for (offset, batch) in &sent {
                assert_eq!(peer.produce(batch.clone()).await, Ok(*offset));
            }
            let state = (broker.plugins.calls(), peer.read("t", 0).await);
            assert_eq!(*first_try.get_or_insert(state.clone()), state);
            broker = match round {
                1 => broker.power_cut(0).await,
                2 => broker.restart(|_| {}).await,
                _ => broker,
            };
        }
        assert_eq!(broker.connect().await.produce(stamped(0, 3, &["b"])).await, Ok(3));
    }
}

#[tokio::test]
async fn gaps_and_old_epochs_are_refused_even_after_a_stop() {
    for topic in [plain(), piped()] {
        let mut broker = Broker::start(&[], &[topic]).await;
        let mut peer = broker.connect().await;
        assert_eq!(peer.produce(stamped(0, 0, &["a"])).await, Ok(0));
        assert_eq!(peer.produce(stamped(1, 0, &["b"])).await, Ok(1));
        for round in 0..3 {
            broker = match round {
                1 => broker.power_cut(0).await,
                2 => broker.restart(|_| {}).await,
                _ => broker,
            };
            peer = broker.connect().await;
            assert_eq!(peer.produce(stamped(0, 1, &["x"])).await, Err(InvalidProducerEpoch));
            assert_eq!(peer.produce(stamped(1, 2, &["x"])).await, Err(OutOfOrderSequenceNumber));
            assert_eq!(peer.produce(stamped(2, 1, &["x"])).await, Err(OutOfOrderSequenceNumber));
        }
        assert_eq!(peer.produce(stamped(1, 1, &["c"])).await, Ok(2));
        assert_eq!(peer.values("t", 0).await, ["a", "b", "c"]);
    }
}
