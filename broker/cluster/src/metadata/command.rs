//! The changes that can be asked of the metadata, and its answers. They are stored in the Raft log.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{
    BrokerEpoch, LeaderEpoch, NodeId, PartitionId, PipelineVersion, Position, TopicId,
};

use super::{
    Authorship, Basis, Cleaning, Damage, Endpoint, Identity, Move, PipelineRequest, Refusal, Status,
};
use crate::access::{AccessChange, Acl};
use crate::settings::{Edit, Settings};

/// A change to the metadata. It carries every time and random value that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// A node has started. It is fenced until the controller hears that it is ready.
    Register(Registration),
    /// The controller fences a node or lets it back in, or a node says that it is stopping.
    SetStatus {
        /// The node.
        node: NodeId,
        /// The registration that this is about.
        epoch: BrokerEpoch,
        /// What it is to be.
        status: Status,
    },
    /// Forget a node that holds nothing.
    Unregister {
        /// The node.
        node: NodeId,
    },
    /// Leaders ask for other ISRs.
    ChangeIsr(Vec<IsrChange>),
    /// One replica has failed, and may have lost writes.
    ReplicaFailed {
        /// Its node.
        node: NodeId,
        /// Its partition.
        partition: PartitionId,
    },
    /// One replica's files are damaged. It takes no part until it is mended.
    ReplicaDamaged {
        /// Its node.
        node: NodeId,
        /// Its partition.
        partition: PartitionId,
        /// What is known of it.
        damage: Damage,
    },
    /// A damaged replica has had its files put back, or has given them up.
    ReplicaMended {
        /// Its node.
        node: NodeId,
        /// Its partition.
        partition: PartitionId,
        /// Whether it starts again from nothing.
        is_empty: bool,
    },
    /// A node that can take no write leaves the ISRs that stay at their minimum without it.
    StepAside {
        /// The node.
        node: NodeId,
        /// The partitions.
        partitions: Vec<PartitionId>,
    },
    /// A node says where its logs end, for partitions that have no trusted replica.
    ReportLogs {
        /// The node.
        node: NodeId,
        /// Its registration.
        epoch: BrokerEpoch,
        /// The logs.
        logs: Vec<LogReport>,
    },
    /// Elect leaders. Each partition succeeds or fails by itself.
    Elect {
        /// By which rule.
        election: Election,
        /// For which partitions.
        partitions: Vec<PartitionId>,
    },
    /// Move partitions to these replicas, or with none call their moves off. Each succeeds or fails by itself.
    Reassign(Vec<(PartitionId, Option<Vec<NodeId>>)>),
    /// Leaders say what their partitions are to remove. Each succeeds or fails by itself.
    Clean(Vec<(PartitionId, Cleaning)>),
    /// Start the moves that even out the nodes' load.
    Rebalance,
    /// Start moving everything off a node, and give it nothing new.
    Decommission {
        /// The node.
        node: NodeId,
    },
    /// Limit how fast each node sends partitions that are being moved.
    ThrottleMoves {
        /// The limit, or none.
        bytes_per_second: Option<u64>,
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
        /// What new pipeline versions say of themselves.
        authorship: Authorship,
    },
    /// A topic's id windows have learnt the ids of its stored records.
    Filled {
        /// The topic.
        topic: TopicId,
        /// The version that derived them.
        version: PipelineVersion,
        /// How often its plugins faulted on those records.
        faults: u64,
    },
    /// Give a topic more partitions.
    AddPartitions {
        /// Its name.
        topic: String,
        /// How many it is to have in all.
        count: i32,
        /// The replicas of each new one, unless they are to be spread.
        replicas: Option<Vec<Vec<NodeId>>>,
    },
    /// Change settings.
    Configure {
        /// Whose.
        resource: Resource,
        /// The changes, by the setting's name.
        edits: Vec<(String, Edit)>,
        /// Whether the settings that `edits` does not name stay.
        keeps_others: bool,
    },
    /// A node says what it was started with. Of the settings that all nodes must agree on, the
    /// safest value that any states becomes the default on all.
    StartedWith {
        /// The node.
        node: NodeId,
        /// Its settings.
        settings: Settings,
    },
    /// Change users, ACLs or quotas.
    Access(AccessChange),
}

/// Something that has settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    /// The topic with this name.
    Topic(String),
    /// One node.
    Node(NodeId),
    /// Every node, unless it has a value of its own.
    Cluster,
}

/// What a node says of itself when it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    /// Its id.
    pub node: NodeId,
    /// Where clients reach it.
    pub endpoint: Endpoint,
    /// A random number that its process drew. Registering twice with the same changes nothing.
    pub incarnation: u64,
    /// A random number that its data folder drew. Another means that the disk was wiped.
    pub storage: u64,
    /// The registration that it last ran under, if it then stopped with every write on disk.
    pub stopped_cleanly: Option<BrokerEpoch>,
    /// The cluster's identity, should it have none yet.
    pub identity: Identity,
}

/// A leader's request for another ISR.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    /// The partition.
    pub partition: PartitionId,
    /// The version of the assignment that it is based on.
    pub version: u32,
    /// The ISR that it asks for.
    pub isr: Vec<NodeId>,
    /// The new member, if there is one, with the registration under which it caught up.
    pub joining: Option<(NodeId, BrokerEpoch)>,
}

/// Where a replica's log ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogReport {
    /// The partition.
    pub partition: PartitionId,
    /// The epoch in which it has no leader.
    pub leader_epoch: LeaderEpoch,
    /// The reserved end, with the epoch of the last write.
    pub end: Position,
}

/// An election that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Election {
    /// The first replica, if it is in sync.
    Preferred,
    /// For a partition with no leader, any active replica. Committed records may be lost.
    Unclean,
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// The request is refused unless the topic is still like this.
    pub based_on: Option<Basis>,
}

/// What a command did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It has nothing to report.
    Done,
    /// The node is registered under this epoch.
    Registered(BrokerEpoch),
    /// What became of each partition, in the order asked.
    Each(Vec<Result<(), Refusal>>),
    /// These moves have begun.
    Moves(Vec<Move>),
    /// These producer ids are the caller's.
    ProducerIds(Range<i64>),
    /// The topic was created with this id.
    Created(TopicId),
    /// What became of each topic that was described or created.
    Applied(Vec<Change>),
    /// Access was changed, and these ACLs went, if any did.
    RemovedAcls(Vec<Acl>),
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

impl Change {
    /// Whether the topic matched already.
    pub fn is_empty(&self) -> bool {
        self.partitions_added == 0
            && self.settings_changed.is_empty()
            && self.pipeline_version.is_none()
    }
}
