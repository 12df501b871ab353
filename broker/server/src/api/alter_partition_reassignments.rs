//! AlterPartitionReassignments: starts moves of partitions to other nodes, or calls them off.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};
use weirlog_cluster::{Command, Metadata};
use weirlog_records::{NodeId, PartitionId};

use super::{ApiError, Call, each_partition};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: AlterPartitionReassignmentsRequest,
) -> Result<Response, Hangup> {
    let mut response = AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(request.allow_replication_factor_change)
        .with_error_message(None);
    match reassign(&call, &request).await {
        Ok(topics) => response.responses = topics,
        Err(error) => (response.error_code, response.error_message) = (error.code(), error.text()),
    }
    call.respond(&response)
}

async fn reassign(
    call: &Call,
    request: &AlterPartitionReassignmentsRequest,
) -> Result<Vec<ReassignableTopicResponse>, ApiError> {
    call.caller.needs(Operation::Alter, On::Cluster)?;
    let metadata = call.node.current_metadata().await?;
    let (may_resize, mut targets) = (request.allow_replication_factor_change, Vec::new());
    for topic in &request.topics {
        let partitions = topic.partitions.iter();
        targets.extend(partitions.map(|wanted| target(&metadata, &topic.name, wanted, may_resize)));
    }
    let mut verdicts = each_partition::propose(call, targets, Command::Reassign).await?.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut verdicts).map(|(wanted, verdict)| {
            let error = verdict.err();
            ReassignablePartitionResponse::default()
                .with_partition_index(wanted.partition_index)
                .with_error_code(error.as_ref().map_or(0, ApiError::code))
                .with_error_message(error.and_then(ApiError::text))
        });
        ReassignableTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    Ok(topics.collect())
}

fn target(
    metadata: &Metadata,
    topic: &str,
    wanted: &ReassignablePartition,
    may_resize: bool,
) -> Result<(PartitionId, Option<Vec<NodeId>>), ApiError> {
    let (id, assignment) = each_partition::find(metadata, topic, wanted.partition_index)?;
    let Some(replicas) = &wanted.replicas else { return Ok((id, None)) };
    let (current, asked) = (assignment.target_replicas().len(), replicas.len());
    if !may_resize && asked != current {
        return Err(ApiError::new(
            ResponseError::InvalidReplicationFactor,
            format!(
                "the request forbids changing the replication factor from {current} to {asked}"
            ),
        ));
    }
    Ok((id, Some(replicas.iter().map(|broker| NodeId(broker.0)).collect())))
}
