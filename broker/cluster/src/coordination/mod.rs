//! What the coordinators of groups and of transactions have in common. Each keeps its state in a
//! compacted topic, and has one machine for each partition of it that a node leads.

pub(crate) mod fields;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{Body, LeaderEpoch, Marker, PartitionIndex, Position, ProducerId, Timestamp};

/// Which of a coordinator's `partitions` holds a group or a transactional id: the one that Kafka would choose.
pub fn partition_of(name: &str, partitions: usize) -> PartitionIndex {
    let hash = name
        .encode_utf16()
        .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    PartitionIndex((hash.checked_abs().unwrap_or(0) as usize % partitions.max(1)) as i32)
}

/// The time, on both of a node's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// What must outlast a coordinator goes by this one.
    pub wall: Timestamp,
    /// Alarms run on this one.
    pub monotonic_ms: u64,
}

/// Stands for a request that waits. It gets exactly one answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// A partition, as clients name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition.
    pub index: PartitionIndex,
}

/// Says that a partition is part of a producer's transaction. It holds for as long as no marker of that
/// producer reaches the partition, so a late write can never begin a transaction that nobody will end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Voucher {
    /// The partition's leadership and its end, before the coordinator was asked.
    pub asked_at: Position,
    /// The leadership of the coordinator that answered.
    pub coordinator_epoch: LeaderEpoch,
    /// Whether each of the producer's transactions has an epoch of its own, and so starts at sequence 0.
    pub has_own_epoch: bool,
}

/// A coordinator's order to end a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// What to write.
    pub marker: Marker,
    /// Ascends with that coordinator's decisions, so that a late copy of one never ends the next
    /// transaction. An operator's has none.
    pub serial: Option<u64>,
}

/// What a machine wants appended to its partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outgoing {
    /// A batch, with a voucher if it belongs to a transaction.
    Batch(Vec<u8>, Option<Voucher>),
    /// A transaction's marker.
    Marker(Decision),
}

/// Why a machine cannot be reached, or its write is not in the log and never will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// Another node leads the partition.
    NotCoordinator,
    /// The partition is being read.
    Loading,
    /// The partition takes no write now.
    Unavailable,
    /// The batch is over the topic's `max.message.bytes`.
    TooLarge,
    /// A later epoch of the batch's producer has written.
    Fenced,
    /// A marker has come since the voucher was given, or this marker has come before.
    Overtaken,
}

/// A record of a coordinator's topic that is cut short, malformed, or of a later version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record is not in a format of its topic")]
pub struct Unreadable;

/// How a coordinator's machine is kept in step with its log. A change counts only once its record is
/// committed, so a write that fails leaves nothing to undo.
pub trait Machine {
    /// Takes in one record of the log that is not aborted, with its producer if that one's transaction is open.
    fn replay(&mut self, body: &Body<'_>, open: Option<ProducerId>) -> Result<(), Unreadable>;

    /// Ends the replay.
    fn resume(&mut self, now: Time);

    /// Follows the topic's `max.message.bytes`.
    fn set_max_batch_bytes(&mut self, bytes: usize);

    /// Says by how much the next request may add to [`Machine::weight_bytes`].
    fn set_room_bytes(&mut self, bytes: usize);

    /// About how much memory it takes.
    fn weight_bytes(&self) -> usize;

    /// When it next has something to do, on the monotonic clock.
    fn next_tick_ms(&self) -> Option<u64>;

    /// Whether [`Machine::next_write`] has anything to give.
    fn has_write(&self) -> bool;

    /// What to append next. There is nothing more until this has been [`Machine::written`].
    fn next_write(&mut self, now: Timestamp) -> Option<Outgoing>;

    /// Takes the news that the write is committed, or that it is not in the log and never will be. If
    /// neither is known, the machine must be dropped and the log replayed.
    fn written(&mut self, outcome: Result<(), Setback>, now: Time);
}
