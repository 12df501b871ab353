//! Writes batches. Each starts and ends on a record, which is what every client can read.

use std::borrow::Cow;

use crate::{
    Batch, BatchHeader, Body, Codec, Header, LeaderEpoch, Offset, ProducerStamp, Timestamp, varint,
};

/// Writes a record's key, value and headers to the end of `out`.
pub fn encode_body<'h>(
    out: &mut Vec<u8>,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl Iterator<Item = Header<'h>> + Clone,
) {
    varint::put_bytes(out, key);
    varint::put_bytes(out, value);
    varint::put(out, headers.clone().count() as i64);
    for header in headers {
        varint::put_bytes(out, Some(header.key));
        varint::put_bytes(out, header.value);
    }
}

/// Writes `body` to the end of `out`, with more headers after its own.
pub fn extend_body<'a>(
    out: &mut Vec<u8>,
    body: &Body<'a>,
    more: impl Iterator<Item = Header<'a>> + Clone,
) {
    encode_body(out, body.key, body.value, body.headers().chain(more));
}

/// Collects records into a batch.
#[derive(Debug, Default)]
pub struct BatchBuilder {
    records: Vec<u8>,
    header: Option<BatchHeader>,
}

impl BatchBuilder {
    /// Adds a record whose body came from [`encode_body`] or [`Body::encoded`]. Offsets must ascend,
    /// and may leave holes.
    pub fn push(&mut self, offset: Offset, timestamp: Timestamp, body: &[u8]) {
        let header = self.header.get_or_insert(BatchHeader {
            base_offset: offset,
            size_bytes: BatchHeader::BYTES,
            leader_epoch: LeaderEpoch(-1),
            crc: 0,
            attributes: 0,
            last_offset_delta: 0,
            base_timestamp: timestamp,
            max_timestamp: timestamp,
            stamp: ProducerStamp::NONE,
            record_count: 0,
        });
        let offset_delta = offset - header.base_offset;
        let timestamp_delta = timestamp.0.wrapping_sub(header.base_timestamp.0);
        header.last_offset_delta = offset_delta as i32;
        header.max_timestamp = header.max_timestamp.max(timestamp);
        header.record_count += 1;

        let len = 1 + varint::len(timestamp_delta) + varint::len(offset_delta) + body.len();
        varint::put(&mut self.records, len as i64);
        self.records.push(0);
        varint::put(&mut self.records, timestamp_delta);
        varint::put(&mut self.records, offset_delta);
        self.records.extend_from_slice(body);
    }

    /// The size of the batch so far, before compression.
    pub fn size_bytes(&self) -> usize {
        BatchHeader::BYTES + self.records.len()
    }

    /// The batch, unless it has no record.
    pub fn finish(self, codec: Codec, producer: Option<ProducerStamp>) -> Option<Batch<'static>> {
        let stamp = producer.unwrap_or(ProducerStamp::NONE);
        let header = BatchHeader { attributes: codec as i16, stamp, ..self.header? };
        Some(Batch::seal(header, Cow::Owned(codec.compress(self.records))))
    }
}
