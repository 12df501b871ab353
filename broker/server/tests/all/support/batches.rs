//! Writes batches as producers do, and reads them as consumers do.

use bytes::Bytes;
use weirlog_records::{
    Batch, BatchBuilder, BatchError, Codec, Marker, Offset, ProducerEpoch, ProducerId,
    ProducerStamp, Sequence, Timestamp, encode_body,
};

/// What stands for a marker among the values that are read.
pub const COMMIT: &str = "(commit)";
pub const ABORT: &str = "(abort)";

/// A batch whose records are a millisecond apart, from `first_ms`.
pub fn build(
    values: &[impl AsRef<str>],
    codec: Codec,
    stamp: Option<ProducerStamp>,
    first_ms: i64,
) -> Bytes {
    let mut builder = BatchBuilder::default();
    for (index, value) in (0..).zip(values) {
        let mut body = Vec::new();
        encode_body(&mut body, None, Some(value.as_ref().as_bytes()), std::iter::empty());
        builder.push(Offset(index), Timestamp(first_ms + index), &body);
    }
    builder.finish(codec, stamp).unwrap().to_vec().into()
}

pub fn batch(values: &[impl AsRef<str>]) -> Bytes {
    build(values, Codec::None, None, 1000)
}

/// A batch of the one idempotent producer.
pub fn stamped(epoch: i16, sequence: i32, values: &[impl AsRef<str>]) -> Bytes {
    let (epoch, sequence) = (ProducerEpoch(epoch), Sequence(sequence));
    build(values, Codec::None, Some(ProducerStamp { id: ProducerId(7), epoch, sequence }), 1000)
}

/// The offsets and values in a fetch's bytes, which may end in part of a batch.
pub fn records(mut bytes: &[u8]) -> Vec<(i64, String)> {
    let (mut found, mut scratch) = (Vec::new(), Vec::new());
    loop {
        let batch = match Batch::parse(bytes) {
            Err(BatchError::Truncated { .. }) => return found,
            batch => batch.unwrap(),
        };
        let header = batch.header();
        bytes = &bytes[header.size_bytes..];
        if let Some(marker) = Marker::of(&batch) {
            found.push((header.base_offset.0, if marker.commits { COMMIT } else { ABORT }.into()));
            continue;
        }
        for record in batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap) {
            let value = String::from_utf8(record.body.value.unwrap().to_vec()).unwrap();
            found.push((header.base_offset.0 + i64::from(record.offset_delta), value));
        }
        assert_eq!(found.last().unwrap().0, header.last_offset().0, "a batch ends on a record");
    }
}
