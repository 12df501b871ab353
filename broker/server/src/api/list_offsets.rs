//! ListOffsets: the start or end of a partition, or its first record at a time.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use weirlog_records::{LeaderEpoch, Offset, PartitionIndex, Timestamp};

use super::{ApiError, Call, claimed_epoch, reads};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::partition::{Moment, Reads};
use crate::response::Response;

const FIRST_VERSION_WITH_EPOCH: i16 = 4;

pub(super) async fn handle(call: Call, request: ListOffsetsRequest) -> Result<Response, Hangup> {
    let mut mentions = BTreeMap::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((topic.name.as_str(), partition.partition_index)).or_insert(0) += 1;
        }
    }
    let mut topics = Vec::new();
    for topic in &request.topics {
        let mut partitions = Vec::new();
        for partition in &topic.partitions {
            // A partition is answered once, however often it is named.
            let key = (topic.name.as_str(), partition.partition_index);
            let Some(count) = mentions.remove(&key) else { continue };
            let found = match count {
                1 => find(&call, &topic.name, partition, reads(request.isolation_level)).await,
                _ => Err(ApiError::new(
                    ResponseError::InvalidRequest,
                    "the partition is named twice",
                )),
            };
            let mut answer = ListOffsetsPartitionResponse::default()
                .with_partition_index(partition.partition_index);
            match found {
                Err(error) => answer.error_code = error.code(),
                Ok(None) => {}
                Ok(Some((offset, timestamp, epoch))) => {
                    (answer.offset, answer.timestamp) = (offset.0, timestamp.0);
                    if call.version >= FIRST_VERSION_WITH_EPOCH {
                        answer.leader_epoch = epoch.0;
                    }
                }
            }
            partitions.push(answer);
        }
        if partitions.is_empty() && !topic.partitions.is_empty() {
            continue;
        }
        topics.push(
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions),
        );
    }
    call.respond(&ListOffsetsResponse::default().with_topics(topics))
}

async fn find(
    call: &Call,
    topic: &str,
    wanted: &ListOffsetsPartition,
    reads: Reads,
) -> Result<Option<(Offset, Timestamp, LeaderEpoch)>, ApiError> {
    let replica = call
        .topic(Operation::Describe, &call.node.view(), topic, None)?
        .replica(PartitionIndex(wanted.partition_index))?;
    let epoch = claimed_epoch(wanted.current_leader_epoch);
    let moment = match (wanted.timestamp, call.version) {
        (-1, _) => return Ok(replica.partition.offset_at(Moment::Latest, epoch, reads)?),
        // With no tiered storage, the earliest local offset is the earliest, and none is tiered.
        (-2, _) | (-4, 8..) => {
            return Ok(replica.partition.offset_at(Moment::Earliest, epoch, reads)?);
        }
        (-5, 9..) => return Ok(None),
        (-3, 7..) => Moment::MaxTimestamp,
        (time @ 0.., _) => Moment::At(Timestamp(time)),
        _ => {
            return Err(ApiError::new(
                ResponseError::UnsupportedVersion,
                "this version has no such timestamp",
            ));
        }
    };
    Ok(call.node.on_disk(move || replica.partition.offset_at(moment, epoch, reads)).await?)
}
