//! What a partition reports of itself.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, Tally};

/// Some stored records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    /// How many.
    pub records: u64,
    /// Their size on disk, with each counted as an even share of its batch.
    pub bytes: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Amount) {
        self.records += more.records;
        self.bytes += more.bytes;
    }
}

/// What went wrong in the last pass of a retention or compaction stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    /// The stage.
    pub stage: String,
    /// Whether its plugin faulted.
    pub is_fault: bool,
    /// Whether the pass deleted nothing for that reason.
    pub stops_it: bool,
    /// What happened.
    pub text: String,
}

/// A leader's figures for one partition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionStatus {
    /// The first offset.
    pub start_offset: Offset,
    /// The offset after the last record that consumers can read.
    pub end_offset: Offset,
    /// The same for those that read only committed transactions.
    pub stable_offset: Offset,
    /// The offset that the next write reserves, committed or not.
    pub reserved_end: Offset,
    /// The size of its `.log` files.
    pub size_bytes: u64,
    /// How many parcels of moved records and dead letters it has yet to deliver.
    pub undelivered_parcels: usize,
    /// What became of its records, since it was created.
    pub tally: Tally,
    /// What went wrong in the last passes of its retention and compaction stages.
    pub troubles: Vec<Trouble>,
}
