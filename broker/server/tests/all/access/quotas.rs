//! A client over its quota is slowed, and no other is.

use std::time::{Duration, Instant};

use super::*;

/// A client may take ten seconds' worth at once.
const RATE: usize = 10_000;

pub async fn start(
    entity_type: &'static str,
    name: Option<&'static str>,
    key: &'static str,
) -> (Broker, Peer) {
    let (broker, mut root) = guarded(&[], &[plain()]).await;
    root.grant("*", &[(Operation::All, TOPIC)]).await;
    let request = message!(AlterClientQuotasRequest {
        entries: [{
            entity: [{ entity_type: (entity_type.into()), entity_name: (name.map(Into::into)) }],
            ops: [{ key: (key.into()), value: (RATE as f64) }]
        }]
    });
    assert_eq!(root.call(&request).await.unwrap().entries[0].error_code, 0);
    (broker, root)
}

/// Produces as many seconds' worth, and gives for how many milliseconds it is slowed.
async fn produce(peer: &mut Peer, seconds: usize) -> i32 {
    let request = produce_request(-1, batch(&["x".repeat(seconds * RATE)]));
    let response = peer.call_at(BY_NAME, &request).await.unwrap();
    base_offset(response.clone()).unwrap();
    response.throttle_time_ms
}

#[tokio::test]
async fn a_producer_over_its_quota_is_not_read_for_as_long_as_it_is_told() {
    let (broker, mut root) = start("user", Some("ann"), "producer_byte_rate").await;
    let (mut ann, started) = (broker.log_in("ann").await, Instant::now());
    let throttle_ms = produce(&mut ann, 11).await;
    // The request's own fields count too.
    assert!((1000..1030).contains(&throttle_ms), "{throttle_ms}");
    assert_eq!(produce(&mut root, 50).await, 0);
    assert_eq!(ann.offset_at(-1).await, 2);
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_users_connections_share_a_quota_and_a_default_is_each_users_own() {
    let (broker, mut root) = start("user", None, "producer_byte_rate").await;
    let (mut one, mut other) = (broker.log_in("ann").await, broker.log_in("ann").await);
    assert_eq!((produce(&mut one, 9).await, produce(&mut root, 9).await), (0, 0));
    assert!(produce(&mut other, 9).await > 0);
}

#[tokio::test]
async fn a_client_ids_quota_binds_only_that_id() {
    let (broker, mut root) = start("client-id", Some("test"), "producer_byte_rate").await;
    let other = Client::connect(&broker.open_address().to_string(), "other").await.unwrap();
    assert_eq!(produce(&mut Peer(other), 20).await, 0);
    assert!(produce(&mut root, 20).await > 0);
}

#[tokio::test]
async fn a_fetch_over_the_quota_gets_a_pause_in_place_of_records() {
    let (broker, mut root) = start("user", Some("ann"), "consumer_byte_rate").await;
    for _ in 0..3 {
        produce(&mut root, 9).await;
    }
    let mut ann = broker.log_in("ann").await;
    let first = ann.fetch(&fetch_request("t", 0, 0)).await;
    assert_eq!(records(&first.records.unwrap()).len(), 1, "a fetch takes no more than a burst");
    let second = ann.call_at(BY_NAME, &fetch_request("t", 0, 1)).await.unwrap();
    assert!(second.throttle_time_ms > 0 && second.responses.is_empty(), "{second:?}");
    assert_eq!(root.values("t", 0).await.len(), 3);
}

#[tokio::test]
async fn a_batch_larger_than_a_burst_is_still_given() {
    let (broker, mut root) = start("user", Some("ann"), "consumer_byte_rate").await;
    produce(&mut root, 30).await;
    let response = broker.log_in("ann").await.call_at(BY_NAME, &fetch_request("t", 0, 0)).await;
    let response = response.unwrap();
    assert_eq!(records(response.responses[0].partitions[0].records.as_ref().unwrap()).len(), 1);
    assert!(response.throttle_time_ms >= 20_000);
}
