//! Decoding requests, good and bad.

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    ApiKey, FetchRequest, MetadataRequest, ProduceRequest, RequestHeader,
};
use kafka_protocol::protocol::{Encodable, Request};
use weirlog_wire::{APIS, Body, LengthError, MAX_REQUEST_ELEMENTS, RequestError, decode_request};

/// A frame with correlation id 7 and a null client id, followed by `rest`.
fn raw(key: i16, version: i16, rest: &[u8]) -> Bytes {
    [&key.to_be_bytes()[..], &version.to_be_bytes(), b"\0\0\0\x07\xff\xff", rest].concat().into()
}

fn encoded<R: Request>(version: i16, request: &R) -> Vec<u8> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(7)
        .with_client_id(Some("tests".into()));
    let mut frame = Vec::new();
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    frame
}

fn length_problem(frame: Bytes) -> LengthError {
    match decode_request(frame) {
        Err(RequestError::Length { problem, .. }) => problem,
        other => panic!("{other:?}"),
    }
}

#[test]
fn produced_records_are_not_copied() {
    let partition = PartitionProduceData::default().with_records(Some("a batch".into()));
    let topic = TopicProduceData::default().with_partition_data(vec![partition]);
    let produce = ProduceRequest::default().with_topic_data(vec![topic]);
    for version in 3..=13 {
        let frame = Bytes::from(encoded(version, &produce));
        let request = decode_request(frame.clone()).unwrap();
        assert_eq!((request.correlation_id, request.version), (7, version));
        assert_eq!(request.client_id.as_deref(), Some("tests"));
        let Body::Produce(decoded) = request.body else { panic!("{request:?}") };
        assert_eq!(decoded, produce);
        let records = decoded.topic_data[0].partition_data[0].records.as_ref().unwrap();
        assert!(frame.as_ptr_range().contains(&records.as_ptr()));
    }
}

#[test]
fn a_null_array_and_trailing_bytes_are_accepted() {
    let all_topics = MetadataRequest::default().with_topics(None);
    for version in 1..=13 {
        let frame = [encoded(version, &all_topics), vec![0; 3]].concat();
        assert_eq!(decode_request(frame.into()).unwrap().body, Body::Metadata(all_topics.clone()));
    }
}

#[test]
fn a_tiny_request_that_claims_two_billion_elements_is_refused() {
    let error =
        decode_request(raw(3, 1, &2_000_000_000_i32.to_be_bytes())).unwrap_err().to_string();
    assert!(error.contains("Metadata version 1"), "{error}");
    assert!(error.contains("2000000000 elements or more, over the limit of 250000"), "{error}");
    let compact = raw(3, 12, b"\0\xff\xff\xff\xff\x0f");
    assert!(matches!(length_problem(compact), LengthError::TooManyElements(_)));
}

#[test]
fn elements_are_accepted_up_to_the_limit() {
    let topics = |count: usize| {
        raw(3, 1, &[&(count as u32).to_be_bytes()[..], &vec![0; 2 * count]].concat())
    };
    assert!(decode_request(topics(MAX_REQUEST_ELEMENTS)).is_ok());
    let over = MAX_REQUEST_ELEMENTS + 1;
    assert_eq!(length_problem(topics(over)), LengthError::TooManyElements(over));
}

#[test]
fn a_flood_of_tagged_fields_in_the_header_is_refused() {
    let frame = raw(3, 12, &[&b"\xff\xff\x07"[..], &vec![0; 1 << 18]].concat());
    assert!(matches!(length_problem(frame), LengthError::TooManyElements(_)));
}

#[test]
fn a_known_tag_cannot_hide_bytes_from_the_walk() {
    let mut frame = encoded(12, &FetchRequest::default());
    frame.pop();
    frame.extend(b"\x01\x00\x03\x01ab");
    assert_eq!(length_problem(frame.into()), LengthError::TagPadded { tag: 0, extra: 2 });
}

#[test]
fn old_produce_versions_are_advertised_and_refused() {
    let produce = APIS.iter().find(|api| api.key == ApiKey::Produce as i16).unwrap();
    assert_eq!(produce.min_version, 0);
    for version in 0..=2 {
        let refusal = RequestError::UnsupportedVersion { key: 0, version, min: 3, max: 13 };
        assert_eq!(decode_request(raw(0, version, b"")), Err(refusal));
    }
}

#[test]
fn api_versions_from_the_future_can_still_be_answered() {
    let request = decode_request(raw(18, 99, b"\xff\xff\xff")).unwrap();
    assert_eq!((request.correlation_id, request.body), (7, Body::ApiVersionsTooNew));
}

#[test]
fn an_api_that_is_not_served_is_named() {
    let refusal = |key| decode_request(raw(key, 0, b"")).unwrap_err().to_string();
    assert!(refusal(ApiKey::Vote as i16).starts_with("Vote is not supported"));
    assert!(refusal(-5).starts_with("API key -5 is not supported"));
}

#[test]
fn a_three_byte_frame_is_refused() {
    assert_eq!(decode_request(Bytes::from_static(&[0, 3, 0])), Err(RequestError::TooShort(3)));
}
