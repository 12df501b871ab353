//! Fetch and ListOffsets.

use kafka_protocol::ResponseError::{InvalidRequest, OffsetOutOfRange, UnknownLeaderEpoch};
use kafka_protocol::messages::FetchRequest;
use weirlog_records::Codec;

use crate::support::*;

#[tokio::test]
async fn a_long_poll_is_answered_when_it_has_enough_bytes() {
    let broker = Broker::start(&[], &[plain()]).await;
    let (mut producer, mut consumer) = (broker.connect().await, broker.connect().await);
    let min_bytes = 2 * batch(&["a"]).len() as i32;
    let request = fetch_request("t", 0, 0).with_min_bytes(min_bytes).with_max_wait_ms(i32::MAX);
    consumer.send_at(BY_NAME, &request).await.unwrap();
    producer.produce(batch(&["a"])).await.unwrap();
    producer.produce(batch(&["b"])).await.unwrap();
    let response = consumer.receive::<FetchRequest>(BY_NAME).await.unwrap();
    assert_eq!(records(response.responses[0].partitions[0].records.as_ref().unwrap()).len(), 2);
}

#[tokio::test]
async fn a_long_poll_ends_empty_when_its_time_is_up() {
    let broker = Broker::start(&[], &[plain()]).await;
    let request = fetch_request("t", 0, 0).with_min_bytes(1).with_max_wait_ms(20);
    let data = broker.connect().await.fetch(&request).await;
    assert_eq!((data.error_code, data.records.unwrap_or_default().len()), (0, 0));
}

#[tokio::test]
async fn a_fetch_that_cannot_succeed_does_not_wait() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    let patient = |offset| fetch_request("t", 0, offset).with_min_bytes(1).with_max_wait_ms(99_000);
    for offset in [-1, 1, i64::MIN, i64::MAX] {
        assert_eq!(peer.fetch(&patient(offset)).await.error_code, OffsetOutOfRange.code());
    }
    let mut request = patient(0);
    request.topics[0].partitions[0].current_leader_epoch = 99;
    assert_eq!(peer.fetch(&request).await.error_code, UnknownLeaderEpoch.code());
}

#[tokio::test]
async fn a_partition_that_is_named_twice_is_read_once_from_its_last_offset() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&["a"])).await.unwrap();
    let mut request = fetch_request("t", 0, 9);
    request.topics.extend(fetch_request("t", 0, 0).topics);
    let response = peer.call_at(BY_NAME, &request).await.unwrap();
    let found: Vec<_> = response.responses.iter().flat_map(|topic| &topic.partitions).collect();
    assert_eq!(found.len(), 1);
    assert_eq!(records(found[0].records.as_ref().unwrap()), [(0, "a".into())]);
}

#[tokio::test]
async fn tiny_byte_limits_give_one_batch_at_a_time_and_skip_nothing() {
    let broker = Broker::start(&[], &[piped()]).await;
    let mut peer = broker.connect().await;
    for index in 0..3 {
        peer.produce(batch(&[format!("0-{index}"), format!("1-{index}")])).await.unwrap();
    }
    for (max_bytes, partition_max_bytes) in [(1, i32::MAX), (i32::MAX, 1), (0, 0)] {
        let mut request = fetch_request("t", 0, 0).with_max_bytes(max_bytes);
        let wanted = &mut request.topics[0].partitions;
        wanted[0].partition_max_bytes = partition_max_bytes;
        wanted.push(wanted[0].clone().with_partition(1));
        for expected in ["0-0", "0-1", "0-2", "1-0", "1-1", "1-2"] {
            let response = peer.call_at(BY_NAME, &request).await.unwrap();
            let mut values = Vec::new();
            for (index, data) in response.responses[0].partitions.iter().enumerate() {
                for (offset, value) in records(data.records.as_deref().unwrap_or_default()) {
                    request.topics[0].partitions[index].fetch_offset = offset + 1;
                    values.push(value);
                }
            }
            assert_eq!(values, [expected]);
        }
    }
}

#[tokio::test]
async fn large_fetches_cross_segments_on_a_real_disk() {
    let mut topic = plain();
    topic.settings.insert("segment.bytes".into(), (1 << 20).to_string());
    let broker = Broker::on_real_disk(&[topic]).await;
    let mut peer = broker.connect().await;
    let sent: Vec<String> = (0..10).map(|index| index.to_string().repeat(300_000)).collect();
    for value in &sent {
        peer.produce(batch(&[value])).await.unwrap();
    }
    assert_eq!(broker.count_files("t-0", ".log"), 4);
    assert!(peer.values("t", 0).await == sent);

    // The end of a segment is no reason to wait for `min_bytes`.
    let request = fetch_request("t", 0, 2).with_min_bytes(1 << 20).with_max_wait_ms(i32::MAX);
    assert_eq!(records(&peer.fetch(&request).await.records.unwrap())[0].0, 2);
    let broker = broker.restart(|_| {}).await;
    assert!(broker.connect().await.values("t", 0).await == sent);
}

#[tokio::test]
async fn list_offsets_finds_the_first_record_at_a_time() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    assert_eq!((peer.offset_at(0).await, peer.offset_at(-3).await), (-1, -1));
    for (codec, first_ms) in [(Codec::None, 100), (Codec::Gzip, 300), (Codec::Lz4, 200)] {
        peer.produce(build(&["a", "b"], codec, None, first_ms)).await.unwrap();
    }
    let cases = [(-2, 0), (-1, 6), (-3, 3), (0, 0), (101, 1), (200, 2), (301, 3), (302, -1)];
    for (timestamp, offset) in cases {
        assert_eq!(peer.offset_at(timestamp).await, offset, "at {timestamp}");
    }
}

#[tokio::test]
async fn list_offsets_refuses_once_a_partition_that_is_named_twice() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut request = offsets_request(-1);
    request.topics.extend_from_within(..);
    let response = broker.connect().await.call(&request).await.unwrap();
    let answers = response.topics.iter().flat_map(|topic| &topic.partitions);
    assert_eq!(answers.map(|it| it.error_code).collect::<Vec<_>>(), [InvalidRequest.code()]);
}
