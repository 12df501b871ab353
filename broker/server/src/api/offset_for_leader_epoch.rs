//! OffsetForLeaderEpoch: where a leadership's offsets end. A consumer asks after a change of leader,
//! to learn whether it has read records that were cut.

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use weirlog_records::{LeaderEpoch, PartitionIndex, Position};

use super::{ApiError, Call, claimed_epoch, find_topic};
use crate::connection::Hangup;
use crate::node::View;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: OffsetForLeaderEpochRequest,
) -> Result<Response, Hangup> {
    let view = call.node.view();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let answer = EpochEndOffset::default().with_partition(wanted.partition);
            match find(&view, &topic.topic, wanted) {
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
    view: &View,
    topic: &str,
    wanted: &OffsetForLeaderPartition,
) -> Result<Option<Position>, ApiError> {
    let replica = find_topic(view, topic, None)?.replica(PartitionIndex(wanted.partition))?;
    let claimed = claimed_epoch(wanted.current_leader_epoch);
    Ok(replica.partition.end_of_epoch(LeaderEpoch(wanted.leader_epoch), claimed)?)
}
