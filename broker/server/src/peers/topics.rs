//! What the node that serves an admin request needs of the others.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weirlog_records::{NodeId, PartitionId, TopicId};
use weirlog_wire::peer::Lane;

use super::Question;
use crate::node::{Absent, Node};
use crate::partition::PartitionStatus;

/// Act on the metadata up to this revision, for these topics. The answer is whether that was in time.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CatchUp {
    pub revision: u64,
    pub topics: Vec<String>,
    pub patience: Duration,
}

impl Question for CatchUp {
    const KIND: u16 = 5;
    const LANE: Lane = Lane::Delivery;
    type Answer = bool;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<bool, String> {
        let is_chosen = |name: &str| self.topics.iter().any(|topic| topic == name);
        Ok(node.catch_up_to(self.revision, Instant::now() + self.patience, is_chosen).await)
    }
}

/// Report on the replicas of one topic, or of all.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Survey(pub Option<TopicId>);

/// One replica's figures and the partitions that it has parcels for, or why it is offline.
pub(crate) type Surveyed = (PartitionId, Result<(PartitionStatus, Vec<PartitionId>), String>);

impl Question for Survey {
    const KIND: u16 = 6;
    const LANE: Lane = Lane::Delivery;
    type Answer = Vec<Surveyed>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Vec<Surveyed>, String> {
        let (view, mut replicas) = (node.view(), Vec::new());
        for topic in view.topics().filter(|topic| self.0.is_none_or(|id| id == topic.topic.id)) {
            for (id, _) in topic.topic.assignments() {
                match topic.replica(id.index) {
                    Err(Absent::Elsewhere) => {}
                    Err(absent) => replicas.push((id, Err(absent.to_string()))),
                    Ok(replica) => {
                        let status = replica.partition.status().map_err(|error| error.to_string());
                        replicas
                            .push((id, status.map(|status| (status, replica.partition.owed()))));
                    }
                }
            }
        }
        Ok(replicas)
    }
}
