//! Turns messages into whole frames, each opening with the length of all that follows it.

use std::any::type_name;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchResponse, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use crate::frame::PREFIX_BYTES;
use crate::reason;

/// Why a message has no frame. Each is the caller's mistake, not the peer's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The version is unknown, or lacks a field that is set.
    #[error("cannot encode {message} at version {version}: {reason}")]
    Message {
        /// The message's type.
        message: &'static str,
        /// The version that was asked for.
        version: i16,
        /// What the encoder said.
        reason: String,
    },
    /// A frame's length cannot say so much.
    #[error("a frame of {0} bytes is over the protocol's limit of {limit} bytes", limit = i32::MAX)]
    TooLarge(usize),
    /// The lengths and the partitions do not pair up.
    #[error("a fetch response of {partitions} partitions was given {lens} record lengths")]
    RecordLens {
        /// How many partitions the response has.
        partitions: usize,
        /// How many lengths were given.
        lens: usize,
    },
}

/// The frame of a response.
///
/// A field that `version` lacks is left out if Kafka marks it as ignorable. Any other must have its
/// default value, or this fails.
pub fn encode_response<M: Encodable + HeaderVersion>(
    correlation_id: i32,
    version: i16,
    message: &M,
) -> Result<Bytes, EncodeError> {
    response_frame(correlation_id, version, message).map(Bytes::from)
}

/// The frame of a response to one of Weirlog's own requests.
///
/// # Panics
///
/// If the payload comes to 2 GiB, which no frame can hold.
pub fn encode_private_response(correlation_id: i32, payload: &[u8]) -> Bytes {
    let id = correlation_id.to_be_bytes();
    let prefix = prefix(id.len() + payload.len()).expect("a private response is under 2 GiB");
    [&prefix[..], &id, payload].concat().into()
}

/// The frame of a fetch response, cut open wherever records belong.
///
/// `record_lens` has an entry for each partition, in order, and the response's own `records` are
/// ignored. With k entries above zero there are k + 1 pieces, of which the last may be empty. The
/// caller sends that many bytes of records after each piece but the last.
pub fn encode_fetch_response(
    correlation_id: i32,
    version: i16,
    mut response: FetchResponse,
    record_lens: &[usize],
) -> Result<Vec<Bytes>, EncodeError> {
    let count = partitions(&mut response).count();
    if count != record_lens.len() {
        return Err(EncodeError::RecordLens { partitions: count, lens: record_lens.len() });
    }
    partitions(&mut response).for_each(|partition| partition.records = Some(Bytes::new()));
    let empty = response_frame(correlation_id, version, &response)?;
    if record_lens.iter().all(|&len| len == 0) {
        return Ok(vec![empty.into()]);
    }

    // Null and empty records take the same space, and differ in every byte of their length. So the
    // two encodings show where the lengths go, with no knowledge here of the fields around them.
    for (partition, &len) in partitions(&mut response).zip(record_lens) {
        partition.records = (len == 0).then(Bytes::new);
    }
    let null = response_frame(correlation_id, version, &response)?;
    let mut lens = record_lens.iter().copied().filter(|&len| len > 0);
    let flexible = FetchResponse::header_version(version) >= 1;

    let mut frame = Vec::with_capacity(empty.len() + size_of::<u32>() * count);
    let mut cuts = Vec::new();
    let mut at = 0;
    while let Some(same) = empty[at..].iter().zip(&null[at..]).position(|(a, b)| a != b)
        && let Some(len) = lens.next()
    {
        frame.extend_from_slice(&empty[at..at + same]);
        let len = prefix(len)?;
        if flexible {
            put_varint(&mut frame, u32::from_be_bytes(len) + 1);
            at += same + 1;
        } else {
            frame.extend_from_slice(&len);
            at += same + len.len();
        }
        cuts.push(frame.len());
    }
    frame.extend_from_slice(&empty[at..]);
    cuts.push(frame.len());
    seal(&mut frame, record_lens.iter().fold(0, |sum, &len| len.saturating_add(sum)))?;

    let frame = Bytes::from(frame);
    let starts = [0].into_iter().chain(cuts.iter().copied());
    Ok(starts.zip(&cuts).map(|(start, &end)| frame.slice(start..end)).collect())
}

fn partitions(response: &mut FetchResponse) -> impl Iterator<Item = &mut PartitionData> {
    response.responses.iter_mut().flat_map(|topic| &mut topic.partitions)
}

pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

fn response_frame<M: Encodable + HeaderVersion>(
    correlation_id: i32,
    version: i16,
    message: &M,
) -> Result<Vec<u8>, EncodeError> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    message_frame(&header, version, message)
}

/// The frame of a request or a response.
pub(crate) fn message_frame<M: Encodable + HeaderVersion>(
    header: &impl Encodable,
    version: i16,
    message: &M,
) -> Result<Vec<u8>, EncodeError> {
    let len = message.compute_size(version).map_err(refused::<M, _>(version))?;
    let mut frame = open_frame(header, M::header_version(version), len)?;
    message.encode(&mut frame, version).map_err(refused::<M, _>(version))?;
    seal(&mut frame, 0)?;
    Ok(frame)
}

/// The frame of one of Weirlog's own requests.
pub(crate) fn private_frame(
    header: &impl Encodable,
    payload: &[u8],
) -> Result<Vec<u8>, EncodeError> {
    let mut frame = open_frame(header, 1, payload.len())?;
    frame.extend_from_slice(payload);
    seal(&mut frame, 0)?;
    Ok(frame)
}

/// A frame up to the end of its header, with room for the body and its length still blank.
fn open_frame<H: Encodable>(
    header: &H,
    version: i16,
    body_bytes: usize,
) -> Result<Vec<u8>, EncodeError> {
    let header_bytes = header.compute_size(version).map_err(refused::<H, _>(version))?;
    let mut frame = Vec::with_capacity(PREFIX_BYTES + header_bytes + body_bytes);
    frame.put_bytes(0, PREFIX_BYTES);
    header.encode(&mut frame, version).map_err(refused::<H, _>(version))?;
    Ok(frame)
}

/// Fills in the length, counting the bytes that will be sent from elsewhere.
fn seal(frame: &mut [u8], outside_bytes: usize) -> Result<(), EncodeError> {
    let (blank, body) = frame.split_at_mut(PREFIX_BYTES);
    blank.copy_from_slice(&prefix(body.len().saturating_add(outside_bytes))?);
    Ok(())
}

fn prefix(len: usize) -> Result<[u8; PREFIX_BYTES], EncodeError> {
    i32::try_from(len).map(i32::to_be_bytes).map_err(|_| EncodeError::TooLarge(len))
}

fn refused<M, E: std::fmt::Display>(version: i16) -> impl Fn(E) -> EncodeError {
    move |error| {
        let message = type_name::<M>().rsplit(':').next().unwrap_or_default();
        EncodeError::Message { message, version, reason: reason(error) }
    }
}
