//! What the cluster agrees on: its brokers, topics, pipelines and users.
//!
//! An image changes only through [`Metadata::apply`], which takes a command whole or not at all.

mod assignment;
mod brokers;
mod cleaning;
mod command;
mod configure;
mod internal;
mod partitions;
mod pipelines;
mod placement;
mod refusal;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{NodeId, PartitionId, PartitionIndex, PipelineVersion, ProducerId, TopicId};

pub use assignment::{Assignment, Damage, Reassignment};
pub use brokers::{Address, Broker, Endpoint, Status};
pub use cleaning::{Cleaning, Mark, Sifted};
pub use command::{
    Change, Command, Election, IsrChange, Layout, LogReport, Outcome, Registration, Resource,
    TopicRequest,
};
pub use internal::INTERNAL_TOPICS;
pub use pipelines::{
    Authorship, Basis, Cause, Cleaners, KEPT_VERSIONS, Pipeline, PipelineRequest, Version,
    dead_letter_settings,
};
pub use placement::Move;
pub use refusal::Refusal;
pub use topics::{MAX_PARTITIONS, MAX_TOPIC_NAME_BYTES, check_topic_name};

use crate::access::Access;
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
    move_bytes_per_second: Option<u64>,
    node_settings: configure::NodeSettings,
    access: Access,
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

/// A topic, with its partitions and pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    /// Its id.
    pub id: TopicId,
    /// Its name.
    pub name: Arc<str>,
    /// Its partitions, by index. There is at least one.
    pub partitions: Vec<Assignment>,
    /// How many nodes hold its least replicated partition.
    pub replication_factor: usize,
    /// The settings that it states itself.
    pub settings: Settings,
    /// Counts the changes of `pipeline`, removals included.
    pub pipeline_version: PipelineVersion,
    /// Its pipeline, if it has one.
    pub pipeline: Option<Pipeline>,
    /// The last [`KEPT_VERSIONS`] versions, oldest first. The last is the active one.
    pub history: Vec<Arc<Version>>,
}

impl Topic {
    /// Each partition's id, with its assignment.
    pub fn assignments(&self) -> impl Iterator<Item = (PartitionId, &Assignment)> {
        self.partitions
            .iter()
            .enumerate()
            .map(|(index, assignment)| (self.partition_id(index), assignment))
    }

    fn partition_id(&self, index: usize) -> PartitionId {
        PartitionId { topic: self.id, index: PartitionIndex(index as i32) }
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

    /// The users, ACLs and quotas.
    pub fn access(&self) -> &Access {
        &self.access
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

    /// Every partition, with its assignment.
    pub fn assignments(&self) -> impl Iterator<Item = (PartitionId, &Assignment)> {
        self.topics.values().flat_map(|topic| topic.assignments())
    }

    /// One partition's assignment.
    pub fn assignment(&self, id: PartitionId) -> Option<&Assignment> {
        self.topics.get(&id.topic)?.partitions.get(usize::try_from(id.index.0).ok()?)
    }

    /// How fast each node may send partitions that are being moved, if there is a limit.
    pub fn move_bytes_per_second(&self) -> Option<u64> {
        self.move_bytes_per_second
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

    /// What a command would give. To try it first keeps what would be refused out of the Raft log.
    pub fn rehearse(&self, command: &Command) -> Result<Outcome, Refusal> {
        self.clone().apply(command.clone())
    }

    /// Carries out a command, or refuses it and changes nothing.
    pub fn apply(&mut self, command: Command) -> Result<Outcome, Refusal> {
        self.carry_out(command).inspect(|_| self.revision += 1)
    }

    fn carry_out(&mut self, command: Command) -> Result<Outcome, Refusal> {
        let done = |()| Outcome::Done;
        match command {
            Command::Register(registration) => self.register(registration).map(Outcome::Registered),
            Command::SetStatus { node, epoch, status } => {
                self.set_status(node, epoch, status).map(done)
            }
            Command::Unregister { node } => self.unregister(node).map(done),
            Command::ChangeIsr(changes) => {
                changes.iter().for_each(|change| self.change_isr(change));
                Ok(Outcome::Done)
            }
            Command::ReplicaFailed { node, partition } => {
                self.replica_failed(node, partition, None).map(done)
            }
            Command::ReplicaDamaged { node, partition, damage } => {
                self.replica_failed(node, partition, Some(damage)).map(done)
            }
            Command::ReplicaMended { node, partition, is_empty } => {
                self.replica_mended(node, partition, is_empty).map(done)
            }
            Command::StepAside { node, partitions } => {
                self.step_aside(node, &partitions);
                Ok(Outcome::Done)
            }
            Command::ReportLogs { node, epoch, logs } => {
                self.report_logs(node, epoch, &logs).map(done)
            }
            Command::Elect { election, partitions } => Ok(Outcome::Each(
                partitions.into_iter().map(|id| self.elect(id, election)).collect(),
            )),
            Command::Reassign(targets) => Ok(Outcome::Each(
                targets.into_iter().map(|(id, to)| self.reassign(id, to.as_deref())).collect(),
            )),
            Command::Clean(partitions) => Ok(Outcome::Each(
                partitions.into_iter().map(|(id, cleaning)| self.clean(id, cleaning)).collect(),
            )),
            Command::Rebalance => self.start_moves(self.rebalance()),
            Command::Decommission { node } => self.all_or_nothing(|next| {
                let moves = next.decommission(node)?;
                next.start_moves(moves)
            }),
            Command::ThrottleMoves { bytes_per_second } => {
                self.move_bytes_per_second = bytes_per_second;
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
            Command::AddPartitions { topic, count, replicas } => {
                self.add_partitions(&topic, count, replicas.as_deref()).map(done)
            }
            Command::Configure { resource, edits, keeps_others } => {
                self.configure(resource, edits, keeps_others).map(done)
            }
            Command::StartedWith { node, settings } => self.note_start(node, &settings).map(done),
            Command::DeleteTopic { id } => self.delete_topic(id).map(done),
            Command::Apply { topics, authorship } => self.all_or_nothing(|next| {
                next.match_topics(topics, &authorship).map(Outcome::Applied)
            }),
            Command::Access(change) => Ok(Outcome::RemovedAcls(self.access.apply(change)?)),
            Command::Filled { topic, version, faults } => {
                self.note_filled(topic, version, faults);
                Ok(Outcome::Done)
            }
        }
    }

    fn all_or_nothing(
        &mut self,
        change: impl FnOnce(&mut Metadata) -> Result<Outcome, Refusal>,
    ) -> Result<Outcome, Refusal> {
        let mut next = self.clone();
        change(&mut next).inspect(|_| *self = next)
    }

    fn start_moves(&mut self, moves: Vec<Move>) -> Result<Outcome, Refusal> {
        moves.iter().try_for_each(|planned| self.reassign(planned.partition, Some(&planned.to)))?;
        Ok(Outcome::Moves(moves))
    }
}
