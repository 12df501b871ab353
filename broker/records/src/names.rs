//! The numbers that name things. Each is a type of its own, so that one cannot be passed for another.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A place in a partition. It holds one record or none.
    Offset(i64)
}
number! {
    /// Counts a partition's leaderships. A leader that restarts takes a new one.
    LeaderEpoch(i32)
}
number! {
    /// A node of the cluster.
    NodeId(i32)
}
number! {
    /// Counts the starts of a node.
    BrokerEpoch(u64)
}
number! {
    /// A partition's number within its topic.
    PartitionIndex(i32)
}
number! {
    /// An idempotent producer.
    ProducerId(i64)
}
number! {
    /// Counts a producer's incarnations. A later one fences the earlier.
    ProducerEpoch(i16)
}
number! {
    /// Counts the records that a producer sent to one partition. It wraps to zero after `i32::MAX`.
    Sequence(i32)
}
number! {
    /// Wall-clock time, in milliseconds since the Unix epoch. Kafka writes "none" as -1.
    Timestamp(i64)
}
number! {
    /// The age of a partition's id window, in milliseconds. It never decreases, and advances no
    /// faster than a leader's monotonic clock, so a jump of the wall clock expires nothing.
    WindowTime(u64)
}
number! {
    /// Counts the changes of a topic's pipeline, from 1. Zero means that it never had one.
    PipelineVersion(u32)
}

impl Add<i64> for Offset {
    type Output = Offset;

    fn add(self, count: i64) -> Offset {
        Offset(self.0 + count)
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Offset) -> i64 {
        self.0 - earlier.0
    }
}

impl Sequence {
    /// The sequence `count` records later.
    pub fn advanced(self, count: i32) -> Sequence {
        Sequence(self.0.wrapping_add(count) & i32::MAX)
    }

    /// Whether `other` comes after this one, going the shorter way round.
    pub fn precedes(self, other: Sequence) -> bool {
        (1..1 << 30).contains(&(other.0.wrapping_sub(self.0) & i32::MAX))
    }
}

impl Timestamp {
    /// Kafka's "no timestamp".
    pub const NONE: Timestamp = Timestamp(-1);
}

/// One incarnation of one producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incarnation {
    /// The producer.
    pub id: ProducerId,
    /// Which of its incarnations.
    pub epoch: ProducerEpoch,
}

/// A topic, for ever: one that is deleted and created again has another id.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TopicId(pub [u8; 16]);

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One partition of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    /// The topic.
    pub topic: TopicId,
    /// Which of its partitions.
    pub index: PartitionIndex,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// A place in a partition's history. Positions compare by epoch and then by offset, because a
/// later leader may use an offset again that an earlier one never committed.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position {
    /// The leadership under which the offset was written.
    pub epoch: LeaderEpoch,
    /// The offset.
    pub offset: Offset,
}

/// The keyed 128-bit hash of the id that a dedup plugin gave a record. Its bits are uniform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecordId(pub u128);

/// The SHA-256 of a plugin's module, under which the cluster stores it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ModuleHash(pub [u8; 32]);

impl fmt::Display for ModuleHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for ModuleHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
