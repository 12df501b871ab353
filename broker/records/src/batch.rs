//! A v2 record batch: its fixed header, parsed, beside its payload, untouched.

use std::borrow::Cow;

// Its "iSCSI" is CRC-32C. On a batch it is several times as fast as the crc32c crate.
use crc_fast::{CrcAlgorithm, Digest};

use crate::{
    BatchBuilder, Codec, Incarnation, LeaderEpoch, Offset, ProducerEpoch, ProducerId, Record,
    Records, Sequence, Timestamp,
};

const MAGIC: u8 = 2;
const MAGIC_AT: usize = 16;
/// The length field counts the bytes after itself.
const LENGTH_END: usize = 12;
/// The CRC covers the bytes after itself, so a broker can set the offset and epoch for free.
const CRC_END: usize = 21;

const CODEC_BITS: i16 = 0x07;
const LOG_APPEND_TIME_BIT: i16 = 0x08;
const TRANSACTIONAL_BIT: i16 = 0x10;
const CONTROL_BIT: i16 = 0x20;

/// Why some bytes are not a usable batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum BatchError {
    #[error("the batch is cut short: it needs {needed} bytes and has {found}")]
    Truncated { needed: usize, found: usize },
    #[error("the batch states a length of {0} bytes, which is less than its own header")]
    Length(i32),
    #[error("the batch is in format {0}, and only format 2 (Kafka 0.11 and later) is supported")]
    Magic(u8),
    #[error("the batch states the CRC {stated:#010x}, but its bytes give {computed:#010x}")]
    Crc { stated: u32, computed: u32 },
    #[error("the batch uses the unknown compression codec {0}")]
    UnknownCodec(u8),
    #[error("the batch is not valid {codec}: {cause}")]
    Decompression { codec: Codec, cause: String },
    #[error(
        "the batch decompresses to more than the limit of {limit_bytes} bytes; send smaller batches"
    )]
    DecompressedTooLarge { limit_bytes: usize },
    #[error("record {index} of the batch is malformed")]
    MalformedRecord { index: i32 },
    #[error("the batch states {stated} records, but holds another number")]
    RecordCount { stated: i32 },
}

/// Who sent a batch, and its place among that producer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerStamp {
    /// The producer.
    pub id: ProducerId,
    /// Its incarnation.
    pub epoch: ProducerEpoch,
    /// The sequence of the batch's first record.
    pub sequence: Sequence,
}

impl ProducerStamp {
    /// What a producer that is not idempotent writes.
    pub const NONE: ProducerStamp =
        ProducerStamp { id: ProducerId(-1), epoch: ProducerEpoch(-1), sequence: Sequence(-1) };

    /// What a coordinator writes on a producer's behalf, which takes no place among its batches.
    pub fn unnumbered(Incarnation { id, epoch }: Incarnation) -> ProducerStamp {
        ProducerStamp { id, epoch, ..ProducerStamp::NONE }
    }

    /// Whether the batch has a place among its producer's.
    pub fn is_numbered(self) -> bool {
        self.sequence.0 >= 0
    }

    /// Who sent the batch.
    pub fn incarnation(self) -> Incarnation {
        Incarnation { id: self.id, epoch: self.epoch }
    }
}

/// The fields that precede a batch's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// The offset that record deltas count from.
    pub base_offset: Offset,
    /// The size of the whole batch, this header included.
    pub size_bytes: usize,
    /// The leadership under which it was appended.
    pub leader_epoch: LeaderEpoch,
    /// The CRC-32C of everything after it.
    pub crc: u32,
    /// The codec, and the flags.
    pub attributes: i16,
    /// The last record's distance from `base_offset`.
    pub last_offset_delta: i32,
    /// The time that record deltas count from.
    pub base_timestamp: Timestamp,
    /// The latest time of any record.
    pub max_timestamp: Timestamp,
    /// The producer's fields as they were written; see [`BatchHeader::producer`].
    pub stamp: ProducerStamp,
    /// How many records it holds.
    pub record_count: i32,
}

impl BatchHeader {
    /// The size of a header.
    pub const BYTES: usize = 61;

    /// Reads the header at the front of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<BatchHeader, BatchError> {
        fn field<const N: usize>(header: &[u8; BatchHeader::BYTES], at: usize) -> [u8; N] {
            std::array::from_fn(|index| header[at + index])
        }
        // The older formats keep their magic in the same place, and may be shorter than our header.
        if let Some(magic) = bytes.get(MAGIC_AT).filter(|magic| **magic != MAGIC) {
            return Err(BatchError::Magic(*magic));
        }
        let header = bytes
            .first_chunk()
            .ok_or(BatchError::Truncated { needed: Self::BYTES, found: bytes.len() })?;
        let length = i32::from_be_bytes(field(header, 8));
        if length < (Self::BYTES - LENGTH_END) as i32 {
            return Err(BatchError::Length(length));
        }
        Ok(BatchHeader {
            base_offset: Offset(i64::from_be_bytes(field(header, 0))),
            size_bytes: length as usize + LENGTH_END,
            leader_epoch: LeaderEpoch(i32::from_be_bytes(field(header, 12))),
            crc: u32::from_be_bytes(field(header, 17)),
            attributes: i16::from_be_bytes(field(header, 21)),
            last_offset_delta: i32::from_be_bytes(field(header, 23)),
            base_timestamp: Timestamp(i64::from_be_bytes(field(header, 27))),
            max_timestamp: Timestamp(i64::from_be_bytes(field(header, 35))),
            stamp: ProducerStamp {
                id: ProducerId(i64::from_be_bytes(field(header, 43))),
                epoch: ProducerEpoch(i16::from_be_bytes(field(header, 51))),
                sequence: Sequence(i32::from_be_bytes(field(header, 53))),
            },
            record_count: i32::from_be_bytes(field(header, 57)),
        })
    }

    /// The header as it is stored and sent.
    pub fn encode(&self) -> [u8; Self::BYTES] {
        let mut header = [0; Self::BYTES];
        let mut put = |at: usize, field: &[u8]| header[at..at + field.len()].copy_from_slice(field);
        put(0, &self.base_offset.0.to_be_bytes());
        put(8, &((self.size_bytes - LENGTH_END) as i32).to_be_bytes());
        put(12, &self.leader_epoch.0.to_be_bytes());
        put(MAGIC_AT, &[MAGIC]);
        put(17, &self.crc.to_be_bytes());
        put(21, &self.attributes.to_be_bytes());
        put(23, &self.last_offset_delta.to_be_bytes());
        put(27, &self.base_timestamp.0.to_be_bytes());
        put(35, &self.max_timestamp.0.to_be_bytes());
        put(43, &self.stamp.id.0.to_be_bytes());
        put(51, &self.stamp.epoch.0.to_be_bytes());
        put(53, &self.stamp.sequence.0.to_be_bytes());
        put(57, &self.record_count.to_be_bytes());
        header
    }

    /// The offset of the last record.
    pub fn last_offset(&self) -> Offset {
        // No CRC covers the base offset, so it may be anything.
        Offset(self.base_offset.0.saturating_add(self.last_offset_delta.into()))
    }

    /// The offset of one of its records.
    pub fn offset_of(&self, record: &Record<'_>) -> Offset {
        self.base_offset + record.offset_delta.into()
    }

    /// The producer's stamp, if it is idempotent.
    pub fn producer(&self) -> Option<ProducerStamp> {
        (self.stamp.id.0 >= 0).then_some(self.stamp)
    }

    /// How the records are compressed.
    pub fn codec(&self) -> Result<Codec, BatchError> {
        Codec::try_from((self.attributes & CODEC_BITS) as u8)
    }

    /// Whether the batch claims a broker's time for its records, in place of their own.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME_BIT != 0
    }

    /// Whether it belongs to a transaction.
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    /// Whether it holds a broker's marker and not records.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }
}

/// A batch whose CRC matches its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    header: BatchHeader,
    payload: Cow<'a, [u8]>,
}

impl<'a> Batch<'a> {
    /// Reads the batch at the front of `bytes` and checks its CRC.
    pub fn parse(bytes: &'a [u8]) -> Result<Batch<'a>, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        let needed = header.size_bytes;
        let whole =
            bytes.get(..needed).ok_or(BatchError::Truncated { needed, found: bytes.len() })?;
        let computed = crc_fast::crc32_iscsi(&whole[CRC_END..]);
        if computed != header.crc {
            return Err(BatchError::Crc { stated: header.crc, computed });
        }
        Ok(Batch { header, payload: Cow::Borrowed(&whole[BatchHeader::BYTES..]) })
    }

    /// Joins a header to a payload, and sets its size and CRC.
    pub(crate) fn seal(mut header: BatchHeader, payload: Cow<'a, [u8]>) -> Batch<'a> {
        header.size_bytes = BatchHeader::BYTES + payload.len();
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&header.encode()[CRC_END..]);
        digest.update(&payload);
        header.crc = digest.finalize() as u32;
        Batch { header, payload }
    }

    /// The header.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The records as they are stored, which may be compressed.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// A second handle on the same bytes.
    pub fn borrowed(&self) -> Batch<'_> {
        Batch { header: self.header, payload: Cow::Borrowed(&self.payload) }
    }

    /// Gives the batch its place in a log. The CRC does not cover these fields.
    pub fn placed(mut self, base_offset: Offset, leader_epoch: LeaderEpoch) -> Batch<'a> {
        self.header = BatchHeader { base_offset, leader_epoch, ..self.header };
        self
    }

    /// Corrects the latest time, which some clients leave out and the time index relies on.
    pub fn with_max_timestamp(self, max_timestamp: Timestamp) -> Batch<'a> {
        if max_timestamp == self.header.max_timestamp {
            return self;
        }
        Batch::seal(BatchHeader { max_timestamp, ..self.header }, self.payload)
    }

    /// Gives every record the broker's time in place of its own.
    pub fn with_log_append_time(self, max_timestamp: Timestamp) -> Batch<'a> {
        let attributes = self.header.attributes | LOG_APPEND_TIME_BIT;
        Batch::seal(BatchHeader { attributes, max_timestamp, ..self.header }, self.payload)
    }

    /// Makes the batch part of its producer's transaction.
    pub fn into_transactional(self) -> Batch<'a> {
        self.with_flags(TRANSACTIONAL_BIT)
    }

    pub(crate) fn into_control(self) -> Batch<'a> {
        self.with_flags(TRANSACTIONAL_BIT | CONTROL_BIT)
    }

    fn with_flags(self, flags: i16) -> Batch<'a> {
        let attributes = self.header.attributes | flags;
        Batch::seal(BatchHeader { attributes, ..self.header }, self.payload)
    }

    /// The batch with only the records that `keep` accepts, at their own offsets, if it accepts any.
    pub fn retain(
        &self,
        scratch: &mut Vec<u8>,
        mut keep: impl FnMut(Offset, &Record<'_>) -> bool,
    ) -> Result<Option<Batch<'_>>, BatchError> {
        let (old, mut kept) = (&self.header, Vec::new());
        // A stored batch was held to a limit when it was written.
        for record in self.records(scratch, usize::MAX)? {
            let record = record?;
            let offset = old.offset_of(&record);
            kept.extend(keep(offset, &record).then_some((offset, record)));
        }
        if kept.len() == old.record_count as usize {
            return Ok(Some(self.borrowed()));
        }
        let mut builder = BatchBuilder::default();
        for (offset, record) in &kept {
            builder.push(*offset, record.timestamp, record.body.encoded());
        }
        let skipped = kept.first().map_or(0, |(_, first)| first.offset_delta);
        let stamp = old.producer().map(|stamp| match stamp.is_numbered() {
            true => ProducerStamp { sequence: stamp.sequence.advanced(skipped), ..stamp },
            false => stamp,
        });
        Ok(builder.finish(old.codec()?, stamp).map(|new| {
            let (attributes, leader_epoch) = (old.attributes, old.leader_epoch);
            Batch::seal(BatchHeader { attributes, leader_epoch, ..new.header }, new.payload)
        }))
    }

    /// The records, decompressed into `scratch` if need be, but never past `limit_bytes`.
    pub fn records<'s>(
        &'s self,
        scratch: &'s mut Vec<u8>,
        limit_bytes: usize,
    ) -> Result<Records<'s>, BatchError> {
        let bytes = self.header.codec()?.decompress(&self.payload, scratch, limit_bytes)?;
        Ok(Records::new(bytes, &self.header))
    }

    /// The batch as it is stored and sent.
    pub fn to_vec(&self) -> Vec<u8> {
        [&self.header.encode(), self.payload()].concat()
    }
}
