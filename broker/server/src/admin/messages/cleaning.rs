//! The requests and answers that are about retention and compaction.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use weirlog_pipeline::PipelineSpec;
use weirlog_records::{NodeId, Offset, PartitionIndex};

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

/// Seals a topic's active segments, runs retention and compaction, and waits for every live replica.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clean {
    /// The topic.
    pub topic: String,
    /// Whether a stage may delete more than its `max_delete`.
    pub force: bool,
}

/// What became of one partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cleaned {
    /// Its index.
    pub index: PartitionIndex,
    /// What went wrong in its stages, or why its leader did not clean it.
    pub troubles: Result<Vec<Trouble>, String>,
    /// What went from each replica, or why that is unknown.
    pub replicas: Vec<(NodeId, Result<Removal, String>)>,
}

/// What went from one replica, of the records that it held when the cleaning began.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Removal {
    /// What went.
    pub removed: Amount,
    /// What is left.
    pub kept: Amount,
    /// Where its log now starts.
    pub start_offset: Offset,
}

/// Runs a pipeline's retention and compaction stages over a topic's records, and removes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    /// The topic.
    pub topic: String,
    /// The pipeline. Its modules must have been uploaded.
    pub pipeline: PipelineSpec,
}

/// What would go from one partition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forecast {
    /// What it holds.
    pub held: Amount,
    /// What the retention stage would do.
    pub retention: Option<Outlook>,
    /// What the compaction stage would do with the rest.
    pub compaction: Option<Outlook>,
}

/// What one stage would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outlook {
    /// What would go.
    pub going: Amount,
    /// A few of those records.
    pub samples: Vec<Sample>,
    /// What would go wrong.
    pub remark: Option<String>,
}

/// The start of a record, as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field is that part of the record")]
pub struct Sample {
    pub offset: Offset,
    pub key: Option<String>,
    pub value: Option<String>,
}
