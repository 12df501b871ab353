//! What a topic and its pipeline should be. A spec is complete: it names modules by hash, and refers
//! to no file, so that it means the same on every node and in every later release.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use weirlog_abi::Kind;
use weirlog_records::ModuleHash;

use crate::Health;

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
    /// Moves the start of each partition's log.
    pub retention: Option<CleanerSpec>,
    /// Takes the place of compaction by key.
    pub compaction: Option<CleanerSpec>,
    /// Where dead letters go. There is at least one if it [judges](PipelineSpec::judges), and else none.
    pub dead_letter_topics: Vec<String>,
    /// When the cluster goes back to the version before, if it ever does.
    pub rollback: Option<RollbackSpec>,
}

/// The trial that a new version has to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RollbackSpec {
    /// On how many records in a million its plugins may fault.
    pub faults_per_million: u32,
    /// How long the trial lasts.
    pub within_ms: u64,
    /// How many records it takes for the rate to count.
    pub min_records: u64,
}

impl RollbackSpec {
    /// Whether a version that has fared like this has failed.
    pub fn condemns(&self, Health { records, faults }: Health) -> bool {
        records >= self.min_records
            && u128::from(faults) * 1_000_000
                > u128::from(records) * u128::from(self.faults_per_million)
    }
}

impl PipelineSpec {
    /// The spec as the metadata holds it. Equal specs have equal definitions.
    pub fn definition(&self) -> String {
        serde_json::to_string(self).expect("a spec is plain data")
    }

    /// The spec that has this definition.
    pub fn from_definition(definition: &str) -> Result<PipelineSpec, String> {
        serde_json::from_str(definition)
            .map_err(|error| format!("its definition is unreadable: {error}"))
    }

    /// The stages that are present, to be changed.
    pub fn stages_mut(&mut self) -> impl Iterator<Item = &mut StageSpec> {
        let dedup = self.dedup.as_mut().map(|dedup| &mut dedup.stage);
        let cleaners = self.retention.iter_mut().chain(&mut self.compaction);
        let judges = [self.dead_letter.as_mut(), dedup, self.partitioner.as_mut()];
        judges.into_iter().flatten().chain(cleaners.map(|cleaner| &mut cleaner.stage))
    }

    /// Whether it has a stage that records pass on their way in.
    pub fn judges(&self) -> bool {
        self.dead_letter.is_some() || self.dedup.is_some() || self.partitioner.is_some()
    }

    /// Its retention or its compaction stage.
    pub fn cleaner(&self, kind: Kind) -> Option<&CleanerSpec> {
        match kind {
            Kind::Retention => self.retention.as_ref(),
            Kind::Compaction => self.compaction.as_ref(),
            _ => None,
        }
    }

    /// Whether the broker chooses records' partitions, and not their producers.
    pub fn places_records(&self) -> bool {
        self.partitioner.is_some() || self.dedup.as_ref().is_some_and(|d| d.scope == Scope::Topic)
    }

    /// Whether a record with a key lands on the same partition under both.
    pub fn places_like(&self, other: &PipelineSpec) -> bool {
        match (&self.partitioner, &other.partitioner) {
            (Some(one), Some(other)) => one.decides_like(other),
            // Not every client hashes keys as the broker does.
            (None, None) => self.places_records() == other.places_records(),
            _ => false,
        }
    }

    /// The stages that are present, in the order in which they run.
    pub fn stages(&self) -> impl Iterator<Item = (Kind, &StageSpec)> {
        let dedup = self.dedup.as_ref().map(|dedup| &dedup.stage);
        [
            (Kind::DeadLetter, self.dead_letter.as_ref()),
            (Kind::Dedup, dedup),
            (Kind::Partitioner, self.partitioner.as_ref()),
            (Kind::Retention, self.retention.as_ref().map(|cleaner| &cleaner.stage)),
            (Kind::Compaction, self.compaction.as_ref().map(|cleaner| &cleaner.stage)),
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

impl StageSpec {
    /// Whether both are the same function of a record, whatever they are called.
    pub fn decides_like(&self, other: &StageSpec) -> bool {
        (self.module, &self.config) == (other.module, &other.config)
    }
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

/// A stage that removes stored records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CleanerSpec {
    /// The plugin that decides. A fault always keeps the data, so its `on_error` means nothing.
    pub stage: StageSpec,
    /// A pass that would delete more than this deletes nothing.
    pub max_delete: Option<Cap>,
}

impl CleanerSpec {
    /// A number that differs between two that may remove different records.
    pub fn digest(&self) -> u64 {
        let essence = (self.stage.module, &self.stage.config, self.max_delete);
        SipHasher13::new().hash(&serde_json::to_vec(&essence).expect("a spec is plain data"))
    }
}

/// How much of a partition one pass may delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    /// So many records.
    Records(u64),
    /// So many of its records in a million.
    PerMillion(u32),
}

impl Cap {
    /// Whether it lets so many records go, of so many.
    pub fn allows(self, going: u64, held: u64) -> bool {
        match self {
            Cap::Records(most) => going <= most,
            Cap::PerMillion(most) => {
                u128::from(going) * 1_000_000 <= u128::from(held) * u128::from(most)
            }
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Cap::Records(most) => write!(f, "{most}"),
            Cap::PerMillion(most) => write!(f, "{}%", f64::from(most) / 10_000.0),
        }
    }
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
