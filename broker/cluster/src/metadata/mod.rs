//! What the cluster agrees on: its brokers, topics and pipelines.
//!
//! An image changes only through [`Metadata::apply`], which takes a command whole or not at all.

mod command;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{
    LeaderEpoch, ModuleHash, NodeId, PartitionId, PartitionIndex, PipelineVersion, ProducerId,
    Timestamp, TopicId,
};

pub use command::{Change, Command, Layout, Outcome, PipelineRequest, Refusal, TopicRequest};
pub use topics::{MAX_PARTITIONS, check_topic_name};

use crate::settings::Settings;

/// How many producer ids a node takes at once.
const PRODUCER_ID_BLOCK: i64 = 1000;

/// An image of the cluster's metadata. Clones share their topics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    revision: u64,
    identity: Option<Identity>,
    brokers: BTreeMap<NodeId, Broker>,
    topics: BTreeMap<TopicId, Arc<Topic>>,
    names: BTreeMap<Arc<str>, TopicId>,
    topics_created: u64,
    next_producer_id: ProducerId,
}

/// The random values that are drawn once, when a cluster is founded.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Tells this cluster from every other.
    pub cluster_id: [u8; 16],
    /// The secret under which record ids are hashed, so that no producer can craft a collision.
    pub id_key: [u8; 16],
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Identity").field("cluster_id", &self.cluster_id).finish_non_exhaustive()
    }
}

/// Where clients reach a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    /// The advertised host.
    pub host: String,
    /// The advertised port.
    pub port: u16,
}

/// A topic, with its partitions and pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    /// Its id.
    pub id: TopicId,
    /// Its name.
    pub name: Arc<str>,
    /// Its partitions, by index. There is at least one.
    pub partitions: Vec<Assignment>,
    /// The settings that it states itself.
    pub settings: Settings,
    /// Counts the changes of `pipeline`, removals included.
    pub pipeline_version: PipelineVersion,
    /// Its pipeline, if it has one.
    pub pipeline: Option<Pipeline>,
}

/// Who holds and who leads a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The nodes that hold it, the preferred leader first.
    pub replicas: Vec<NodeId>,
    /// The replicas that hold every committed write.
    pub isr: Vec<NodeId>,
    /// The replica that takes writes.
    pub leader: NodeId,
    /// The number of this leadership.
    pub leader_epoch: LeaderEpoch,
}

/// The active version of a topic's pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipeline {
    /// Its stages, in a form that only the pipeline crate reads.
    pub definition: String,
    /// The modules that it runs.
    pub modules: Vec<ModuleHash>,
    /// Its dead-letter topics, in the definition's order. None can be deleted while it is named here.
    pub dead_letter_topics: Vec<TopicId>,
    /// When it was applied.
    pub applied_at: Timestamp,
}

impl Topic {
    /// Each partition's id, with its assignment.
    pub fn assignments(&self) -> impl Iterator<Item = (PartitionId, &Assignment)> {
        (0..)
            .map(|index| PartitionId { topic: self.id, index: PartitionIndex(index) })
            .zip(&self.partitions)
    }

    /// How many nodes hold each partition.
    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, |partition| partition.replicas.len())
    }
}

impl Metadata {
    /// Counts the commands that were carried out. Of two images, the later has the higher.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The cluster's identity, which is all zeros until it is founded.
    pub fn identity(&self) -> Identity {
        self.identity.unwrap_or_default()
    }

    /// The registered nodes.
    pub fn brokers(&self) -> &BTreeMap<NodeId, Broker> {
        &self.brokers
    }

    /// Every topic, by name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.names.values().filter_map(|id| self.topics.get(id))
    }

    /// The topic with this name.
    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.names.get(name)?)
    }

    /// The topic with this id.
    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    /// Whether this cluster created the topic and then deleted it. Only then may its files go: a
    /// topic that is merely unknown may be the only copy of data whose metadata was lost.
    pub fn was_deleted(&self, id: TopicId) -> bool {
        let serial = u128::from_be_bytes(id.0) as u64;
        serial < self.topics_created
            && id == self.topic_id(serial)
            && !self.topics.contains_key(&id)
    }

    /// Half the cluster id and then a serial number, so that `was_deleted` needs no list.
    fn topic_id(&self, serial: u64) -> TopicId {
        let mut id = self.identity().cluster_id;
        id[8..].copy_from_slice(&serial.to_be_bytes());
        TopicId(id)
    }

    /// Carries out a command, or refuses it and changes nothing.
    pub fn apply(&mut self, command: Command) -> Result<Outcome, Refusal> {
        self.carry_out(command).inspect(|_| self.revision += 1)
    }

    fn carry_out(&mut self, command: Command) -> Result<Outcome, Refusal> {
        match command {
            Command::Register { node, broker, identity } => {
                self.identity.get_or_insert(identity);
                self.brokers.insert(node, broker);
                self.renew_leaderships(|_, assignment| assignment.leader == node);
                Ok(Outcome::Done)
            }
            Command::RenewLeadership { partition } => {
                self.renew_leaderships(|id, _| id == partition);
                Ok(Outcome::Done)
            }
            Command::ReserveProducerIds => {
                let first = self.next_producer_id;
                self.next_producer_id = ProducerId(first.0 + PRODUCER_ID_BLOCK);
                Ok(Outcome::ProducerIds(first.0..self.next_producer_id.0))
            }
            Command::CreateTopic { name, layout, settings } => {
                self.create_topic(&name, &layout, settings).map(Outcome::Created)
            }
            Command::DeleteTopic { id } => self.delete_topic(id).map(|()| Outcome::Done),
            Command::Apply { topics, at } => {
                let mut next = self.clone();
                let changes = next.match_topics(topics, at)?;
                *self = next;
                Ok(Outcome::Applied(changes))
            }
        }
    }

    fn renew_leaderships(&mut self, chosen: impl Fn(PartitionId, &Assignment) -> bool) {
        for topic in self.topics.values_mut() {
            let renewed: Vec<usize> = topic
                .assignments()
                .filter(|(id, held)| chosen(*id, held))
                .map(|(id, _)| id.index.0 as usize)
                .collect();
            for index in renewed {
                Arc::make_mut(topic).partitions[index].leader_epoch.0 += 1;
            }
        }
    }
}
