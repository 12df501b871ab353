//! The changes that can be asked of the metadata, and its answers. They are stored in the Raft log.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{ModuleHash, NodeId, PartitionId, PipelineVersion, Timestamp, TopicId};

use super::{Broker, Identity};
use crate::settings::{SettingError, Settings};

/// A change to the metadata. It carries every time and random value that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// A node has started. It leads its partitions under new epochs, since it may have lost writes.
    Register {
        /// The node.
        node: NodeId,
        /// Where clients reach it.
        broker: Broker,
        /// The cluster's identity, should it have none yet.
        identity: Identity,
    },
    /// A leader has had to recover one partition, and needs a new epoch for it.
    RenewLeadership {
        /// The partition.
        partition: PartitionId,
    },
    /// Take a block of producer ids that were never given out.
    ReserveProducerIds,
    /// Create a topic that does not exist.
    CreateTopic {
        /// Its name.
        name: String,
        /// Its partitions and replicas.
        layout: Layout,
        /// Its own settings.
        settings: Settings,
    },
    /// Delete a topic.
    DeleteTopic {
        /// The topic.
        id: TopicId,
    },
    /// Make these topics match their descriptions, and create the dead-letter topics that they lack.
    Apply {
        /// The descriptions.
        topics: Vec<TopicRequest>,
        /// The time, for new pipeline versions.
        at: Timestamp,
    },
}

/// Where a new topic's partitions go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    /// Spread evenly over the nodes.
    Spread {
        /// How many partitions.
        partitions: i32,
        /// How many nodes hold each: by default three, or as many as there are.
        replication_factor: Option<i16>,
    },
    /// The replicas of each partition.
    Manual(Vec<Vec<NodeId>>),
}

/// What one topic should be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicRequest {
    /// Its name.
    pub name: String,
    /// How many partitions. If absent, an existing topic keeps what it has.
    pub partitions: Option<i32>,
    /// How many nodes hold each. If absent, an existing topic keeps what it has.
    pub replication_factor: Option<i16>,
    /// All of its own settings.
    pub settings: Settings,
    /// Its pipeline, or none.
    pub pipeline: Option<PipelineRequest>,
}

/// What one topic's pipeline should be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineRequest {
    /// Its stages. Equal pipelines have equal definitions.
    pub definition: String,
    /// The modules that it runs.
    pub modules: Vec<ModuleHash>,
    /// The names of its dead-letter topics.
    pub dead_letter_topics: Vec<String>,
}

/// What a command did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It has nothing to report.
    Done,
    /// These producer ids are the caller's.
    ProducerIds(Range<i64>),
    /// The topic was created with this id.
    Created(TopicId),
    /// What became of each topic that was described or created.
    Applied(Vec<Change>),
}

/// What [`Command::Apply`] did to one topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// The topic.
    pub topic: String,
    /// Whether it is new.
    pub created: bool,
    /// How many partitions it gained: all of them, if it is new.
    pub partitions_added: u32,
    /// The settings that were added, changed or removed.
    pub settings_changed: Vec<String>,
    /// The new version, if its pipeline changed.
    pub pipeline_version: Option<PipelineVersion>,
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Refusal {
    #[error("{name:?} is not a valid topic name: {rule}")]
    InvalidName { name: String, rule: String },
    #[error(
        "topic {name:?} collides with topic {existing:?}: names may not differ only in '.' and '_'"
    )]
    NameCollision { name: String, existing: String },
    #[error("topic {name:?} already exists")]
    TopicExists { name: String },
    #[error("the topic does not exist")]
    UnknownTopic,
    #[error(
        "topic {topic:?} cannot have {asked} partitions: it takes 1 to {limit} (a cluster holds {cluster_limit})"
    )]
    InvalidPartitions { topic: String, asked: i64, limit: usize, cluster_limit: usize },
    #[error(
        "topic {topic:?} has {current} partitions and cannot shrink to {asked}: their records would be lost"
    )]
    FewerPartitions { topic: String, asked: i32, current: usize },
    #[error(
        "topic {topic:?} cannot have a replication factor of {asked}: it takes 1 to {nodes}, the number of nodes"
    )]
    InvalidReplicationFactor { topic: String, asked: i16, nodes: usize },
    #[error(
        "topic {topic:?} has a replication factor of {current}, which cannot be changed to {asked} in place"
    )]
    ReplicationFactorChanged { topic: String, asked: i16, current: usize },
    #[error(
        "topic {topic:?}: every partition needs the same number of replicas, each on another registered node"
    )]
    InvalidAssignment { topic: String },
    #[error("topic {topic:?}: {error}")]
    InvalidSetting { topic: String, error: SettingError },
    #[error("topic {topic:?} cannot be its own dead-letter topic")]
    OwnDeadLetterTopic { topic: String },
    #[error(
        "topic {topic:?} takes the dead letters of {of:?}: change that pipeline or delete that topic first"
    )]
    DeadLetterTopicInUse { topic: String, of: String },
}
