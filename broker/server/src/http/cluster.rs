//! The JSON API: who is asking, the nodes, and the groups.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use weirlog_cluster::Status;

use super::problem::{Answer, Problem};
use crate::access::{Caller, On, Operation};
use crate::admin::{self, ClusterStatus, Guarded};
use crate::peers::{GroupReport, Roster};

const ROSTER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
pub(super) struct Session {
    /// There is none on a node that asks for no login and enforces no ACL.
    user: Option<String>,
    /// The node that answers.
    node: i32,
    /// Its release.
    version: &'static str,
}

/// Who is asking, and which node answers.
#[utoipa::path(get, path = "/api/session", tag = "cluster", responses(
    (status = OK, description = "The session", body = Session),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn session(Extension(caller): Extension<Arc<Caller>>) -> Json<Session> {
    let user = caller.node.enforces_acls().then(|| caller.user.to_string());
    Json(Session { user, node: caller.node.id.0, version: env!("CARGO_PKG_VERSION") })
}

#[derive(Serialize, ToSchema)]
pub(super) struct Cluster {
    id: String,
    /// The leader of the metadata quorum. If there is none, the rest may be out of date.
    controller: Option<i32>,
    nodes: Vec<Node>,
    partitions: usize,
    under_replicated_partitions: usize,
    /// Those with fewer replicas in sync than `min.insync.replicas`.
    under_minimum_partitions: usize,
    offline_partitions: usize,
    moving_partitions: usize,
}

#[derive(Serialize, ToSchema)]
struct Node {
    id: i32,
    /// What its main listener advertises.
    address: Option<String>,
    rack: Option<String>,
    /// `active`, `retiring`, `fenced`, `stopped` or `unregistered`.
    status: &'static str,
    is_voter: bool,
    replicas: usize,
    leaders: usize,
}

/// The nodes, and the health of the partitions. It takes Describe on the cluster.
#[utoipa::path(get, path = "/api/cluster", tag = "cluster", responses(
    (status = OK, description = "The cluster", body = Cluster),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn nodes(Extension(caller): Extension<Arc<Caller>>) -> Answer<Cluster> {
    ClusterStatus {}.authorize(&caller)?;
    let report = admin::cluster_report(caller, ClusterStatus {}).await?;
    let nodes = report.nodes.into_iter().map(|node| Node {
        id: node.id.0,
        address: node.address,
        rack: node.rack,
        status: match node.status {
            Some(Status::Active) if node.is_retiring => "retiring",
            Some(Status::Active) => "active",
            Some(Status::Fenced) => "fenced",
            Some(Status::Stopped) => "stopped",
            None => "unregistered",
        },
        is_voter: node.is_voter,
        replicas: node.replicas,
        leaders: node.leaders,
    });
    Ok(Json(Cluster {
        id: report.cluster_id,
        controller: report.controller.map(|id| id.0),
        nodes: nodes.collect(),
        partitions: report.partitions,
        under_replicated_partitions: report.under_replicated.len(),
        under_minimum_partitions: report.under_minimum.len(),
        offline_partitions: report.offline.len(),
        moving_partitions: report.moves.len(),
    }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Groups {
    groups: Vec<GroupReport>,
    /// The active nodes that did not say which groups they coordinate.
    silent_nodes: Vec<i32>,
}

/// The groups that the user may Describe, with their lag in the topics that the user may Describe.
#[utoipa::path(get, path = "/api/groups", tag = "cluster", responses(
    (status = OK, description = "The groups, by name", body = Groups),
    (status = "default", description = "Why not", body = Problem),
))]
pub(super) async fn groups(Extension(caller): Extension<Arc<Caller>>) -> Json<Groups> {
    let (mut groups, mut silent_nodes) = (Vec::new(), Vec::new());
    for (id, answer) in caller.node.ask_all(Roster, ROSTER_TIMEOUT).await {
        answer.map_or_else(|_| silent_nodes.push(id.0), |own| groups.extend(own));
    }
    groups.retain(|group| caller.may(Operation::Describe, On::Group(&group.name)));
    groups.sort_by(|one, other| one.name.cmp(&other.name));
    for group in &mut groups {
        group.positions.retain(|it| caller.may(Operation::Describe, On::Topic(&it.topic)));
    }
    caller.node.find_ends(&mut groups).await;
    Json(Groups { groups, silent_nodes })
}
