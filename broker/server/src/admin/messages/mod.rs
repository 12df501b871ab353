//! The requests and answers of Weirlog's own APIs. They travel as MessagePack with named fields, so a
//! later release can add fields.

mod cleaning;
mod letters;
mod pipelines;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weirlog_cluster::settings::{Fsync, Settings};
use weirlog_cluster::{INTERNAL_TOPICS, Status};
use weirlog_pipeline::PipelineSpec;
use weirlog_records::{
    LeaderEpoch, ModuleHash, NodeId, Offset, PartitionIndex, PipelineVersion, Tally, TopicId,
};
use weirlog_wire::PRIVATE_KEY_BASE;

pub use cleaning::*;
pub use letters::*;
pub use pipelines::*;

pub use crate::partition::{Amount, PartitionStatus, Trouble};

/// A request that has a private API key on the Kafka port.
pub trait Request: Serialize + DeserializeOwned {
    /// Its API key.
    const KEY: i16;
    /// What it is answered with when it succeeds.
    type Response: Serialize + DeserializeOwned;
}

macro_rules! keys {
    ($($number:literal: $request:ty => $response:ty,)*) => {
        /// Each request's API key and name.
        pub const REQUESTS: &[(i16, &str)] = &[$((<$request>::KEY, stringify!($request))),*];

        $(impl Request for $request {
            const KEY: i16 = PRIVATE_KEY_BASE + $number;
            type Response = $response;
        })*
    };
}

keys! {
    0: UploadChunk => Upload,
    1: Apply => Applied,
    2: Describe => Vec<TopicReport>,
    3: DeleteTopic => (),
    4: ClusterStatus => ClusterReport,
    5: StartMoves => Vec<MoveReport>,
    6: FinishMoves => usize,
    7: RemoveNode => (),
    8: SetVoter => (),
    9: History => Vec<VersionReport>,
    10: Rollback => Applied,
    11: FillStatus => FillState,
    12: Trial => TrialReport,
    13: ListModules => Vec<ModuleReport>,
    14: Download => Bytes,
    15: PluginLog => Vec<PluginLine>,
    16: LookUp => Vec<Sighting>,
    17: LocateLetters => LetterPlaces,
    18: Redrive => RedriveStep,
    19: SendLetter => String,
    20: Clean => Vec<Cleaned>,
    21: Preview => Vec<Result<Forecast, String>>,
}

/// A piece of a module. Pieces come in order, on one connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UploadChunk {
    pub hash: ModuleHash,
    pub module_bytes: usize,
    pub at: usize,
    pub chunk: Bytes,
}

/// Whether the cluster now holds the whole module.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Upload {
    pub stored: bool,
}

/// Asks about one topic, or all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Describe {
    /// The topic. It is an error if it does not exist.
    pub topic: Option<String>,
}

/// Deletes a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeleteTopic {
    /// The topic.
    pub topic: String,
    /// Delete it even though records to or from it are undelivered, and lose those.
    pub force: bool,
}

/// A topic as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicReport {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: TopicId,
    /// The settings that it states itself.
    pub settings: Settings,
    /// The mode in force.
    pub fsync: Fsync,
    /// The limit in force on the size of a batch.
    pub max_message_bytes: usize,
    /// Counts the changes of its pipeline.
    pub pipeline_version: PipelineVersion,
    /// Its pipeline.
    pub pipeline: Option<PipelineSpec>,
    /// Whether its settings and its pipeline are left out, since the user may not see them.
    pub hides_setup: bool,
    /// Its partitions.
    pub partitions: Vec<PartitionReport>,
}

impl TopicReport {
    /// Whether the broker keeps it for itself.
    pub fn is_internal(&self) -> bool {
        INTERNAL_TOPICS.contains(&self.name.as_str())
    }

    /// The figures of the partitions that are online.
    pub fn statuses(&self) -> impl Iterator<Item = &PartitionStatus> {
        self.partitions.iter().filter_map(|partition| partition.status.as_ref().ok())
    }

    /// What became of the records of the partitions that are online.
    pub fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        self.statuses().for_each(|status| sum += status.tally);
        sum
    }

    /// How many nodes hold each partition. One that is being moved has more for a while.
    pub fn replication_factor(&self) -> usize {
        self.partitions.iter().map(|partition| partition.replicas.len()).min().unwrap_or(0)
    }
}

/// A partition as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionReport {
    /// Its index.
    pub index: PartitionIndex,
    /// The node that leads it, if one does.
    pub leader: Option<NodeId>,
    /// The number of this leadership.
    pub leader_epoch: LeaderEpoch,
    /// Counts every change to its leader, replicas or ISR.
    pub partition_epoch: u32,
    /// The nodes that hold it.
    pub replicas: Vec<NodeId>,
    /// Those that are in sync.
    pub isr: Vec<NodeId>,
    /// Its leader's figures, or why it is offline.
    pub status: Result<PartitionStatus, String>,
    /// The reserved end of each replica that answered.
    pub replica_ends: Vec<(NodeId, Offset)>,
}

/// Asks about the cluster's nodes, and the health of its partitions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterStatus {}

/// Starts the moves that even out the nodes' load, or that empty one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartMoves {
    /// The node to empty, which takes no partition from then on.
    pub leaving: Option<NodeId>,
    /// How fast each node may send partitions that are being moved, if there is a limit.
    pub bytes_per_second: Option<u64>,
    /// Report the moves, but start none.
    pub dry_run: bool,
}

/// Elects the preferred leaders, and lifts the throttle if nothing is being moved. The answer is how
/// many leaders changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishMoves {}

/// Takes a node that holds nothing out of the cluster. Another node must be asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoveNode {
    /// The node.
    pub node: NodeId,
}

/// Gives a node a vote in the metadata quorum, or takes it away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetVoter {
    /// The node.
    pub node: NodeId,
    /// Whether it is to vote.
    pub is_voter: bool,
}

/// The cluster as it stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClusterReport {
    /// Its id, as Kafka's tools show it.
    pub cluster_id: String,
    /// The leader of the metadata quorum. If none could be reached, the rest may be out of date.
    pub controller: Option<NodeId>,
    /// Its nodes, by id.
    pub nodes: Vec<NodeReport>,
    /// How many partitions it has.
    pub partitions: usize,
    /// The partitions with fewer replicas in sync than they should have.
    pub under_replicated: Vec<(String, PartitionIndex)>,
    /// Those with fewer than `min.insync.replicas`.
    pub under_minimum: Vec<(String, PartitionIndex)>,
    /// Those with no leader that answers.
    pub offline: Vec<(String, PartitionIndex)>,
    /// The moves under way.
    pub moves: Vec<MoveReport>,
    /// How fast each node may send them, if there is a limit.
    pub throttle_bytes_per_second: Option<u64>,
}

/// A node as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeReport {
    /// Its id.
    pub id: NodeId,
    /// Where clients reach it, if it is registered.
    pub address: Option<String>,
    /// Where other nodes reach it, if it has a cluster port.
    pub cluster_address: Option<String>,
    /// Its failure domain.
    pub rack: Option<String>,
    /// Whether it votes in the metadata quorum.
    pub is_voter: bool,
    /// Whether it may lead and be in sync, if it is registered.
    pub status: Option<Status>,
    /// Whether it is being decommissioned.
    pub is_retiring: bool,
    /// How many partitions it holds, those on their way to or from it included.
    pub replicas: usize,
    /// How many it leads.
    pub leaders: usize,
}

/// A partition's move to other nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveReport {
    /// Its topic.
    pub topic: String,
    /// Its index.
    pub partition: PartitionIndex,
    /// The replicas before.
    pub from: Vec<NodeId>,
    /// The replicas after.
    pub to: Vec<NodeId>,
    /// How far it is, if it has begun and its leader answers.
    pub progress: Option<CopyProgress>,
}

/// How much of a partition the slowest of its new replicas has.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CopyProgress {
    /// The offsets that it holds.
    pub copied_offsets: u64,
    /// The offsets that the leader holds.
    pub total_offsets: u64,
    /// The size of the leader's `.log` files.
    pub size_bytes: u64,
}
