//! One write to a partition, as the pipeline hands it to the log. It lands whole or not at all.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{Batch, Offset, PartitionId, RecordId};

/// What became of the records of one batch or delivery.
#[derive(Clone, Debug)]
pub struct Append<'a> {
    /// How many offsets it takes, which is at least one. Those without a record are holes.
    pub reserved: u32,
    /// The records that stay, at their final offsets.
    pub batch: Option<Batch<'a>>,
    /// The ids of the records that stay, by ascending offset.
    pub ids: Vec<(RecordId, Offset)>,
    /// The records that leave. Those for one destination are in order.
    pub parcels: Vec<Parcel>,
    /// Which earlier records outlive a pass of compaction, in a form that only the server reads.
    pub sieve: Vec<u8>,
    /// The counts.
    pub tally: Tally,
}

impl<'a> Append<'a> {
    /// A producer's batch in which every record stays.
    pub fn whole(batch: Batch<'a>) -> Append<'a> {
        let reserved = batch.header().record_count as u32;
        let tally =
            Tally { received: reserved.into(), stored: reserved.into(), ..Tally::default() };
        Append { reserved, batch: Some(batch), tally, ..Append::hole() }
    }

    /// A write with no records.
    pub fn hole() -> Append<'a> {
        Append {
            reserved: 1,
            batch: None,
            ids: Vec::new(),
            parcels: Vec::new(),
            sieve: Vec::new(),
            tally: Tally::default(),
        }
    }
}

/// Records on their way to one other partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parcel {
    /// Where they go.
    pub destination: PartitionId,
    /// The offset that the last of them reserved in the source.
    pub last_offset: Offset,
    /// Whether the producer's acknowledgement waits for them. It does not for dead letters.
    pub awaited: bool,
    /// The records, in a form that only the pipeline crate reads.
    pub payload: Vec<u8>,
}

/// Where a parcel's payload waits on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spooled {
    /// How many payload bytes this replica wrote before it.
    pub at: u64,
    /// Its size.
    pub len: u32,
    /// Its CRC-32C.
    pub crc: u32,
}

/// Counts the fates of records. Over a topic with an empty outbox, `received` is the sum of
/// `stored`, `duplicates`, `dead_lettered` and `dropped`, unless it takes another's dead letters or
/// has had a transaction aborted: a record counts by its verdict, even if it then never leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Sent by producers.
    pub received: u64,
    /// Stored here, whether sent or delivered.
    pub stored: u64,
    /// Passed on to another partition, which counts their fate.
    pub moved: u64,
    /// Caught by the id window.
    pub duplicates: u64,
    /// Passed on to a dead-letter topic.
    pub dead_lettered: u64,
    /// Dropped by a plugin's verdict.
    pub dropped: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Tally) {
        self.received += more.received;
        self.stored += more.stored;
        self.moved += more.moved;
        self.duplicates += more.duplicates;
        self.dead_lettered += more.dead_lettered;
        self.dropped += more.dropped;
    }
}
