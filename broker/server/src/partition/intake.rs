//! Checks a producer's batch, by Kafka's rules. Nothing reaches a plugin or a log without passing here.

use weirlog_cluster::coordination::Voucher;
use weirlog_cluster::settings::TopicConfig;
use weirlog_records::{Batch, BatchError, BatchHeader, Record, Records, Timestamp};

/// The most records in a batch for a topic with a pipeline, each of which costs memory to judge.
pub(super) const MAX_JUDGED_RECORDS: i32 = 100_000;
/// The most records of a batch that a refusal names.
const MAX_BAD_RECORDS: usize = 1000;

/// What comes with a producer's batch.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Whether it asked for `acks=all`.
    pub all_replicas: bool,
    /// What the first batch of a transaction needs.
    pub voucher: Option<Voucher>,
    /// Whether a coordinator wrote it on the producer's behalf, and so with no sequence.
    pub is_coordinators: bool,
    /// A limit beside the node's, for a caller that cannot take long.
    pub decompressed_max_bytes: usize,
}

impl Terms {
    /// Those of a producer with `acks=all`.
    pub const ALL_REPLICAS: Terms = Terms {
        all_replicas: true,
        voucher: None,
        is_coordinators: false,
        decompressed_max_bytes: usize::MAX,
    };
}

/// Why a batch can never be taken, or records never deleted.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("the batch has {bytes} bytes, and the topic's max.message.bytes is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error(
        "the batch has {0} records, and a topic with a pipeline takes at most {MAX_JUDGED_RECORDS}"
    )]
    TooManyRecords(i32),
    #[error("{0}")]
    Invalid(&'static str),
    /// Never empty.
    #[error("{}", .0[0])]
    Records(Vec<BadRecord>),
    #[error("only a broker may mark a batch with LogAppendTime")]
    LogAppendTime,
    #[error("the batch is not transactional, and its producer has a transaction open")]
    OutsideTransaction,
    #[error("the topic's cleanup.policy does not include delete")]
    Undeletable,
}

/// A record that breaks a rule of its topic.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("record {index} of the batch {flaw}")]
pub struct BadRecord {
    /// Its place in the batch.
    pub index: i32,
    /// What is wrong with it.
    pub flaw: Flaw,
}

/// A rule that a record breaks.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Flaw {
    #[error("has no key, and the topic is compacted")]
    MissingKey,
    #[error(
        "is dated {distance_ms} ms {side} the broker's time, and the topic's \
         message.timestamp.{side}.max.ms is {limit_ms}"
    )]
    Timestamp { side: &'static str, distance_ms: u64, limit_ms: i64 },
}

/// Checks all that can be checked without reading the records.
pub(super) fn check_batch<'a>(
    bytes: &'a [u8],
    terms: Terms,
    config: &TopicConfig,
) -> Result<Batch<'a>, Rejection> {
    if bytes.is_empty() {
        return Err(Rejection::Invalid("the request holds no batch for the partition"));
    }
    let size = BatchHeader::parse(bytes)?.size_bytes;
    if size > config.max_message_bytes && size <= bytes.len() {
        return Err(Rejection::TooLarge { bytes: size, limit: config.max_message_bytes });
    }
    let batch = Batch::parse(bytes)?;
    let header = batch.header();
    let rules = [
        (size == bytes.len(), "a request may hold only one batch for each partition"),
        (header.base_offset.0 == 0, "a producer's batch must have the base offset 0"),
        (header.record_count > 0, "the batch holds no record"),
        (
            header.record_count.wrapping_sub(1) == header.last_offset_delta,
            "the batch's offsets do not match its count",
        ),
        (!header.is_control(), "only a broker may write a control batch"),
        (
            header.producer().is_none_or(|stamp| stamp.is_numbered() || terms.is_coordinators),
            "the batch has a producer id and no sequence",
        ),
        (
            !header.is_transactional() || header.producer().is_some(),
            "the batch is transactional, and has no producer id",
        ),
    ];
    if let Some((_, broken)) = rules.into_iter().find(|(holds, _)| !holds) {
        return Err(Rejection::Invalid(broken));
    }
    if header.has_log_append_time() {
        return Err(Rejection::LogAppendTime);
    }
    Ok(batch)
}

/// Checks each record and hands it to `keep`. Gives the latest time among them.
pub(super) fn check_records<'a>(
    records: Records<'a>,
    config: &TopicConfig,
    now: Timestamp,
    mut keep: impl FnMut(Record<'a>),
) -> Result<Timestamp, Rejection> {
    let earliest = now.0.saturating_sub(config.timestamp_before_max_ms);
    let latest = now.0.saturating_add(config.timestamp_after_max_ms);
    let (mut max_timestamp, mut bad) = (Timestamp::NONE, Vec::new());
    for (index, record) in (0..).zip(records) {
        let record = record?;
        if record.offset_delta != index {
            return Err(Rejection::Invalid("the batch's records do not have consecutive offsets"));
        }
        let is_dated = !config.log_append_time && record.timestamp != Timestamp::NONE;
        if config.compacted && record.body.key.is_none() {
            bad.push(BadRecord { index, flaw: Flaw::MissingKey });
        } else if is_dated && !(earliest..=latest).contains(&record.timestamp.0) {
            let (side, limit_ms) = match record.timestamp > now {
                true => ("after", config.timestamp_after_max_ms),
                false => ("before", config.timestamp_before_max_ms),
            };
            let distance_ms = record.timestamp.0.abs_diff(now.0);
            bad.push(BadRecord { index, flaw: Flaw::Timestamp { side, distance_ms, limit_ms } });
        }
        if bad.len() == MAX_BAD_RECORDS {
            break;
        }
        max_timestamp = max_timestamp.max(record.timestamp);
        keep(record);
    }
    if bad.is_empty() { Ok(max_timestamp) } else { Err(Rejection::Records(bad)) }
}
