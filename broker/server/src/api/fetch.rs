//! Fetch: stored batches as they are, within the client's byte limits, after a wait if there are too few.
//!
//! As in Kafka, a partition's data may end in part of a batch, and the first batch of a response is
//! sent whole whatever the limits, so that a consumer always gets on.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::time::{Instant, timeout_at};
use weirlog_log::Handle;
use weirlog_records::{Offset, PartitionIndex};
use weirlog_wire::encode_fetch_response;

use super::{ApiError, Call, claimed_epoch, find_topic};
use crate::connection::Hangup;
use crate::partition::PartitionError;
use crate::replica::Replica;
use crate::response::Response;

const FIRST_VERSION_WITH_IDS: i16 = 13;
const READ_COMMITTED: i8 = 1;

type Wanted<'r> = (&'r FetchPartition, Result<Arc<Replica>, ApiError>);

/// One look at all the partitions.
#[derive(Default)]
struct Reading {
    partitions: Vec<PartitionData>,
    lens: Vec<usize>,
    ranges: Vec<(Handle, Range<u64>)>,
    bytes: usize,
    /// Whether waiting could not make the answer better.
    is_final: bool,
}

pub(super) async fn handle(call: Call, request: FetchRequest) -> Result<Response, Hangup> {
    if request.session_epoch > 0 {
        // No session is ever created, so a client has none to go on with.
        return call.respond(
            &FetchResponse::default().with_error_code(ResponseError::FetchSessionIdNotFound.code()),
        );
    }
    let node = &call.node;
    let view = node.view();
    let (mut wanted, mut seen) = (Vec::<Wanted<'_>>::new(), HashSet::new());
    for topic in &request.topics {
        let found = find_topic(
            &view,
            &topic.topic,
            (call.version >= FIRST_VERSION_WITH_IDS).then_some(topic.topic_id),
        );
        let mut replica = |index| {
            let replica = found.clone()?.replica(PartitionIndex(index))?;
            // Each mention may hold a file open until the response is sent.
            match seen.insert(replica.partition.id()) {
                true => Ok(replica),
                false => Err(ApiError::new(
                    ResponseError::InvalidRequest,
                    "the partition is named twice",
                )),
            }
        };
        wanted.extend(
            topic.partitions.iter().map(|partition| (partition, replica(partition.partition))),
        );
    }

    let wait_ms = (request.max_wait_ms.max(0) as u64).min(node.config.connections_max_idle_ms);
    let deadline = Instant::now() + Duration::from_millis(wait_ms);
    let is_enough =
        |reading: &Reading| reading.is_final || reading.bytes as i64 >= request.min_bytes.into();
    let mut reading = read(&call, &request, &wanted);
    while !is_enough(&reading)
        && !wanted.is_empty()
        && Instant::now() < deadline
        && !node.draining.is_cancelled()
    {
        let changes = wanted
            .iter()
            .flat_map(|(_, replica)| replica)
            .map(|replica| Box::pin(replica.progress()));
        let changed = select_all(changes);
        // A change may have come before the wait was set up.
        reading = read(&call, &request, &wanted);
        if !is_enough(&reading)
            && matches!(
                timeout_at(deadline, node.draining.run_until_cancelled(changed)).await,
                Ok(Some(_))
            )
        {
            reading = read(&call, &request, &wanted);
        }
    }

    let mut partitions = reading.partitions.into_iter();
    let topics = request.topics.iter().map(|topic| {
        FetchableTopicResponse::default()
            .with_topic(topic.topic.clone())
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.by_ref().take(topic.partitions.len()).collect())
    });
    let response = FetchResponse::default().with_responses(topics.collect());
    let pieces = encode_fetch_response(call.correlation_id, call.version, response, &reading.lens)?;
    Ok(Response { pieces, ranges: reading.ranges })
}

fn read(call: &Call, request: &FetchRequest, wanted: &[Wanted<'_>]) -> Reading {
    let max_bytes = (request.max_bytes.max(0) as usize).min(call.node.config.fetch_max_bytes);
    let mut reading = Reading::default();
    for (partition, replica) in wanted {
        let located = replica.as_ref().map_err(ApiError::clone).and_then(|replica| {
            let located = replica.partition.locate(
                Offset(partition.fetch_offset),
                claimed_epoch(partition.current_leader_epoch),
            );
            if let Err(error @ PartitionError::Log(_)) = &located {
                call.node.warn(format_args!("{}: a fetch failed: {error}", replica.name));
            }
            Ok(located?)
        });
        let mut data = PartitionData::default()
            .with_partition_index(partition.partition)
            .with_high_watermark(-1)
            .with_aborted_transactions((request.isolation_level == READ_COMMITTED).then(Vec::new));
        let mut len = 0;
        match located {
            Err(error) => (data.error_code, reading.is_final) = (error.code(), true),
            Ok(located) => {
                (data.high_watermark, data.last_stable_offset) = (located.end.0, located.end.0);
                data.log_start_offset = located.start.0;
                if let Some(span) = located.span {
                    let room = max_bytes
                        .saturating_sub(reading.bytes)
                        .min(partition.partition_max_bytes.max(0) as usize);
                    if span.first_batch_bytes <= room || reading.bytes == 0 {
                        len = ((span.range.end - span.range.start) as usize)
                            .min(room.max(span.first_batch_bytes));
                        reading
                            .ranges
                            .push((span.file, span.range.start..span.range.start + len as u64));
                    }
                    reading.is_final |= span.more_follows || reading.bytes + len >= max_bytes;
                }
            }
        }
        reading.bytes += len;
        reading.lens.push(len);
        reading.partitions.push(data);
    }
    reading
}
