//! OffsetForLeaderEpoch: where a leadership's offsets end. A consumer asks after a change of leader,
//! to learn whether it has read records that were cut.

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use weirlog_records::{LeaderEpoch, PartitionIndex, Position};

use super::{ApiError, Call, claimed_epoch};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: OffsetForLeaderEpochRequest,
) -> Result<Response, Hangup> {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let answer = EpochEndOffset::default().with_partition(wanted.partition);
            match find(&call, &topic.topic, wanted) {
                Ok(Some(end)) => {
                    answer.with_leader_epoch(end.epoch.0).with_end_offset(end.offset.0)
                }
                Ok(None) => answer,
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    call.respond(&OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
}

fn find(
    call: &Call,
    topic: &str,
    wanted: &OffsetForLeaderPartition,
) -> Result<Option<Position>, ApiError> {
    let (view, index) = (call.node.view(), PartitionIndex(wanted.partition));
    let replica = call.topic(Operation::Describe, &view, topic, None)?.replica(index)?;
    let claimed = claimed_epoch(wanted.current_leader_epoch);
    Ok(replica.partition.end_of_epoch(LeaderEpoch(wanted.leader_epoch), claimed)?)
}
