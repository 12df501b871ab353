//! What the broker asks a plugin and what it hears back, independent of how the plugin runs.

use alloc::string::String;

use crate::Kind;
pub use crate::verdicts::Verdicts;

/// A record's header. Keys may repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header<'a> {
    /// The header's name.
    pub key: &'a [u8],
    /// Its value. Null differs from empty.
    pub value: Option<&'a [u8]>,
}

/// A record as a plugin sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    /// The key. Null differs from empty.
    pub key: Option<&'a [u8]>,
    /// The value, null in a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order.
    pub headers: &'a [Header<'a>],
    /// Milliseconds since the Unix epoch.
    pub timestamp_ms: i64,
    /// The offset in the log, or -1 on the produce path.
    pub offset: i64,
    /// Well-mixed bits that stand in for randomness.
    pub seed: u64,
}

/// Why a record became a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejection<'a> {
    /// The stage that rejected it.
    pub stage: Kind,
    /// That stage's reason.
    pub reason: &'a str,
}

/// The question asked about each record of a batch. Any may be answered with [`Verdict::Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call<'a> {
    /// Is it valid? `Pass`, `Drop` or `Reject`.
    Validate,
    /// What is its id? `Pass`, `Id` or `Reject`.
    Identify,
    /// Where does it go? `Pass`, `Partition` or `Reject`.
    Place {
        /// The topic's partition count.
        partitions: u32,
        /// The partition that the client sent the batch to.
        chosen: u32,
    },
    /// Which topic gets this dead letter? `Pass` or `Topic`.
    Route {
        /// The dead-letter topics.
        topics: &'a [&'a str],
        /// One for each record.
        rejections: &'a [Rejection<'a>],
    },
    /// Does it survive compaction? `Pass`, `Rank`, `Keep`, `Drop` or `Reject`.
    Compact,
}

impl Call<'_> {
    /// The kind of plugin that answers this call.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Validate | Self::Route { .. } => Kind::DeadLetter,
            Self::Identify => Kind::Dedup,
            Self::Place { .. } => Kind::Partitioner,
            Self::Compact => Kind::Compaction,
        }
    }
}

/// A plugin's answer about one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    /// The default: accept, no id, stay, the first dead-letter topic, or compact by key.
    Pass,
    /// Discard the record.
    Drop,
    /// Dead-letter the record for this reason. In compaction: it is unreadable, so keep it.
    Reject(&'a str),
    /// The record's id.
    Id(&'a [u8]),
    /// The record's partition.
    Partition(u32),
    /// An index into the dead-letter topics.
    Topic(u32),
    /// Exempt the record from compaction.
    Keep,
    /// Let the record compete with the others of its group.
    Rank {
        /// The group, or `None` for the record's key.
        group: Option<&'a [u8]>,
        /// The highest ranks survive, and the later offset wins a tie.
        rank: i64,
        /// How many of the group survive: at least one.
        keep: u32,
    },
    /// The plugin failed on this record. Made by the host, never by a guest.
    Fault(&'a str),
}

/// A segment of a log, as a retention plugin sees it. Times are since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    /// The offset at which it begins.
    pub first_offset: i64,
    /// The offset of its last record.
    pub last_offset: i64,
    /// Its size on disk.
    pub size_bytes: u64,
    /// The least timestamp among the first records of its batches.
    pub min_event_ms: i64,
    /// The greatest timestamp among its records, or -1 if none has one.
    pub max_event_ms: i64,
    /// When the broker first appended to it.
    pub first_append_ms: i64,
    /// When the broker last appended to it.
    pub last_append_ms: i64,
}

/// A consumer group's position in a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Group<'a> {
    /// The group's id.
    pub name: &'a str,
    /// The next offset that it will read.
    pub committed_offset: i64,
}

/// A partition, as a retention plugin sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Log<'a> {
    /// Milliseconds since the Unix epoch.
    pub now_ms: i64,
    /// The present log start.
    pub start_offset: i64,
    /// The highest offset that the log start may move to.
    pub end_offset: i64,
    /// The segments that hold a record from the log start on, oldest first.
    pub segments: &'a [Segment],
    /// The groups that have committed an offset here.
    pub groups: &'a [Group<'a>],
}

/// A retention plugin's answer. Only `Start` may delete anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Retention {
    /// The new log start, from [`Log::start_offset`] to [`Log::end_offset`] inclusive.
    Start(i64),
    /// The plugin could not decide, for this reason.
    Reject(String),
    /// The plugin failed.
    Fault(String),
}
