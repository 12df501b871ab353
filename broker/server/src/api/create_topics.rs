//! CreateTopics. Each topic of a request succeeds or fails by itself.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::StrBytes;

use uuid::Uuid;
use weirlog_cluster::settings::Settings;
use weirlog_cluster::{Command, Layout, MAX_PARTITIONS, Metadata, Refusal};
use weirlog_records::NodeId;

use super::{ApiError, Call};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::node::Node;
use crate::response::Response;

/// The name under which Kafka keeps its own metadata, and which no topic may have.
const METADATA_TOPIC: &str = "__cluster_metadata";

pub(super) async fn handle(call: Call, request: CreateTopicsRequest) -> Result<Response, Hangup> {
    let patience = Duration::from_millis(request.timeout_ms.max(0) as u64);
    let mut mentions = BTreeMap::new();
    for topic in &request.topics {
        *mentions.entry(topic.name.as_str()).or_insert(0) += 1;
    }
    let mut results = Vec::new();
    for topic in &request.topics {
        let created = match mentions.insert(topic.name.as_str(), 0) {
            Some(1) if results.len() >= MAX_PARTITIONS => Err(ApiError::new(
                ResponseError::PolicyViolation,
                format!("one request may name {MAX_PARTITIONS} topics"),
            )),
            Some(1) if topic.name.as_str() == METADATA_TOPIC => {
                Err(ApiError::invalid_request("the name is reserved"))
            }
            Some(1) => create(&call, topic, request.validate_only).await,
            Some(0) => continue,
            _ => Err(ApiError::new(ResponseError::InvalidRequest, "the topic is named twice")),
        };
        let failed = |error: ApiError| {
            CreatableTopicResult::default()
                .with_error_code(error.code())
                .with_error_message(error.text())
        };
        results.push(created.unwrap_or_else(failed).with_name(topic.name.clone()));
    }
    let created = results
        .iter()
        .filter(|result| result.error_code == 0)
        .map(|result| result.name.to_string());
    call.node.catch_up_everywhere(created.collect(), patience).await;
    call.respond(&CreateTopicsResponse::default().with_topics(results))
}

async fn create(
    Call { node, caller, .. }: &Call,
    wanted: &CreatableTopic,
    validate_only: bool,
) -> Result<CreatableTopicResult, ApiError> {
    caller.needs_here_or_on_cluster(Operation::Create, &wanted.name)?;
    let mut settings = Settings::new();
    for config in &wanted.configs {
        let null = || {
            ApiError::new(
                ResponseError::InvalidConfig,
                format!("{:?} has no value", config.name.as_str()),
            )
        };
        settings
            .insert(config.name.to_string(), config.value.as_ref().ok_or_else(null)?.to_string());
    }

    if usize::try_from(wanted.num_partitions).is_ok_and(|count| count > MAX_PARTITIONS) {
        let message = format!(
            "{} partitions are more than the {MAX_PARTITIONS} that a cluster holds",
            wanted.num_partitions
        );
        return Err(ApiError::new(ResponseError::PolicyViolation, message));
    }
    let command = Command::CreateTopic {
        name: wanted.name.to_string(),
        layout: layout(node, wanted)?,
        settings,
    };
    // Trying it first keeps what would be refused out of the Raft log.
    let mut metadata = Metadata::clone(&node.quorum.metadata());
    metadata.apply(command.clone())?;
    if !validate_only {
        caller.propose(command).await?;
        metadata = Metadata::clone(&node.quorum.metadata());
    }

    let topic = metadata.topic(&wanted.name).ok_or(Refusal::UnknownTopic)?;
    let defaults = metadata.defaults(node.id, &node.settings);
    let described = defaults.describe_topic(&topic.settings, topic.replication_factor);
    let configs = described.into_iter().map(|one| {
        CreatableTopicConfigs::default()
            .with_name(one.name.into())
            .with_config_source(one.source() as i8)
            .with_value(one.value.map(StrBytes::from_string))
    });
    // Kafka gives an id even when it only validates. It must not be the one that the next topic gets.
    let id = if validate_only { topic.id.0.map(|byte| !byte) } else { topic.id.0 };
    let result = CreatableTopicResult::default()
        .with_topic_id(Uuid::from_bytes(id))
        .with_error_message(None);
    if !caller.may(Operation::DescribeConfigs, On::Topic(&wanted.name)) {
        return Ok(
            result.with_topic_config_error_code(ResponseError::TopicAuthorizationFailed.code())
        );
    }
    Ok(result
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(topic.replication_factor as i16)
        .with_configs(Some(configs.collect())))
}

fn layout(node: &Node, wanted: &CreatableTopic) -> Result<Layout, ApiError> {
    let partitions = Some(wanted.num_partitions).filter(|count| *count != -1);
    let replication_factor = Some(wanted.replication_factor).filter(|factor| *factor != -1);
    if wanted.assignments.is_empty() {
        return Ok(Layout::Spread {
            partitions: partitions.unwrap_or(node.config.num_partitions),
            replication_factor: replication_factor
                .or_else(|| Some(node.default_replication_factor())),
        });
    }
    if partitions.is_some() || replication_factor.is_some() {
        let message = "with assignments, the partition count and the replication factor must be -1";
        return Err(ApiError::new(ResponseError::InvalidRequest, message));
    }
    let mut assignments: Vec<_> = wanted.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if !assignments.iter().zip(0..).all(|(assignment, index)| assignment.partition_index == index) {
        return Err(ApiError::new(
            ResponseError::InvalidReplicaAssignment,
            "partitions must be numbered from 0 with no gap",
        ));
    }
    let replicas = assignments
        .iter()
        .map(|assignment| assignment.broker_ids.iter().map(|id| NodeId(id.0)).collect());
    Ok(Layout::Manual(replicas.collect()))
}
