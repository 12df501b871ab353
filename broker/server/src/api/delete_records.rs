//! DeleteRecords: moves partitions' starts on. The answer comes once the metadata has committed that,
//! so no leader will serve those records again.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use tokio::time::timeout;
use weirlog_cluster::{Cleaning, Command};
use weirlog_records::{Offset, PartitionId, PartitionIndex};

use super::{ApiError, Call, each_partition};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

/// The offset that stands for a partition's end.
const END: i64 = -1;
/// Kafka answers at once where no follower is waited for, so clients may ask with no time to spare.
const LEAST_WAIT: Duration = Duration::from_secs(5);

pub(super) async fn handle(call: Call, request: DeleteRecordsRequest) -> Result<Response, Hangup> {
    let asked = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(move |one| (topic, one)));
    let wanted: Vec<_> = asked.map(|(topic, one)| choose(&call, &topic.name, one)).collect();
    let patience = LEAST_WAIT.max(Duration::from_millis(request.timeout_ms.max(0) as u64));
    let proposed =
        timeout(patience, each_partition::propose(&call, wanted.clone(), Command::Clean));
    let verdicts = proposed.await.ok().and_then(Result::ok);

    let mut outcomes = wanted.into_iter().enumerate().map(|(place, chosen)| {
        let (_, cleaning) = chosen.map_err(|error| error.code())?;
        let verdicts = verdicts.as_ref().ok_or(ResponseError::RequestTimedOut.code())?;
        verdicts[place].as_ref().map(|()| cleaning.start).map_err(ApiError::code)
    });
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(one, outcome)| {
            DeleteRecordsPartitionResult::default()
                .with_partition_index(one.partition_index)
                .with_low_watermark(outcome.map_or(-1, |start| start.0))
                .with_error_code(outcome.err().unwrap_or(0))
        });
        DeleteRecordsTopicResult::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    call.respond(&DeleteRecordsResponse::default().with_topics(topics.collect()))
}

fn choose(
    call: &Call,
    topic: &str,
    asked: &DeleteRecordsPartition,
) -> Result<(PartitionId, Cleaning), ApiError> {
    let view = call.node.view();
    let found = call.topic(Operation::Delete, &view, topic, None)?;
    if found.topic.is_internal() {
        return Err(ApiError::new(ResponseError::InvalidTopicException, "the topic is internal"));
    }
    let partition = &found.replica(PartitionIndex(asked.partition_index))?.partition;
    let start = (asked.offset != END).then_some(Offset(asked.offset));
    Ok((partition.id(), partition.delete_before(start)?))
}
