//! Metadata: the brokers, and who leads what. Asking about a missing topic may create it.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;
use uuid::Uuid;
use weirlog_cluster::{Command, Layout, Refusal, check_topic_name};
use weirlog_records::NodeId;

use super::{ApiError, Call, find_topic};
use crate::connection::Hangup;
use crate::node::{Absent, Node, ProposeError, TopicView};
use crate::response::Response;

/// How long an answer waits for a topic that it has created.
const CREATION_WAIT: Duration = Duration::from_secs(5);
/// With no ACLs, a client may do all that Kafka defines for a topic, or for the cluster.
const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

pub(super) async fn handle(call: Call, request: MetadataRequest) -> Result<Response, Hangup> {
    let node = &call.node;
    let mut topics = Vec::new();
    // Version 0 has no null, and asks for everything with an empty list.
    match request.topics.filter(|topics| call.version > 0 || !topics.is_empty()) {
        None => topics.extend(node.view().topics().map(|topic| describe(topic))),
        Some(wanted) => {
            let may_create = request.allow_auto_topic_creation && node.config.auto_create_topics;
            let (mut seen, deadline) = (BTreeSet::new(), Instant::now() + CREATION_WAIT);
            for topic in wanted {
                if seen.insert((topic.name.clone(), topic.topic_id)) {
                    topics.push(look_up(&call, topic, may_create, deadline).await);
                }
            }
        }
    }
    if request.include_topic_authorized_operations {
        topics.iter_mut().for_each(|topic| topic.topic_authorized_operations = TOPIC_OPERATIONS);
    }

    let metadata = node.view().metadata.clone();
    let brokers = metadata.brokers().iter().map(|(id, broker)| {
        let host = StrBytes::from_string(broker.host.clone());
        MetadataResponseBroker::default()
            .with_node_id(BrokerId(id.0))
            .with_host(host)
            .with_port(broker.port.into())
    });
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(StrBytes::from_string(
            URL_SAFE_NO_PAD.encode(metadata.identity().cluster_id),
        )))
        .with_controller_id(BrokerId(node.id.0))
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = CLUSTER_OPERATIONS;
    }
    call.respond(&response)
}

async fn look_up(
    call: &Call,
    wanted: MetadataRequestTopic,
    may_create: bool,
    deadline: Instant,
) -> MetadataResponseTopic {
    let id = Some(wanted.topic_id).filter(|id| !id.is_nil() || wanted.name.is_none());
    let name = wanted.name.as_ref().map_or("", |name| name.as_str());
    let find = || find_topic(&call.node.view(), name, id).map(|topic| describe(topic));
    let found = async {
        if id.is_none() && call.node.view().topic(name).is_none() {
            check_topic_name(name)?;
            if may_create && Instant::now() < deadline {
                create(&call.node, name, deadline).await?;
            }
        }
        find()
    };
    found.await.unwrap_or_else(|error| {
        let name = wanted.name.clone().or_else(|| (call.version < 12).then(Default::default));
        MetadataResponseTopic::default()
            .with_error_code(error.code())
            .with_name(name)
            .with_topic_id(wanted.topic_id)
    })
}

async fn create(node: &Node, name: &str, deadline: Instant) -> Result<(), ApiError> {
    let (partitions, replication_factor) =
        (node.config.num_partitions, node.config.default_replication_factor);
    let layout = Layout::Spread { partitions, replication_factor };
    match node
        .propose(Command::CreateTopic {
            name: name.to_owned(),
            layout,
            settings: Default::default(),
        })
        .await
    {
        Ok(_) | Err(ProposeError::Refused(Refusal::TopicExists { .. })) => {}
        Err(ProposeError::Quorum(error)) => {
            return Err(ApiError::new(ResponseError::LeaderNotAvailable, error));
        }
        Err(error) => return Err(error.into()),
    }
    node.catch_up(deadline, |topic| topic == name).await;
    Ok(())
}

fn describe(view: &TopicView) -> MetadataResponseTopic {
    let ids = |nodes: &[NodeId]| nodes.iter().map(|node| BrokerId(node.0)).collect();
    let partitions = view.topic.assignments().map(|(id, assignment)| {
        let partition = MetadataResponsePartition::default()
            .with_partition_index(id.index.0)
            .with_leader_id(BrokerId(assignment.leader.0))
            .with_leader_epoch(assignment.leader_epoch.0)
            .with_replica_nodes(ids(&assignment.replicas))
            .with_isr_nodes(ids(&assignment.isr));
        match view.replica(id.index) {
            Err(Absent::Offline(_)) => partition
                .with_error_code(ResponseError::LeaderNotAvailable.code())
                .with_leader_id(BrokerId(-1))
                .with_offline_replicas(ids(&[assignment.leader])),
            _ => partition,
        }
    });
    MetadataResponseTopic::default()
        .with_name(Some(StrBytes::from_string(view.topic.name.to_string()).into()))
        .with_topic_id(Uuid::from_bytes(view.topic.id.0))
        .with_partitions(partitions.collect())
}
