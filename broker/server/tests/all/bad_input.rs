//! Bad input gets a clear error, and costs nothing else.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use weirlog_records::Codec;
use weirlog_server::admin::{Apply, Request};

use crate::support::*;

/// The start of a request: its length, API key and version, a correlation id and no client id.
fn frame(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let len = 10 + body.len() as i32;
    let header = [key.to_be_bytes(), version.to_be_bytes(), [0, 0], [0, 1], [0xff, 0xff]];
    [&len.to_be_bytes(), header.as_flattened(), body].concat()
}

#[tokio::test]
async fn a_bad_batch_is_refused_with_its_reason_and_the_connection_goes_on() {
    let mut flipped = batch(&["a"]).to_vec();
    *flipped.last_mut().unwrap() ^= 1;
    let large = ["x".repeat(2 << 20)];
    let mut cases = vec![
        (flipped.into(), CorruptMessage, "CRC"),
        (batch(&large), MessageTooLarge, "max.message.bytes is 1048588"),
        (batch(&["a"]).slice(..64), InvalidRecord, "cut short"),
        (Bytes::new(), InvalidRecord, "no batch"),
        ([batch(&["a"]), batch(&["b"])].concat().into(), InvalidRecord, "only one batch"),
        (build(&["a"], Codec::None, None, i64::MAX), InvalidTimestamp, "after.max.ms is 3600000"),
    ];
    let bomb =
        |codec: &Codec| (build(&large, *codec, None, 0), MessageTooLarge, "limit of 1048576");
    cases.extend(Codec::ALL[1..].iter().map(bomb));

    for topic in [plain(), piped()] {
        let settings = [("weirlog.decompressed.max.bytes", "1048576")];
        let broker = Broker::start(&settings, &[topic]).await;
        let mut peer = broker.connect().await;
        for (bytes, error, reason) in &cases {
            let response =
                peer.call_at(BY_NAME, &produce_request(-1, bytes.clone())).await.unwrap();
            let partition = &response.responses[0].partition_responses[0];
            let message = partition.error_message.as_deref().unwrap();
            assert!(partition.error_code == error.code() && message.contains(reason), "{message}");
        }
        assert_eq!(broker.plugins.calls(), 0);
        assert_eq!(peer.produce(batch(&["a"])).await, Ok(0));
        assert_eq!(peer.values("t", 0).await, ["a"]);
    }
}

#[tokio::test]
async fn a_bad_frame_closes_its_own_connection_and_no_other() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    let two_billion_topics = frame(3, 1, &[0x77, 0x35, 0x94, 0, 0, 0]);
    assert_eq!(two_billion_topics.len(), 20);
    let mut cases = vec![
        (two_billion_topics, false),
        (frame(3, 1, &[0; 4])[..16].to_vec(), true),
        (vec![0, 0], true),
        (vec![0, 0, 0, 3, 0, 0, 0], false),
        (i32::MAX.to_be_bytes().to_vec(), false),
        ((-1_i32).to_be_bytes().to_vec(), false),
        (frame(999, 0, &[]), false),
        (frame(i16::MAX, 0, &[]), false),
    ];
    // These versions of Produce are advertised and, as in Kafka 4, not served.
    cases.extend((0..3).map(|version| (frame(0, version, &[0, 1, 0, 0, 0, 0, 0, 0, 0, 0]), false)));
    for (offset, (bytes, is_cut_short)) in (0..).zip(cases) {
        let mut socket = TcpStream::connect(broker.server.address()).await.unwrap();
        socket.write_all(&bytes).await.unwrap();
        if is_cut_short {
            socket.shutdown().await.unwrap();
        }
        let read = tokio::time::timeout(Duration::from_secs(20), socket.read(&mut [0])).await;
        assert_eq!(read.unwrap().unwrap(), 0, "{bytes:?}");
        assert_eq!(peer.produce(batch(&["a"])).await, Ok(offset));
    }
}

#[tokio::test]
async fn api_versions_from_the_future_is_told_what_to_try() {
    let broker = Broker::start(&[], &[]).await;
    let mut socket = TcpStream::connect(broker.server.address()).await.unwrap();
    socket.write_all(&frame(18, 99, &[0])).await.unwrap();
    let _len_and_correlation_id = socket.read_u64().await.unwrap();
    assert_eq!(socket.read_i16().await.unwrap(), UnsupportedVersion.code());
    let (apis, key) = (socket.read_i32().await.unwrap(), socket.read_i16().await.unwrap());
    assert_eq!((apis, key), (1, 18), "only ApiVersions itself is listed");
}

#[tokio::test]
async fn a_malformed_private_request_is_answered_and_the_connection_goes_on() {
    let broker = Broker::start(&[], &[plain()]).await;
    let mut peer = broker.connect().await;
    let endless = [&b"\x81\xa6topics"[..], &[0xdd, 0xff, 0xff, 0xff, 0xff]].concat();
    let deep = [&b"\x81\xa1x"[..], &[0x91; 100_000]].concat();
    for key in Apply::KEY - 1..=Apply::KEY + 2 {
        for payload in [&[][..], &[0xc1], &endless, &deep] {
            let answer = peer.call_private(key, payload).await.unwrap();
            assert!(String::from_utf8_lossy(&answer).contains("the request cannot be read"));
        }
    }
    assert_eq!(peer.produce(batch(&["a"])).await, Ok(0));
}
