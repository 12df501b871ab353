//! The cluster as it stands. It is answered without a quorum too, which is when it is needed most.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tokio::time::{Instant, timeout};
use weirlog_cluster::{Assignment, Metadata, Reassignment};
use weirlog_records::NodeId;

use super::{
    ClusterReport, ClusterStatus, CopyProgress, Failure, MoveReport, NodeReport, PartitionReport,
    topics,
};
use crate::access::Caller;

/// How long a report waits for the latest metadata.
const SYNC_WAIT: Duration = Duration::from_secs(2);

/// The cluster's id, as Kafka's tools show it.
pub(crate) fn cluster_id(metadata: &Metadata) -> String {
    URL_SAFE_NO_PAD.encode(metadata.identity().cluster_id)
}

pub(crate) async fn report(
    caller: Arc<Caller>,
    _: ClusterStatus,
) -> Result<ClusterReport, Failure> {
    let node = &caller.node;
    let deadline = Instant::now() + SYNC_WAIT;
    let has_quorum = matches!(timeout(SYNC_WAIT, node.quorum.sync()).await, Ok(Ok(())));
    let metadata = node.quorum.metadata();
    node.catch_up_to(metadata.revision(), deadline, |_| false).await;
    let surveyed = topics::survey_topics(node, None).await;
    let surveyed: BTreeMap<_, _> = surveyed.iter().map(|topic| (topic.id, topic)).collect();

    let mut report = ClusterReport {
        cluster_id: cluster_id(&metadata),
        controller: node.quorum.leader().filter(|_| has_quorum),
        nodes: nodes(&caller, &metadata),
        partitions: metadata.assignments().count(),
        throttle_bytes_per_second: metadata.move_bytes_per_second(),
        ..ClusterReport::default()
    };
    for topic in metadata.topics() {
        let config = metadata.topic_config(topic, node.id, &node.settings);
        for (index, (id, assignment)) in topic.assignments().enumerate() {
            let found = surveyed.get(&topic.id).and_then(|topic| topic.partitions.get(index));
            let name = || (topic.name.to_string(), id.index);
            if assignment.leader.is_none() || found.is_some_and(|found| found.status.is_err()) {
                report.offline.push(name());
            }
            if assignment.isr.len() < config.min_insync_replicas {
                report.under_minimum.push(name());
            }
            // A replica that a move is still filling is not a missing one.
            if assignment.isr.len() < assignment.settled_replicas().len() {
                report.under_replicated.push(name());
            }
            report.moves.extend(assignment.reassignment.as_ref().map(|moving| MoveReport {
                topic: topic.name.to_string(),
                partition: id.index,
                from: moving.from.clone(),
                to: moving.to.clone(),
                progress: found.and_then(|found| progress(moving, found)),
            }));
        }
    }
    Ok(report)
}

/// Those that are registered, and the quorum's members that are not.
fn nodes(caller: &Caller, metadata: &Metadata) -> Vec<NodeReport> {
    let members = caller.node.quorum.members();
    let ids: BTreeSet<NodeId> = members.keys().chain(metadata.brokers().keys()).copied().collect();
    let reports = ids.into_iter().map(|id| {
        let (member, broker) = (members.get(&id), metadata.brokers().get(&id));
        let is_leader = |(_, assignment): &(_, &Assignment)| assignment.leader == Some(id);
        NodeReport {
            id,
            address: broker.and_then(|broker| caller.way_to(broker)).map(ToString::to_string),
            cluster_address: member.map(|it| it.address.clone()).filter(|it| !it.is_empty()),
            rack: broker.and_then(|broker| broker.endpoint.rack.clone()),
            is_voter: member.is_some_and(|member| member.is_voter),
            status: broker.map(|broker| broker.status),
            is_retiring: broker.is_some_and(|broker| broker.is_retiring),
            replicas: metadata.replica_count(id),
            leaders: metadata.assignments().filter(is_leader).count(),
        }
    });
    reports.collect()
}

/// How far the slowest of the new replicas is.
fn progress(moving: &Reassignment, found: &PartitionReport) -> Option<CopyProgress> {
    let leader = found.status.as_ref().ok()?;
    let (start, end) = (leader.start_offset, leader.reserved_end);
    let end_of = |node| found.replica_ends.iter().find(|(holder, _)| *holder == node);
    let ends = moving.adding().map(|node| end_of(node).map_or(start, |(_, end)| *end));
    let reached = ends.min().unwrap_or(end).min(end).max(start);
    Some(CopyProgress {
        copied_offsets: reached.0.abs_diff(start.0),
        total_offsets: end.0.abs_diff(start.0),
        size_bytes: leader.size_bytes,
    })
}
