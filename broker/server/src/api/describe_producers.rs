//! DescribeProducers: the producers that a replica remembers, and where their open transactions began.

use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use weirlog_cluster::check_topic_name;
use weirlog_records::PartitionIndex;

use super::groups::Allowance;
use super::{ApiError, Call};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: DescribeProducersRequest,
) -> Result<Response, Hangup> {
    let (mut allowance, mut topics) = (Allowance::new(&call.node), Vec::new());
    for topic in request.topics {
        let mut partitions = Vec::new();
        for index in topic.partition_indexes {
            let answer = PartitionResponse::default().with_partition_index(index);
            let answer = match describe(&call, &topic.name, PartitionIndex(index)) {
                Ok(producers) => answer.with_active_producers(producers),
                Err(error) => answer.with_error_code(error.code()).with_error_message(error.text()),
            };
            allowance.spend(size_of_val(&answer.active_producers[..]))?;
            partitions.push(answer);
        }
        topics.push(TopicResponse::default().with_name(topic.name).with_partitions(partitions));
    }
    call.respond(&DescribeProducersResponse::default().with_topics(topics))
}

fn describe(
    call: &Call,
    topic: &str,
    index: PartitionIndex,
) -> Result<Vec<ProducerState>, ApiError> {
    check_topic_name(topic)?;
    let replica = call.topic(Operation::Read, &call.node.view(), topic, None)?.replica(index)?;
    let producers = replica.partition.producers()?;
    let states = producers.into_iter().map(|(known, began)| {
        ProducerState::default()
            .with_producer_id(known.producer.id.0.into())
            .with_producer_epoch(known.producer.epoch.0.into())
            .with_last_sequence(known.last_sequence.map_or(-1, |sequence| sequence.0))
            .with_last_timestamp(known.last_write.0)
            .with_coordinator_epoch(known.marked.map_or(-1, |(_, epoch)| epoch.0))
            .with_current_txn_start_offset(began.map_or(-1, |offset| offset.0))
    });
    Ok(states.collect())
}
