//! What the APIs for settings share: whose settings a request means, and how they are changed.

use std::collections::BTreeSet;

use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::settings::{Described, Edit, NODE_ID_NAMES};
use weirlog_cluster::{Command, Metadata, Refusal, Resource, check_topic_name};

use super::{ApiError, Call, repeated};
use crate::access::{On, Operation};
use crate::node::Node;

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
/// These three have settings in Kafka, and none here.
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;
pub(super) const RESOURCE_TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

/// What is done to a setting.
pub(super) const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// What ACLs must allow it on, for a caller to see or change the settings of this resource.
pub(super) fn guard(kind: i8, name: &str) -> On<'_> {
    match kind {
        TOPIC => On::Topic(name),
        GROUP => On::Group(name),
        _ => On::Cluster,
    }
}

/// What a request means, or `None` if that has no settings here. Only a node itself knows what it
/// was started with, so as in Kafka it answers for no other.
pub(super) fn resource(node: &Node, kind: i8, name: &str) -> Result<Option<Resource>, ApiError> {
    match kind {
        TOPIC => Ok(Some(Resource::Topic(name.to_owned()))),
        BROKER if name.is_empty() => Ok(Some(Resource::Cluster)),
        BROKER | BROKER_LOGGER if name.parse() != Ok(node.id.0) => Err(ApiError::invalid_request(
            format_args!("this is node {}, and the request is for node {name:?}", node.id),
        )),
        BROKER => Ok(Some(Resource::Node(node.id))),
        CLIENT_METRICS | GROUP if name.is_empty() => {
            Err(ApiError::invalid_request("the name is empty"))
        }
        BROKER_LOGGER | CLIENT_METRICS | GROUP => Ok(None),
        _ => Err(ApiError::invalid_request(format_args!("unknown resource type {kind}"))),
    }
}

/// A resource's settings, as they are in force on this node.
pub(super) fn describe(
    node: &Node,
    metadata: &Metadata,
    resource: &Resource,
) -> Result<Vec<Described>, Refusal> {
    let defaults = metadata.defaults(node.id, &node.settings);
    Ok(match resource {
        Resource::Topic(name) => {
            check_topic_name(name)?;
            let topic = metadata.topic(name).ok_or(Refusal::UnknownTopic)?;
            defaults.describe_topic(&topic.settings, topic.replication_factor)
        }
        Resource::Node(id) => {
            let mut started_with = node.settings.clone();
            started_with.extend(NODE_ID_NAMES.map(|name| (name.to_owned(), id.to_string())));
            metadata
                .defaults(*id, &started_with)
                .describe_node(node.default_replication_factor() as usize)
        }
        Resource::Cluster => defaults.describe_cluster(),
    })
}

/// The changes that a request asks of one resource.
pub(super) struct Alteration<'a> {
    pub kind: i8,
    pub name: &'a str,
    /// Each setting's name, what is done to it, and with what.
    pub changes: Vec<(&'a str, i8, &'a Option<StrBytes>)>,
}

/// Alters each resource, whole or not at all, and answers for each in order.
pub(super) async fn alter(
    call: &Call,
    wanted: Vec<Alteration<'_>>,
    keeps_others: bool,
    validate_only: bool,
) -> Vec<Result<(), ApiError>> {
    let (node, metadata) = (&call.node, call.node.current_metadata().await.map_err(ApiError::from));
    let twice: BTreeSet<_> = repeated(wanted.iter().map(|one| (one.kind, one.name)));
    let (mut verdicts, mut is_changed) = (Vec::new(), false);
    for one in &wanted {
        let altered = async {
            call.caller.needs(Operation::AlterConfigs, guard(one.kind, one.name))?;
            if twice.contains(&(one.kind, one.name)) {
                return Err(ApiError::invalid_request("the resource is named twice"));
            }
            let metadata = metadata.as_ref().map_err(ApiError::clone)?;
            let command = command(node, metadata, one, keeps_others)?;
            metadata.rehearse(&command)?;
            if !validate_only {
                call.caller.propose(command).await?;
                is_changed = true;
            }
            Ok(())
        };
        verdicts.push(altered.await);
    }
    if is_changed {
        call.spread().await;
    }
    verdicts
}

fn command(
    node: &Node,
    metadata: &Metadata,
    wanted: &Alteration<'_>,
    keeps_others: bool,
) -> Result<Command, ApiError> {
    if let Some(name) = repeated(wanted.changes.iter().map(|(name, ..)| *name)).first() {
        return Err(ApiError::invalid_request(format_args!("{name:?} is named twice")));
    }
    if (wanted.kind, wanted.name) == (TOPIC, "") {
        return Err(ApiError::invalid_request("defaults for topics are settings of brokers"));
    }
    let resource = resource(node, wanted.kind, wanted.name)?
        .ok_or_else(|| ApiError::invalid_request("only topics and brokers have settings"))?;
    // Kafka starts a list from its built-in default, and so can add "delete" to a topic that inherits
    // "compact". Here it starts from the value in force.
    let in_force = match &resource {
        Resource::Cluster => describe(node, metadata, &Resource::Node(node.id)),
        other => describe(node, metadata, other),
    };
    let in_force = in_force.unwrap_or_default();
    let mut edits = Vec::new();
    for &(name, operation, value) in &wanted.changes {
        let null = || ApiError::invalid_request(format_args!("{name:?} has no value"));
        let value = || value.as_ref().map(StrBytes::to_string).ok_or_else(null);
        let inherited = || {
            let described = in_force.iter().find(|described| described.name == name);
            described.and_then(|described| described.value.clone()).unwrap_or_default()
        };
        let edit = match operation {
            SET => Edit::Set(value()?),
            DELETE => Edit::Delete,
            APPEND => Edit::Append { items: value()?, inherited: inherited() },
            SUBTRACT => Edit::Subtract { items: value()?, inherited: inherited() },
            _ => {
                return Err(ApiError::invalid_request(format_args!(
                    "unknown operation {operation}"
                )));
            }
        };
        edits.push((name.to_owned(), edit));
    }
    Ok(Command::Configure { resource, edits, keeps_others })
}
