//! Record batches, through the crate's public API.

mod bad_input;
mod lz4;
mod round_trip;

use weirlog_records::{
    Batch, BatchBuilder, BatchError, BatchHeader, Codec, Header, Offset, Timestamp, encode_body,
};

type Field = Option<Vec<u8>>;

/// A record that owns its parts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Owned {
    offset: i64,
    time: i64,
    key: Field,
    value: Field,
    headers: Vec<(Vec<u8>, Field)>,
}

fn sample() -> Vec<Owned> {
    let headers = vec![(b"a".to_vec(), None), (b"b".to_vec(), Some(Vec::new()))];
    vec![
        Owned {
            offset: 40,
            time: 1_000,
            key: Some(b"k".to_vec()),
            value: Some(vec![7; 300]),
            headers,
        },
        Owned { offset: 41, time: 1_900, key: Some(Vec::new()), ..Owned::default() },
        Owned { offset: 42, time: 1_200, value: Some(Vec::new()), ..Owned::default() },
    ]
}

fn build(records: &[Owned], codec: Codec) -> Batch<'static> {
    let mut builder = BatchBuilder::default();
    for record in records {
        let mut body = Vec::new();
        let headers =
            record.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() });
        encode_body(&mut body, record.key.as_deref(), record.value.as_deref(), headers);
        builder.push(Offset(record.offset), Timestamp(record.time), &body);
    }
    builder.finish(codec, None).unwrap()
}

fn read(bytes: &[u8], limit_bytes: usize) -> Result<Vec<Owned>, BatchError> {
    let (batch, mut scratch) = (Batch::parse(bytes)?, Vec::new());
    let records = batch.records(&mut scratch, limit_bytes)?.map(|record| {
        let record = record?;
        let headers =
            record.body.headers().map(|header| (header.key.to_vec(), header.value.map(Vec::from)));
        Ok(Owned {
            offset: batch.header().base_offset.0.wrapping_add(record.offset_delta.into()),
            time: record.timestamp.0,
            key: record.body.key.map(Vec::from),
            value: record.body.value.map(Vec::from),
            headers: headers.collect(),
        })
    });
    records.collect()
}

/// Joins a header to any payload, under the right length and CRC.
fn seal(header: &[u8], payload: &[u8]) -> Vec<u8> {
    let mut bytes = [header, payload].concat();
    let (length, crc) = (bytes.len() as u32 - 12, crc32c::crc32c(&bytes[21..]));
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes
}

/// The sample's header, around another payload.
fn with_payload(codec: Codec, payload: &[u8]) -> Vec<u8> {
    seal(&build(&sample(), codec).to_vec()[..BatchHeader::BYTES], payload)
}
