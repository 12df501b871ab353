//! ListPartitionReassignments: the moves under way. A partition that is unknown or at rest is left out.

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    BrokerId, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::{Metadata, Topic};

use super::ApiError;
use super::Call;
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: ListPartitionReassignmentsRequest,
) -> Result<Response, Hangup> {
    let mut response = ListPartitionReassignmentsResponse::default().with_error_message(None);
    let metadata = async {
        call.caller.needs(Operation::Describe, On::Cluster)?;
        call.node.current_metadata().await.map_err(ApiError::from)
    };
    match metadata.await {
        Ok(metadata) => response.topics = list(&metadata, request),
        Err(error) => (response.error_code, response.error_message) = (error.code(), error.text()),
    }
    call.respond(&response)
}

fn list(
    metadata: &Metadata,
    request: ListPartitionReassignmentsRequest,
) -> Vec<OngoingTopicReassignment> {
    match request.topics {
        None => (metadata.topics())
            .filter_map(|topic| moves(topic, 0..topic.partitions.len() as i32))
            .collect(),
        Some(wanted) => (wanted.into_iter())
            .filter_map(|wanted| moves(metadata.topic(&wanted.name)?, wanted.partition_indexes))
            .collect(),
    }
}

fn moves(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let ongoing = |index: i32| {
        let assignment = topic.partitions.get(usize::try_from(index).ok()?)?;
        let reassignment = assignment.reassignment.as_ref()?;
        let leaving = assignment.replicas.iter().filter(|node| !reassignment.to.contains(node));
        Some(
            OngoingPartitionReassignment::default()
                .with_partition_index(index)
                .with_replicas(assignment.replicas.iter().map(|node| BrokerId(node.0)).collect())
                .with_adding_replicas(reassignment.adding().map(|node| BrokerId(node.0)).collect())
                .with_removing_replicas(leaving.map(|node| BrokerId(node.0)).collect()),
        )
    };
    let partitions: Vec<_> = indexes.into_iter().filter_map(ongoing).collect();
    (!partitions.is_empty()).then(|| {
        OngoingTopicReassignment::default()
            .with_name(StrBytes::from_string(topic.name.to_string()).into())
            .with_partitions(partitions)
    })
}
