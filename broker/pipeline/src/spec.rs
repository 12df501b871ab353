//! What a topic and its pipeline should be. A spec is complete: it names modules by hash, and refers
//! to no file, so that it means the same on every node and in every later release.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weirlog_abi::Kind;
use weirlog_records::ModuleHash;

/// One topic of a pipeline file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicSpec {
    /// Its name.
    pub name: String,
    /// How many partitions. If absent, an existing topic keeps what it has.
    pub partitions: Option<i32>,
    /// How many nodes hold each. If absent, an existing topic keeps what it has.
    pub replication_factor: Option<i16>,
    /// Its settings as Kafka would write them, with no units. `fsync` is here as `weirlog.fsync`.
    pub settings: BTreeMap<String, String>,
    /// Its pipeline, if it has any stage.
    pub pipeline: Option<PipelineSpec>,
}

/// The stages that a topic's records pass through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PipelineSpec {
    /// Accepts, drops or rejects each record, and picks a topic for each dead letter.
    pub dead_letter: Option<StageSpec>,
    /// Gives each record an id.
    pub dedup: Option<DedupSpec>,
    /// Gives each record a partition.
    pub partitioner: Option<StageSpec>,
    /// Where dead letters go. There is at least one, since any stage may make them.
    pub dead_letter_topics: Vec<String>,
}

impl PipelineSpec {
    /// The stages that are present, in the order in which they run.
    pub fn stages(&self) -> impl Iterator<Item = (Kind, &StageSpec)> {
        let dedup = self.dedup.as_ref().map(|dedup| &dedup.stage);
        [
            (Kind::DeadLetter, self.dead_letter.as_ref()),
            (Kind::Dedup, dedup),
            (Kind::Partitioner, self.partitioner.as_ref()),
        ]
        .into_iter()
        .filter_map(|(kind, stage)| Some((kind, stage?)))
    }
}

/// One plugin, set up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageSpec {
    /// The plugin as the file named it, for people to read.
    pub plugin: String,
    /// Its module.
    pub module: ModuleHash,
    /// Its config: a JSON object, with sorted keys.
    pub config: String,
    /// What happens to a record on which it faults.
    pub on_error: OnError,
    /// What it may use.
    pub limits: LimitsSpec,
}

/// The dedup stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DedupSpec {
    /// The plugin that gives the ids.
    pub stage: StageSpec,
    /// How long an id is remembered.
    pub window_ms: u64,
    /// Where copies of a record are made to meet.
    pub scope: Scope,
}

/// What happens to a record on which a plugin faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    /// It is dead-lettered, with the fault as its reason.
    #[default]
    DeadLetter,
    /// It goes on as if the stage were not there.
    Pass,
    /// Its whole batch is refused, with an error that makes the producer try again.
    Retry,
}

/// Where copies of a record are made to meet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// The broker places every record: by the partitioner, else by its key, else by its id.
    #[default]
    Topic,
    /// Without a partitioner, records stay where the client put them.
    Partition,
}

/// A plugin's limits. One that is absent has the runtime's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitsSpec {
    /// The most memory that an instance may have.
    pub memory_bytes: Option<u64>,
    /// The fuel that every call gets.
    pub fuel_per_call: Option<u64>,
    /// The fuel that each record adds.
    pub fuel_per_record: Option<u64>,
    /// The fuel that each byte of input adds.
    pub fuel_per_byte: Option<u64>,
}
