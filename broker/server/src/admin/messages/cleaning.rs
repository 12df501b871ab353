//! The requests and answers that are about retention and compaction.

use serde::{Deserialize, Serialize};
use weirlog_pipeline::PipelineSpec;
use weirlog_records::{NodeId, Offset, PartitionIndex};

use super::{Amount, Trouble};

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
