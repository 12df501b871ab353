//! Bytes that are not a batch get an error, and cost no more memory than the limit.

use std::io::Write;

use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};
use proptest::prelude::*;
use proptest::sample::Index;
use weirlog_records::{Batch, BatchError, BatchHeader, Codec};

use crate::{Owned, build, read, sample, seal, with_payload};

const LIMIT_BYTES: usize = 64 << 10;

#[test]
fn a_bomb_in_any_codec_stops_at_the_limit() {
    let bomb = [Owned { value: Some(vec![0; 4 << 20]), ..Owned::default() }];
    let raw = snap::raw::Encoder::new().compress_vec(&vec![0; 4 << 20]).unwrap();
    let claims_4_gib = [0xff, 0xff, 0xff, 0xff, 0x0f];
    let framed = Codec::ALL[1..].iter().map(|codec| build(&bomb, *codec).to_vec());
    for bytes in framed.chain([&raw[..], &claims_4_gib].map(|raw| with_payload(Codec::Snappy, raw)))
    {
        let (batch, mut scratch) = (Batch::parse(&bytes).unwrap(), Vec::new());
        let error = batch.records(&mut scratch, LIMIT_BYTES).unwrap_err();
        assert_eq!(error, BatchError::DecompressedTooLarge { limit_bytes: LIMIT_BYTES });
        assert!(scratch.capacity() <= 3 * LIMIT_BYTES);
    }
}

#[test]
fn the_limit_is_exact() {
    let limit_bytes = build(&sample(), Codec::None).payload().len();
    for codec in &Codec::ALL[1..] {
        let bytes = build(&sample(), *codec).to_vec();
        assert_eq!(read(&bytes, limit_bytes), Ok(sample()));
        assert!(matches!(
            read(&bytes, limit_bytes - 1),
            Err(BatchError::DecompressedTooLarge { .. })
        ));
    }
}

#[test]
fn a_payload_that_is_cut_or_has_more_after_it_is_refused() {
    for codec in Codec::ALL {
        let payload = build(&sample(), codec).payload().to_vec();
        for len in 0..payload.len() {
            assert!(
                read(&with_payload(codec, &payload[..len]), LIMIT_BYTES).is_err(),
                "{codec} cut at {len}"
            );
        }
        assert!(read(&with_payload(codec, &payload.repeat(2)), LIMIT_BYTES).is_err(), "{codec}");
    }
}

#[test]
fn linked_lz4_blocks_are_refused_since_java_cannot_read_them() {
    let mut encoder =
        FrameEncoder::with_frame_info(FrameInfo::new().block_mode(BlockMode::Linked), Vec::new());
    encoder.write_all(build(&sample(), Codec::None).payload()).unwrap();
    let error =
        read(&with_payload(Codec::Lz4, &encoder.finish().unwrap()), LIMIT_BYTES).unwrap_err();
    assert!(error.to_string().contains("independent blocks"), "{error}");
}

#[test]
fn each_fault_of_a_header_has_its_own_error() {
    let sound = build(&sample(), Codec::None).to_vec();
    let with = |at: usize, byte: u8| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    let error = |bytes: Vec<u8>| read(&bytes, LIMIT_BYTES).unwrap_err();
    assert_eq!(error(sound[..70].into()), BatchError::Truncated { needed: sound.len(), found: 70 });
    assert!(matches!(error(with(8, 0x80)), BatchError::Length(_)));
    assert_eq!(error(with(16, 1)), BatchError::Magic(1));
    assert!(matches!(error(with(100, 0)), BatchError::Crc { .. }));
    assert_eq!(error(seal(&with(22, 5), &[])), BatchError::UnknownCodec(5));
    for stated in [2, 4] {
        assert_eq!(
            error(seal(&with(60, stated), &[])),
            BatchError::RecordCount { stated: stated.into() }
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3_000))]

    #[test]
    fn changed_bytes_under_a_right_crc_give_an_error_or_the_stated_records(
        codec in 0..5usize,
        changes in proptest::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0x7f), Just(0xff)]), 1..6),
    ) {
        let mut bytes = build(&sample(), Codec::ALL[codec]).to_vec();
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        let bytes = seal(&bytes, &[]);
        match read(&bytes, LIMIT_BYTES) {
            Ok(records) => prop_assert_eq!(records.len() as i32, BatchHeader::parse(&bytes)?.record_count),
            Err(error) => prop_assert!(!matches!(error, BatchError::Crc { .. }), "{}", error),
        }
    }
}
