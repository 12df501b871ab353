//! DescribeTopicPartitions: who holds, leads and may lead each partition, a page at a time.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as Partition,
    DescribeTopicPartitionsResponseTopic as Topic,
};
use kafka_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};
use uuid::Uuid;
use weirlog_cluster::{Assignment, Metadata, Refusal, check_topic_name};
use weirlog_records::PartitionId;

use super::metadata::{broker_ids, offline_replicas};
use super::{ApiError, Call};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: DescribeTopicPartitionsRequest,
) -> Result<Response, Hangup> {
    let metadata = call.node.view().metadata.clone();
    let mut response = DescribeTopicPartitionsResponse::default();
    let names: BTreeSet<&str> = match request.topics.is_empty() {
        true => (metadata.topics().map(|topic| &*topic.name))
            .filter(|name| call.caller.may(Operation::Describe, On::Topic(name)))
            .collect(),
        false => request.topics.iter().map(|topic| topic.name.as_str()).collect(),
    };
    let cursor = request.cursor.as_ref().map(|at| (at.topic_name.as_str(), at.partition_index));
    let is_listed = |name| request.topics.is_empty() || names.contains(name);
    if cursor.is_some_and(|(name, index)| index < 0 || !is_listed(name)) {
        let refused = Topic::default().with_error_code(ResponseError::InvalidRequest.code());
        let topics =
            request.topics.iter().map(|topic| refused.clone().with_name(Some(topic.name.clone())));
        return call.respond(&response.with_topics(topics.collect()));
    }

    let (first_name, first_index) = cursor.unwrap_or(("", 0));
    let mut room = (request.response_partition_limit.max(1) as usize)
        .min(call.node.config.max_request_partitions);
    for &name in names.range(first_name..) {
        let owned = TopicName(name.to_owned().into());
        let resume_at =
            |index| Cursor::default().with_topic_name(owned.clone()).with_partition_index(index);
        if room == 0 {
            response.next_cursor = Some(resume_at(0));
            break;
        }
        let answer = Topic::default().with_name(Some(owned.clone()));
        if let Err(denied) = call.caller.needs(Operation::Describe, On::Topic(name)) {
            response.topics.push(answer.with_error_code(denied.code()));
            continue;
        }
        let answer =
            answer.with_topic_authorized_operations(call.caller.operations(On::Topic(name)));
        let Some(topic) = metadata.topic(name) else {
            let refusal = check_topic_name(name).err().unwrap_or(Refusal::UnknownTopic);
            response.topics.push(answer.with_error_code(ApiError::from(refusal).code()));
            continue;
        };
        let mut rest =
            topic.assignments().skip(if name == first_name { first_index as usize } else { 0 });
        let page: Vec<_> =
            rest.by_ref().take(room).map(|(id, held)| describe(&metadata, id, held)).collect();
        room -= page.len();
        response.topics.push(
            answer
                .with_topic_id(Uuid::from_bytes(topic.id.0))
                .with_is_internal(topic.is_internal())
                .with_partitions(page),
        );
        if let Some((next, _)) = rest.next() {
            response.next_cursor = Some(resume_at(next.index.0));
            break;
        }
    }
    call.respond(&response)
}

fn describe(metadata: &Metadata, id: PartitionId, assignment: &Assignment) -> Partition {
    Partition::default()
        .with_partition_index(id.index.0)
        .with_leader_id(BrokerId(assignment.leader.map_or(-1, |leader| leader.0)))
        .with_leader_epoch(assignment.leader_epoch.0)
        .with_replica_nodes(broker_ids(&assignment.replicas))
        .with_isr_nodes(broker_ids(&assignment.isr))
        .with_eligible_leader_replicas(Some(broker_ids(&assignment.elr)))
        .with_last_known_elr(Some(broker_ids(assignment.last_eligible.keys())))
        .with_offline_replicas(offline_replicas(metadata, assignment))
}
