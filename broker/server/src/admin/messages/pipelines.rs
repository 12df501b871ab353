//! The requests and answers that are about pipelines and their plugins.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::{Authorship, Change};
use weirlog_pipeline::{PipelineSpec, Prospect, TopicSpec};
use weirlog_records::{ModuleHash, NodeId, Offset, PartitionIndex, PipelineVersion, Timestamp};

/// Makes topics match their specs, all or none, and returns when every partition has switched.
/// Their modules must have been uploaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Apply {
    /// The topics.
    pub topics: Vec<TopicSpec>,
    /// How to go about it.
    pub manner: Manner,
}

/// How a change is made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manner {
    /// Check everything and report what would change, dangers included, but change nothing.
    pub dry_run: bool,
    /// Make it even if it endangers data or order.
    pub force: bool,
    /// Keep no id that an earlier version derived, and fill the windows anew.
    pub fresh_ids: bool,
    /// Who asks for it, in their own words.
    pub by: String,
}

/// Makes a new version of a topic's pipeline that is like an earlier one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollback {
    /// The topic.
    pub topic: String,
    /// The earlier version: by default, the one before the active one.
    pub to: Option<PipelineVersion>,
    /// How to go about it.
    pub manner: Manner,
}

/// What a change did, or would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Applied {
    /// What became of each topic that was described or created.
    pub topics: Vec<Effect>,
    /// The nodes that took no part. Each loads the change when it is back, and before it takes a record.
    pub absent: Vec<NodeId>,
}

/// What a change did to one topic, or would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effect {
    /// In brief.
    pub change: Change,
    /// The topic before, unless it is new.
    pub before: Option<TopicSpec>,
    /// The topic after.
    pub after: TopicSpec,
    /// How it endangers data or order.
    pub dangers: Vec<String>,
    /// The version whose ids its dedup stage goes on with, which may be the new one.
    pub id_space: PipelineVersion,
    /// Whether the id windows have yet to learn the ids of the stored records.
    pub fills: bool,
    /// Whether it keeps another dedup plugin's ids, though no stored record could show that they agree.
    pub keeps_ids_blindly: bool,
}

/// Asks for the versions of a topic's pipeline that are kept, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    /// The topic.
    pub topic: String,
}

/// One version of a pipeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionReport {
    /// Its number.
    pub number: PipelineVersion,
    /// Who made it, when and why.
    pub authorship: Authorship,
    /// The pipeline, unless this version removed it.
    pub pipeline: Option<PipelineSpec>,
}

/// Waits a moment for a topic's id windows to be filled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FillStatus {
    /// The topic.
    pub topic: String,
}

/// Where a topic's fill stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FillState {
    /// It is under way.
    Running(FillProgress),
    /// It is over, or there was none.
    Over {
        /// How often a plugin faulted on a stored record, whose id may then be missing.
        faults: u64,
    },
}

/// How far a fill is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FillProgress {
    /// The offsets that have been read.
    pub done_offsets: u64,
    /// The offsets to read in all.
    pub total_offsets: u64,
    /// What holds it up, if anything has for a while.
    pub trouble: Option<String>,
}

/// Runs records through a topic's pipeline and through a proposed one, and stores nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// The topic as it is proposed, with its partition count. It need not exist.
    pub proposed: TopicSpec,
    /// As a dry run gave it.
    pub id_space: PipelineVersion,
    /// The records.
    pub records: Vec<TrialRecord>,
    /// How many came before them, so that no two get the same seed.
    pub serial: u64,
}

/// A record to try.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialRecord {
    /// The partition that a producer would choose for it now, and under the proposal.
    pub chosen: [PartitionIndex; 2],
    /// Its time.
    pub timestamp: Timestamp,
    /// Its key, value and headers, as a batch holds them.
    pub body: Bytes,
    /// Whether it comes from the topic itself, so that its id in the window is its own.
    pub is_stored: bool,
}

/// What the active pipeline and the proposed one made of the records.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's sentence names both")]
pub struct TrialReport {
    pub active: Verdicts,
    pub proposed: Verdicts,
}

/// What one pipeline made of the records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// Each one's prospect, and whether the topic's window has its id. Ids compare across pipelines.
    pub records: Vec<(Prospect, bool)>,
    /// The CPU time that it took.
    pub cpu_ns: u64,
}

/// Asks which modules the cluster holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListModules {}

/// A module that the cluster holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModuleReport {
    /// Its hash.
    pub hash: ModuleHash,
    /// Its size.
    pub size_bytes: u64,
    /// The kept versions that use it, by topic and then newest first.
    pub uses: Vec<ModuleUse>,
}

/// A stage of a kept version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModuleUse {
    /// Its topic.
    pub topic: String,
    /// The version.
    pub version: PipelineVersion,
    /// Whether that is the active one.
    pub is_active: bool,
    /// The stage.
    pub stage: String,
    /// What the file called the module.
    pub plugin: String,
}

/// Asks for a module's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Download {
    /// Its hash.
    pub module: ModuleHash,
}

/// Asks every node what a topic's plugins have lately logged. The lines come oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginLog {
    /// The topic.
    pub topic: String,
}

/// A line that a plugin logged, or a fault of its.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginLine {
    /// The plugin's topic.
    pub topic: String,
    /// The node that ran it.
    pub node: NodeId,
    /// When.
    pub at: Timestamp,
    /// Orders the lines of one node, topic and millisecond.
    pub serial: u64,
    /// Its stage.
    pub stage: String,
    /// What the file called it.
    pub plugin: String,
    /// Its module.
    pub module: ModuleHash,
    /// Whether the line tells of a fault.
    pub is_fault: bool,
    /// The line, with control characters spelt out.
    pub text: String,
    /// Where a fault happened, innermost first.
    pub backtrace: Vec<String>,
}

/// Asks each of a topic's id windows for an id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LookUp {
    /// The topic.
    pub topic: String,
    /// What to look for.
    pub wanted: Wanted,
}

/// An id, or what has one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wanted {
    /// Any of these spellings of an id, as the dedup plugin would give it.
    Id(Vec<Bytes>),
    /// Whatever id the plugin gives to the record with this body.
    Record(Bytes),
}

/// Where and when an id was stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting {
    /// The partition of its record.
    pub partition: PartitionIndex,
    /// The record's offset. It is unknown if the id was filled in, and the record has gone since.
    pub offset: Option<Offset>,
    /// The record's own time, unless it has been deleted.
    pub record_timestamp: Option<Timestamp>,
    /// When the id entered the window.
    pub admitted_at: Timestamp,
    /// Whether it entered by a fill, later than its record was stored.
    pub was_filled: bool,
}
