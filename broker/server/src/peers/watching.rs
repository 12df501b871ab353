//! What the metrics and the console need of other nodes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weirlog_cluster::Metadata;
use weirlog_cluster::groups::Groups;
use weirlog_records::NodeId;
use weirlog_wire::peer::Lane;

use super::Question;
use crate::metrics::StageCounts;
use crate::node::Node;

/// Answer at once, on the connection that followers fetch by.
#[derive(Serialize, Deserialize)]
pub(crate) struct Echo;

impl Question for Echo {
    const KIND: u16 = 26;
    const LANE: Lane = Lane::Replication;
    type Answer = ();

    async fn answer(self, _: Arc<Node>, _: NodeId) -> Result<(), String> {
        Ok(())
    }
}

/// What each of this topic's stages has done on the node.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Readings(pub String);

impl Question for Readings {
    const KIND: u16 = 27;
    const LANE: Lane = Lane::Delivery;
    type Answer = Vec<(String, StageCounts)>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Self::Answer, String> {
        let own = node.metrics.stages.read().into_iter().filter(|(topic, ..)| *topic == self.0);
        Ok(own.map(|(_, stage, counts)| (stage.to_owned(), counts)).collect())
    }
}

/// The groups that the node coordinates, with no lag filled in.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Roster;

/// A consumer group.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Group)]
pub(crate) struct GroupReport {
    pub name: String,
    /// As Kafka names it.
    pub state: String,
    pub members: Vec<Member>,
    pub positions: Vec<Position>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Member {
    pub client_id: String,
    pub host: String,
}

/// Where a group stands in one partition.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Position {
    pub topic: String,
    pub partition: i32,
    pub committed_offset: i64,
    /// The offsets that it has yet to read, holes included. It is unknown while no leader answers.
    pub lag: Option<u64>,
}

impl Question for Roster {
    const KIND: u16 = 28;
    const LANE: Lane = Lane::Delivery;
    type Answer = Vec<GroupReport>;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Vec<GroupReport>, String> {
        let shards = node.groups().all().await.map_err(|error| format!("{error:?}"))?;
        let metadata = node.quorum.metadata();
        let each = shards.iter().flat_map(|shard| shard.read(|groups| report(groups, &metadata)));
        Ok(each.flatten().collect())
    }
}

fn report(groups: &Groups, metadata: &Metadata) -> Vec<GroupReport> {
    let each = groups.list().map(|(name, state, _)| {
        let members = groups.describe(name).into_iter().flat_map(|group| group.members);
        let members = members.map(|member| Member {
            host: member.client_host.trim_start_matches('/').to_owned(),
            client_id: member.client_id,
        });
        let live = groups
            .offsets(name)
            .filter(|(_, it)| !it.topic_id.is_some_and(|id| metadata.was_deleted(id)));
        let positions = live.map(|(key, committed)| Position {
            topic: key.topic.to_string(),
            partition: key.index.0,
            committed_offset: committed.offset.0,
            lag: None,
        });
        let (name, state) = (name.to_owned(), state.name().to_owned());
        GroupReport { name, state, members: members.collect(), positions: positions.collect() }
    });
    each.collect()
}
