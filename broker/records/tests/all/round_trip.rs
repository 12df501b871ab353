//! What is written is read back, here and by another implementation.

use bytes::Bytes;
use kafka_protocol::records::{
    Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
};
use proptest::collection::vec;
use proptest::prelude::*;
use weirlog_records::{
    Batch, Codec, Incarnation, LeaderEpoch, Marker, Offset, ProducerEpoch, ProducerId, Timestamp,
};

use crate::{Field, Owned, build, read, sample, with_payload};

fn field() -> impl Strategy<Value = Field> {
    proptest::option::of(vec(any::<u8>(), 0..80))
}

/// Records with holes between them, any times, and header keys that often repeat.
fn records() -> impl Strategy<Value = Vec<Owned>> {
    let record =
        (1..200i64, any::<i64>(), field(), field(), vec((vec(0..2u8, 0..2), field()), 0..4));
    vec(record, 1..6).prop_map(|records| {
        let mut offset = 0;
        let owned = records.into_iter().map(|(gap, time, key, value, headers)| {
            offset += gap;
            Owned { offset, time, key, value, headers }
        });
        owned.collect()
    })
}

proptest! {
    #[test]
    fn every_codec_gives_back_what_was_written(records in records(), codec in 0..5usize) {
        let batch = build(&records, Codec::ALL[codec]);
        prop_assert_eq!(&read(&batch.to_vec(), 1 << 20)?, &records);
        let header = batch.header();
        prop_assert_eq!(header.codec(), Ok(Codec::ALL[codec]));
        prop_assert_eq!(header.last_offset().0, records.last().unwrap().offset);
        prop_assert_eq!(Some(header.max_timestamp.0), records.iter().map(|record| record.time).max());
    }
}

#[test]
fn a_batch_of_many_blocks_is_read_back_in_every_codec() {
    let value = (0..200_000u32).map(|index| (index % 251) as u8).collect();
    let records = [Owned { value: Some(value), ..Owned::default() }];
    for codec in Codec::ALL {
        assert!(read(&build(&records, codec).to_vec(), 1 << 20).unwrap() == records, "{codec}");
    }
}

#[test]
fn repeated_null_and_empty_headers_stay_apart() {
    let headers =
        [None, Some(Vec::new()), Some(vec![1]), None].map(|value| (b"same".to_vec(), value));
    let records = [Owned { headers: headers.into(), ..Owned::default() }];
    assert_eq!(read(&build(&records, Codec::None).to_vec(), 0).unwrap(), records);
}

#[test]
fn snappy_is_read_raw_and_in_xerial_frames() {
    let plain = build(&sample(), Codec::None);
    let block = |bytes| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let mut framed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
    for block in plain.payload().chunks(100).map(block) {
        framed.extend((block.len() as u32).to_be_bytes());
        framed.extend(block);
    }
    for payload in [block(plain.payload()), framed] {
        assert_eq!(read(&with_payload(Codec::Snappy, &payload), 1 << 20).unwrap(), sample());
    }
}

/// That crate loses repeated header keys, so the sample has none.
#[test]
fn kafka_protocol_reads_our_bytes_and_writes_the_same() {
    let ours = build(&sample(), Codec::None).placed(Offset(40), LeaderEpoch(3)).to_vec();
    let theirs = RecordBatchDecoder::decode(&mut Bytes::from(ours.clone())).unwrap().records;
    let field = |bytes: &Option<Bytes>| bytes.as_deref().map(Vec::from);
    let owned = theirs.iter().map(|record| Owned {
        offset: record.offset,
        time: record.timestamp,
        key: field(&record.key),
        value: field(&record.value),
        headers: record
            .headers
            .iter()
            .map(|(key, value)| (key.as_bytes().to_vec(), field(value)))
            .collect(),
    });
    assert_eq!(owned.collect::<Vec<_>>(), sample());

    let mut encoded = bytes::BytesMut::new();
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    RecordBatchEncoder::encode(&mut encoded, &theirs, &options).unwrap();
    assert_eq!(encoded, ours);
}

#[test]
fn a_batch_stays_valid_when_it_is_placed_or_its_time_is_corrected() {
    let batch = build(&sample(), Codec::Gzip).with_max_timestamp(Timestamp(5));
    let bytes = batch.placed(Offset(9), LeaderEpoch(2)).to_vec();
    let header = *Batch::parse(&bytes).unwrap().header();
    assert_eq!(
        (header.last_offset(), header.leader_epoch, header.max_timestamp),
        (Offset(11), LeaderEpoch(2), Timestamp(5))
    );
}

#[test]
fn a_marker_is_a_control_batch_in_kafkas_format() {
    for commits in [false, true] {
        let producer = Incarnation { id: ProducerId(7), epoch: ProducerEpoch(3) };
        let marker = Marker { producer, commits, coordinator_epoch: LeaderEpoch(258) };
        let bytes = marker.to_batch(Offset(40), Timestamp(1000)).to_vec();
        assert_eq!(Marker::of(&Batch::parse(&bytes).unwrap()), Some(marker));

        let theirs = RecordBatchDecoder::decode(&mut Bytes::from(bytes)).unwrap().records.remove(0);
        assert!(theirs.control && theirs.transactional);
        assert_eq!((theirs.producer_id, theirs.producer_epoch, theirs.offset), (7, 3, 40));
        assert_eq!(theirs.key.unwrap()[..], [0, 0, 0, commits.into()]);
        assert_eq!(theirs.value.unwrap()[..], [0, 0, 0, 0, 1, 2]);
    }
}
