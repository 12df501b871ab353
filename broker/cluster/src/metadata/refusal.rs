//! Why the metadata refuses a command.

use crate::access::AccessError;
use crate::settings::SettingError;
use serde::{Deserialize, Serialize};
use weirlog_records::{ModuleHash, NodeId};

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
    #[error(
        "node {node} is running with another data folder; stop it, or choose another --node-id"
    )]
    NodeIdInUse { node: NodeId },
    #[error("node {node} is not registered")]
    UnknownNode { node: NodeId },
    #[error("node {node} has stopped or started again since")]
    StaleNode { node: NodeId },
    #[error("node {node} still holds {replicas} replicas")]
    NodeHoldsReplicas { node: NodeId, replicas: usize },
    #[error("node {node} is the only one left")]
    LastNode { node: NodeId },
    #[error(
        "topic {topic:?} has {replicas} replicas, and {nodes} nodes would be left; add a node first"
    )]
    TooFewNodesLeft { topic: String, replicas: usize, nodes: usize },
    #[error("the partition already has that leader")]
    ElectionNotNeeded,
    #[error("the preferred leader is not in sync")]
    PreferredLeaderNotInSync,
    #[error("none of the partition's replicas is active")]
    NoReplicaActive,
    #[error("the partition is not being moved")]
    NoReassignment,
    #[error("the partition has had another election since")]
    LeadershipOver,
    #[error("the topic has had another version of its pipeline since")]
    PipelineReplaced,
    #[error("topic {topic:?} must state {setting} for as long as it has a {stage} stage")]
    UnstatedSetting { topic: String, setting: String, stage: String },
    #[error("topic {topic:?} has {current} partitions, so {asked} would not be an increase")]
    NoMorePartitions { topic: String, asked: i32, current: usize },
    #[error(
        "topic {topic:?} gains {added} partitions, and needs for each a list of {replicas} distinct registered nodes, one of them active"
    )]
    InvalidNewReplicas { topic: String, added: usize, replicas: usize },
    #[error(transparent)]
    InvalidNodeSetting(SettingError),
    #[error("topic {topic:?} holds the cluster's own state, and {rule}")]
    Internal { topic: String, rule: String },
    #[error("someone else changed topic {topic:?} meanwhile; look at it, and try again")]
    TopicChanged { topic: String },
    #[error("the cluster no longer holds module {module}; try again, which uploads it")]
    MissingModule { module: ModuleHash },
    #[error(transparent)]
    Access(#[from] AccessError),
}
