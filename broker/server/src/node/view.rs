//! An immutable picture of what a node serves. Requests read one and take no lock; only the
//! reconciler makes a new one.

use std::collections::HashMap;
use std::sync::Arc;

use weirlog_cluster::{Broker, Metadata, Topic};
use weirlog_records::{LeaderEpoch, NodeId, PartitionId, PartitionIndex, TopicId};

use crate::partition::{Plan, Stages};
use crate::replica::Replica;

#[derive(Default)]
pub(crate) struct View {
    pub metadata: Arc<Metadata>,
    pub(super) topics: HashMap<TopicId, Arc<TopicView>>,
}

pub(crate) struct TopicView {
    pub topic: Arc<Topic>,
    pub plan: Arc<Plan>,
    /// This node's replica of each partition, by index.
    pub(super) replicas: Vec<Result<Arc<Replica>, Absent>>,
}

/// Why a node has no replica to offer.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Absent {
    #[error("the topic or partition does not exist")]
    Unknown,
    #[error("the partition is on other nodes")]
    Elsewhere,
    #[error("the partition is being opened")]
    Opening,
    #[error("the replica cannot be used: {0}")]
    Offline(Arc<str>),
}

impl View {
    pub fn topic(&self, name: &str) -> Option<&Arc<TopicView>> {
        self.topic_by_id(self.metadata.topic(name)?.id)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<TopicView>> {
        self.topics.get(&id)
    }

    /// Every topic, by name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<TopicView>> {
        self.metadata.topics().filter_map(|topic| self.topic_by_id(topic.id))
    }

    pub fn replica(&self, id: PartitionId) -> Result<Arc<Replica>, Absent> {
        self.topic_by_id(id.topic).ok_or(Absent::Unknown)?.replica(id.index)
    }

    /// Who leads a partition, if anyone does, and under which epoch.
    pub fn leadership_of(&self, id: PartitionId) -> Option<(NodeId, LeaderEpoch)> {
        let assignment = self.metadata.assignment(id)?;
        Some((assignment.leader?, assignment.leader_epoch))
    }

    /// The same, with that leader's registration.
    pub fn leader_of(&self, id: PartitionId) -> Option<(NodeId, LeaderEpoch, &Broker)> {
        let (leader, epoch) = self.leadership_of(id)?;
        Some((leader, epoch, self.metadata.brokers().get(&leader)?))
    }

    /// Whether a partition that this node should hold is offline.
    pub fn has_offline_replica(&self) -> bool {
        self.topics
            .values()
            .flat_map(|topic| &topic.replicas)
            .any(|replica| matches!(replica, Err(Absent::Offline(_))))
    }

    /// Every replica that is open here.
    pub fn replicas(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.topics.values().flat_map(|topic| topic.replicas.iter().flatten())
    }

    /// A partition as people know it.
    pub fn name_of(&self, id: PartitionId) -> String {
        self.topic_by_id(id.topic)
            .map_or_else(|| id.to_string(), |view| format!("{}-{}", view.topic.name, id.index))
    }
}

impl TopicView {
    /// The replicas that are open here.
    pub fn held(&self) -> impl Iterator<Item = Arc<Replica>> {
        self.replicas.iter().flatten().cloned()
    }

    /// Those of them that lead.
    pub fn led(&self) -> impl Iterator<Item = Arc<Replica>> {
        self.held().filter(|replica| replica.partition.leader_epoch().is_some())
    }

    pub fn replica(&self, index: PartitionIndex) -> Result<Arc<Replica>, Absent> {
        usize::try_from(index.0)
            .ok()
            .and_then(|index| self.replicas.get(index))
            .ok_or(Absent::Unknown)?
            .clone()
    }

    /// Whether the node has done all that it can for the topic.
    pub fn is_settled(&self) -> bool {
        let is_opening = |replica: &Result<_, _>| matches!(replica, Err(Absent::Opening));
        !matches!(self.plan.stages, Stages::Loading) && !self.replicas.iter().any(is_opening)
    }
}
