//! DeleteTopics, by name or by id. It never forces: a topic with records in transit stays.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::errors::verdict;
use super::{ApiError, Call, find_topic, repeated};
use crate::access::{On, Operation};
use crate::admin;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: DeleteTopicsRequest) -> Result<Response, Hangup> {
    let named = request
        .topic_names
        .into_iter()
        .map(|name| DeleteTopicState::default().with_name(Some(name)));
    let all: Vec<_> = named.chain(request.topics).collect();
    // A topic that is named once by its name and once by its id is named twice too.
    let metadata = call.node.quorum.metadata();
    let key = |wanted: &DeleteTopicState| match wanted
        .name
        .as_ref()
        .filter(|name| call.caller.may(Operation::Describe, On::Topic(name)))
        .and_then(|name| metadata.topic(name))
    {
        Some(topic) if wanted.topic_id.is_nil() => (None, Uuid::from_bytes(topic.id.0)),
        _ => (wanted.name.clone(), wanted.topic_id),
    };
    let twice = repeated(all.iter().map(key));
    // It gets one answer, in which the client finds it by either.
    let mut unanswered = BTreeMap::new();
    for wanted in &all {
        let (name, id) = unanswered.entry(key(wanted)).or_insert((None, Uuid::nil()));
        (*name, *id) = (name.take().or(wanted.name.clone()), wanted.topic_id.max(*id));
    }
    let mut results = Vec::new();
    for wanted in &all {
        let Some((name, id)) = unanswered.remove(&key(wanted)) else { continue };
        let mut result = DeletableTopicResult::default().with_name(name).with_topic_id(id);
        let deleted = match twice.contains(&key(wanted)) {
            true => Err(ApiError::invalid_request("the topic is named twice")),
            false => delete(&call, wanted, &mut result).await,
        };
        (result.error_code, result.error_message) = verdict(deleted);
        results.push(result);
    }
    call.respond(&DeleteTopicsResponse::default().with_responses(results))
}

async fn delete(
    call: &Call,
    wanted: &DeleteTopicState,
    result: &mut DeletableTopicResult,
) -> Result<(), ApiError> {
    let id = Some(wanted.topic_id).filter(|id| !id.is_nil());
    if id.is_some() == wanted.name.is_some() {
        return Err(ApiError::new(
            ResponseError::InvalidRequest,
            "give either a topic's name or its id",
        ));
    }
    let (caller, name) = (&call.caller, wanted.name.as_ref().map_or("", |name| name.as_str()));
    let view = call.node.view();
    let allowed = match caller.may(Operation::Delete, On::Cluster) {
        true => find_topic(&view, name, id),
        false => call.topic(Operation::Delete, &view, name, id),
    };
    // As in Kafka, a refusal by id names the topic to whoever may describe it.
    if let Ok(found) = find_topic(&view, name, id)
        && (allowed.is_ok() || caller.may(Operation::Describe, On::Topic(&found.topic.name)))
    {
        result.name = Some(StrBytes::from_string(found.topic.name.to_string()).into());
    }
    let topic = allowed?.topic.clone();
    drop(view);
    result.topic_id = Uuid::from_bytes(topic.id.0);
    Ok(admin::delete(caller, &topic, false).await?)
}
