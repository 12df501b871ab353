//! Encoding responses.

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, LeaderIdAndEpoch, PartitionData,
};
use kafka_protocol::messages::{ApiVersionsResponse, FetchResponse};
use proptest::prelude::*;
use weirlog_wire::{EncodeError, encode_fetch_response, encode_response};

fn records(len: usize) -> Bytes {
    vec![len as u8; len].into()
}

/// A response with a topic for each list, and a partition for each of its lengths.
fn fetch_response(
    topics: &[Vec<usize>],
    records: impl Fn(usize) -> Option<Bytes>,
) -> FetchResponse {
    let partition = |&len: &usize| {
        PartitionData::default()
            .with_high_watermark(len as i64)
            .with_aborted_transactions((len % 2 == 0).then(|| vec![AbortedTransaction::default()]))
            .with_current_leader(LeaderIdAndEpoch::default().with_leader_epoch(len as i32 - 1))
            .with_records(records(len))
    };
    let topic = |lens: &Vec<usize>| {
        FetchableTopicResponse::default().with_partitions(lens.iter().map(partition).collect())
    };
    FetchResponse::default().with_responses(topics.iter().map(topic).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn fetch_pieces_and_records_make_the_ordinary_encoding(
        topics in prop::collection::vec(
            prop::collection::vec(prop_oneof![Just(0), 1..4usize, 125..130usize, 16_380..16_386usize], 0..4),
            0..4,
        ),
    ) {
        let lens = topics.concat();
        let filled: Vec<usize> = lens.iter().copied().filter(|&len| len > 0).collect();
        for version in 4..=18 {
            let ignored = fetch_response(&topics, |len| (len % 3 == 1).then(|| "ignored".into()));
            let pieces = encode_fetch_response(7, version, ignored, &lens).unwrap();
            prop_assert_eq!(pieces.len(), filled.len() + 1);
            let mut sent = pieces[0].to_vec();
            for (&len, piece) in filled.iter().zip(&pieces[1..]) {
                sent.extend_from_slice(&records(len));
                sent.extend_from_slice(piece);
            }
            let whole = fetch_response(&topics, |len| Some(records(len)));
            prop_assert_eq!(sent, encode_response(7, version, &whole).unwrap());
        }
    }
}

#[test]
fn fetch_pieces_stay_small_for_a_gigabyte_of_records() {
    let response = fetch_response(&[vec![1]], |_| None);
    let pieces = encode_fetch_response(7, 12, response, &[1 << 30]).unwrap().concat();
    assert!(pieces.len() < 100);
    assert_eq!(pieces[..4], (pieces.len() as u32 - 4 + (1 << 30)).to_be_bytes());
}

#[test]
fn record_lengths_that_cannot_be_right_are_refused() {
    let encode = |lens: &[usize]| {
        encode_fetch_response(7, 12, fetch_response(&[vec![1, 1]], |_| None), lens)
    };
    assert_eq!(encode(&[5]), Err(EncodeError::RecordLens { partitions: 2, lens: 1 }));
    assert!(matches!(encode(&[1 << 30, 1 << 30]), Err(EncodeError::TooLarge(_))));
    assert!(matches!(encode(&[usize::MAX, 1]), Err(EncodeError::TooLarge(_))));
}

#[test]
fn api_versions_keeps_the_oldest_header() {
    let frame = encode_response(7, 3, &ApiVersionsResponse::default().with_error_code(35)).unwrap();
    assert_eq!(frame[4..10], [0, 0, 0, 7, 0, 35]);
}

#[test]
fn a_field_that_the_version_lacks_is_an_error_that_names_the_message() {
    let error = encode_response(7, 4, &FetchResponse::default().with_session_id(1)).unwrap_err();
    assert!(error.to_string().starts_with("cannot encode FetchResponse at version 4"), "{error}");
}
