//! Metadata: the brokers, and who leads what. Asking about a missing topic may create it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;
use uuid::Uuid;
use weirlog_cluster::groups::{Groups, OFFSETS_TOPIC};
use weirlog_cluster::settings::Settings;
use weirlog_cluster::transactions::{TRANSACTIONS_TOPIC, Transactions};
use weirlog_cluster::{Assignment, Command, Layout, Metadata, Refusal, check_topic_name};
use weirlog_records::NodeId;

use super::{ApiError, Call};
use crate::access::{Caller, On, Operation};
use crate::connection::Hangup;
use crate::node::{ProposeError, TopicView, View};
use crate::response::Response;

/// How long an answer waits for a topic that it has created.
const CREATION_WAIT: Duration = Duration::from_secs(5);
/// Two versions before it have a field for ids, which must be left empty.
const FIRST_VERSION_BY_ID: i16 = 12;
const FIRST_VERSION_WITH_LISTENER_ERROR: i16 = 6;

pub(super) async fn handle(call: Call, request: MetadataRequest) -> Result<Response, Hangup> {
    let node = &call.node;
    let (view, mut topics) = (node.view(), Vec::new());
    // Version 0 has no null, and asks for everything with an empty list.
    match request.topics.filter(|topics| call.version > 0 || !topics.is_empty()) {
        None => {
            let is_shown = |it: &&Arc<TopicView>| {
                call.caller.may(Operation::Describe, On::Topic(&it.topic.name))
            };
            topics
                .extend(view.topics().filter(is_shown).map(|topic| describe(&call, &view, topic)));
        }
        Some(wanted) if call.version < FIRST_VERSION_BY_ID && wanted.iter().any(is_by_id) => {
            let refused = |topic: MetadataRequestTopic| {
                MetadataResponseTopic::default()
                    .with_error_code(ResponseError::InvalidRequest.code())
                    .with_name(Some(topic.name.unwrap_or_default()))
                    .with_topic_id(topic.topic_id)
            };
            let topics = wanted.into_iter().map(refused).collect();
            return call.respond(&MetadataResponse::default().with_topics(topics));
        }
        Some(mut wanted) => {
            // As in Kafka, a request that has ids is answered for those alone.
            if wanted.iter().any(|topic| !topic.topic_id.is_nil()) {
                wanted.retain(|topic| !topic.topic_id.is_nil());
                wanted.iter_mut().for_each(|topic| topic.name = None);
            }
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
        let denial = ResponseError::TopicAuthorizationFailed.code();
        for topic in topics.iter_mut().filter(|topic| topic.error_code != denial) {
            let name = topic.name.as_ref().map_or("", |name| name.as_str());
            topic.topic_authorized_operations = call.caller.operations(On::Topic(name));
        }
    }

    let metadata = node.view().metadata.clone();
    let shown =
        metadata.brokers().iter().filter(|(id, broker)| broker.is_active() || **id == node.id);
    let brokers = shown.filter_map(|(id, broker)| {
        let address = call.caller.way_to(broker)?;
        let broker = MetadataResponseBroker::default()
            .with_node_id(BrokerId(id.0))
            .with_host(StrBytes::from_string(address.host.clone()))
            .with_port(address.port.into())
            .with_rack(broker.endpoint.rack.clone().map(StrBytes::from_string));
        Some(broker)
    });
    // Any node takes a request that is meant for the controller, so each names itself.
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(StrBytes::from_string(crate::admin::cluster_id(&metadata))))
        .with_controller_id(BrokerId(node.id.0))
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&call.caller);
    }
    call.respond(&response)
}

pub(super) fn cluster_operations(caller: &Caller) -> i32 {
    if caller.may(Operation::Describe, On::Cluster) { caller.operations(On::Cluster) } else { 0 }
}

fn is_by_id(topic: &MetadataRequestTopic) -> bool {
    !topic.topic_id.is_nil() || topic.name.is_none()
}

async fn look_up(
    call: &Call,
    wanted: MetadataRequestTopic,
    may_create: bool,
    deadline: Instant,
) -> MetadataResponseTopic {
    let id = is_by_id(&wanted).then_some(wanted.topic_id);
    let name = wanted.name.as_ref().map_or("", |name| name.as_str());

    let found = async {
        if id.is_none() && call.node.view().topic(name).is_none() {
            call.caller.needs(Operation::Describe, On::Topic(name))?;
            check_topic_name(name)?;
            if may_create && Instant::now() < deadline {
                create(&call.caller, name, deadline).await?;
            }
        }
        let view = call.node.view();
        call.topic(Operation::Describe, &view, name, id).map(|topic| describe(call, &view, topic))
    };
    found.await.unwrap_or_else(|error| {
        MetadataResponseTopic::default()
            .with_error_code(error.code())
            .with_name(wanted.name.clone())
            .with_topic_id(wanted.topic_id)
    })
}

async fn create(caller: &Caller, name: &str, deadline: Instant) -> Result<(), ApiError> {
    caller.needs_here_or_on_cluster(Operation::Create, name)?;
    let node = &caller.node;
    let (partitions, replication_factor) =
        (node.config.num_partitions, Some(node.default_replication_factor()));
    let layout = Layout::Spread { partitions, replication_factor };
    let command = Command::CreateTopic { name: name.to_owned(), layout, settings: Settings::new() };
    let created = match name {
        OFFSETS_TOPIC => node.ensure_topic::<Groups>().await,
        TRANSACTIONS_TOPIC => node.ensure_topic::<Transactions>().await,
        _ => caller.propose(command).await.map(drop),
    };
    match created {
        Ok(()) | Err(ProposeError::Refused(Refusal::TopicExists { .. })) => {}
        Err(ProposeError::Quorum(error)) => {
            return Err(ApiError::new(ResponseError::LeaderNotAvailable, error));
        }
        Err(error) => return Err(error.into()),
    }
    node.catch_up_everywhere(
        vec![name.to_owned()],
        deadline.saturating_duration_since(Instant::now()),
    )
    .await;
    Ok(())
}

fn describe(call: &Call, view: &View, topic: &TopicView) -> MetadataResponseTopic {
    let partitions = topic.topic.assignments().map(|(id, assignment)| {
        let leader = match view.leader_of(id) {
            Some((leader, _, broker)) if call.caller.way_to(broker).is_some() => Ok(leader),
            Some(_) if call.version >= FIRST_VERSION_WITH_LISTENER_ERROR => {
                Err(ResponseError::ListenerNotFound)
            }
            _ => Err(ResponseError::LeaderNotAvailable),
        };
        MetadataResponsePartition::default()
            .with_error_code(leader.err().map_or(0, |error| error.code()))
            .with_partition_index(id.index.0)
            .with_leader_id(BrokerId(leader.map_or(-1, |leader| leader.0)))
            .with_leader_epoch(assignment.leader_epoch.0)
            .with_replica_nodes(broker_ids(&assignment.replicas))
            .with_isr_nodes(broker_ids(&assignment.isr))
            .with_offline_replicas(offline_replicas(&view.metadata, assignment))
    });
    MetadataResponseTopic::default()
        .with_name(Some(StrBytes::from_string(topic.topic.name.to_string()).into()))
        .with_topic_id(Uuid::from_bytes(topic.topic.id.0))
        .with_is_internal(topic.topic.is_internal())
        .with_partitions(partitions.collect())
}

pub(super) fn broker_ids<'a>(nodes: impl IntoIterator<Item = &'a NodeId>) -> Vec<BrokerId> {
    nodes.into_iter().map(|node| BrokerId(node.0)).collect()
}

pub(super) fn offline_replicas(metadata: &Metadata, assignment: &Assignment) -> Vec<BrokerId> {
    let is_out =
        |node: &&NodeId| !metadata.brokers().get(node).is_some_and(|broker| broker.is_active());
    broker_ids(assignment.replicas.iter().filter(is_out))
}
