//! The client, against a stand-in for a broker on loopback.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, FetchRequest, MetadataRequest, MetadataResponse, ProduceRequest,
};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket};
use weirlog_wire::{
    Body, Client, ClientErrorKind, FrameReader, PRIVATE_KEY_BASE, Request, decode_request,
    encode_private_response, encode_response,
};

/// Serves one connection, sending whatever `answer` gives for each request.
async fn serve(answer: fn(Request) -> Bytes) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
        let mut frames = FrameReader::new(reader, 1 << 20);
        while let Ok(Some(len)) = frames.next_len().await {
            let Ok(request) = decode_request(frames.body(len).await.unwrap()) else { return };
            writer.write_all(&answer(request)).await.unwrap();
        }
    });
    address
}

/// Advertises Metadata up to version 9, answers it with the version in `throttle_time_ms`, echoes
/// private requests, and answers nothing else.
fn broker(Request { correlation_id, version, body, .. }: Request) -> Bytes {
    match body {
        Body::ApiVersions(_) => {
            let metadata =
                ApiVersion::default().with_api_key(ApiKey::Metadata as i16).with_max_version(9);
            let response = ApiVersionsResponse::default().with_api_keys(vec![metadata]);
            encode_response(correlation_id, version, &response).unwrap()
        }
        Body::Metadata(_) => {
            let response = MetadataResponse::default().with_throttle_time_ms(version.into());
            encode_response(correlation_id, version, &response).unwrap()
        }
        Body::Private { key, payload } => {
            encode_private_response(correlation_id, &[&key.to_be_bytes()[..], &payload].concat())
        }
        _ => Bytes::new(),
    }
}

async fn connected() -> Client {
    Client::connect(&serve(broker).await, "tests").await.unwrap()
}

#[tokio::test]
async fn a_call_uses_the_highest_shared_version() {
    let mut client = connected().await;
    let error = client.call(&FetchRequest::default()).await.unwrap_err();
    assert!(error.to_string().contains("no version of Fetch"), "{error}");
    let call = tokio::spawn(async move { client.call(&MetadataRequest::default()).await });
    assert_eq!(call.await.unwrap().unwrap().throttle_time_ms, 9);
}

#[tokio::test]
async fn pipelined_responses_come_in_order_past_requests_that_have_none() {
    let mut client = connected().await;
    for version in [4, 12] {
        client.send_at(9, &ProduceRequest::default()).await.unwrap();
        client.send_at(version, &MetadataRequest::default()).await.unwrap();
    }
    for version in [4, 12] {
        let response = client.receive::<MetadataRequest>(version).await.unwrap();
        assert_eq!(response.throttle_time_ms, i32::from(version));
    }
}

#[tokio::test]
async fn a_private_call_carries_opaque_bytes_both_ways() {
    let answer = connected().await.call_private(PRIVATE_KEY_BASE + 1, b"\xff\0").await.unwrap();
    assert_eq!(answer, b"\x7d\x01\xff\0"[..]);
}

#[tokio::test]
async fn a_call_never_takes_the_response_to_another_request() {
    let mut client = connected().await;
    client.send_at(9, &MetadataRequest::default()).await.unwrap();
    let error = client.call(&MetadataRequest::default()).await.unwrap_err();
    assert!(matches!(error.kind, ClientErrorKind::Malformed(_)), "{error}");
}

#[tokio::test]
async fn a_connection_is_not_used_again_after_a_timeout() {
    let mut client = connected().await;
    client.set_timeout(Duration::from_millis(1));
    let error = client.call_at(9, &ProduceRequest::default()).await.unwrap_err();
    assert!(matches!(error.kind, ClientErrorKind::TimedOut(_)), "{error}");
    client.set_timeout(Duration::MAX);
    let error = client.call(&MetadataRequest::default()).await.unwrap_err();
    assert!(matches!(error.kind, ClientErrorKind::Broken), "{error}");
}

#[tokio::test]
async fn a_broker_that_hangs_up_is_reported() {
    let error = connected().await.call_private(PRIVATE_KEY_BASE - 1, b"").await.unwrap_err();
    assert!(matches!(error.kind, ClientErrorKind::Closed), "{error}");
}

#[tokio::test]
async fn a_refused_connection_names_the_address_and_asks_after_the_broker() {
    // Bound and not listening, so that the port stays ours and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let error = Client::connect(&address, "tests").await.unwrap_err().to_string();
    assert!(error.contains(&address) && error.ends_with("Is a broker running there?"), "{error}");
}

#[tokio::test]
async fn an_http_port_is_recognised() {
    let address = serve(|_| "HTTP/1.1 400 Bad Request\r\n\r\n".into()).await;
    let error = Client::connect(&address, "tests").await.unwrap_err().to_string();
    assert!(error.contains(&address) && error.contains("speaks HTTP"), "{error}");
}
