//! CreatePartitions. Each topic of a request succeeds or fails by itself.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use weirlog_cluster::Command;
use weirlog_records::NodeId;

use super::errors::verdict;
use super::{ApiError, Call, repeated};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: CreatePartitionsRequest,
) -> Result<Response, Hangup> {
    let (node, metadata) = (&call.node, call.node.current_metadata().await.map_err(ApiError::from));
    let twice = repeated(request.topics.iter().map(|topic| &topic.name));
    let (mut results, mut grown, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for topic in &request.topics {
        if !seen.insert(&topic.name) {
            continue;
        }
        let added = async {
            call.caller.needs(Operation::Alter, On::Topic(&topic.name))?;
            if twice.contains(&topic.name) {
                return Err(ApiError::invalid_request("the topic is named twice"));
            }
            metadata.clone()?.rehearse(&command(topic))?;
            if !request.validate_only {
                call.caller.propose(command(topic)).await?;
                grown.push(topic.name.to_string());
            }
            Ok(())
        };
        let (code, message) = verdict(added.await);
        let result = CreatePartitionsTopicResult::default().with_name(topic.name.clone());
        results.push(result.with_error_code(code).with_error_message(message));
    }
    if !grown.is_empty() {
        let patience = Duration::from_millis(request.timeout_ms.max(0) as u64);
        node.catch_up_everywhere(grown, patience).await;
    }
    call.respond(&CreatePartitionsResponse::default().with_results(results))
}

fn command(wanted: &CreatePartitionsTopic) -> Command {
    let nodes =
        |one: &CreatePartitionsAssignment| one.broker_ids.iter().map(|id| NodeId(id.0)).collect();
    Command::AddPartitions {
        topic: wanted.name.to_string(),
        count: wanted.count,
        replicas: wanted.assignments.as_ref().map(|all| all.iter().map(nodes).collect()),
    }
}
