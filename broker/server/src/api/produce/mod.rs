//! Produce: appends each partition's batch at once, and answers when its `acks` are met.

mod appending;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use kafka_protocol::messages::{BrokerId, ProduceRequest, ProduceResponse};
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;
use weirlog_cluster::Refusals;
use weirlog_cluster::access::Flow;
use weirlog_records::{BatchHeader, PartitionId, PartitionIndex, ProducerStamp};

use self::appending::{Appended, Part, append_all};
use super::{ApiError, Call, find_topic};
use crate::connection::{Hangup, Reply};
use crate::replica::WaitError;
use crate::response::Response;

const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 10;
const FIRST_VERSION_WITH_IDS: i16 = 13;
/// A connection with this many refused batches outstanding is closed, which also starts it afresh.
const MAX_REFUSALS: usize = 50_000;
const MAX_TOPIC_CHARS: usize = 256;

/// A partition as the client named it, whether or not it exists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target(String, Uuid, PartitionIndex);

/// A connection's refusals. A batch may be refused as it is read, or while its answer waits.
pub(super) type SharedRefusals = Arc<Mutex<Refusals<Target>>>;

pub(super) async fn handle(
    call: Call,
    mut request: ProduceRequest,
    shared: &SharedRefusals,
) -> Result<Reply, Hangup> {
    let (acks, arrived) = (request.acks, Instant::now());
    let pushback = Duration::from_millis(call.node.config.pushback_ms);
    let deadline = arrived + pushback.max(Duration::from_millis(request.timeout_ms.max(0) as u64));

    let charge =
        call.caller.charge(call.caller.quota(&call.client_id, Flow::Produce), call.size_bytes);

    let (mut parts, transactional_id) =
        (Vec::new(), request.transactional_id.as_ref().map(|id| id.as_str()));
    for topic in &mut request.topic_data {
        for partition in &mut topic.partition_data {
            let bytes = partition.records.take().unwrap_or_default();
            let (index, header) =
                (PartitionIndex(partition.index), BatchHeader::parse(&bytes).ok());
            parts.push(Part {
                topic: &topic.name,
                topic_id: topic.topic_id,
                index,
                bytes,
                header,
                transactional_id,
                is_blocked: false,
            });
        }
    }
    for part in &mut parts {
        part.is_blocked = is_blocked(&call, part, shared);
    }
    let appended = append_all(&call, &parts, acks, arrived + pushback).await;

    let mut refusals = shared.lock();
    for (part, outcome) in parts.iter().zip(&appended) {
        match (part.stamp().filter(|_| !part.is_blocked), outcome) {
            (Some(stamp), Err(error)) if error.kind.is_retriable() => {
                refusals.refused(part.target(), stamp, call.node.now().monotonic_ms)
            }
            (Some(stamp), _) if refusals.count() > 0 => refusals.settled(part.target(), stamp),
            _ => {}
        }
    }
    if refusals.count() > MAX_REFUSALS {
        return Err(Hangup::Client(format!(
            "more than {MAX_REFUSALS} of its batches were refused and never sent again"
        )));
    }
    if acks == 0 {
        // Closing the connection is the only way to tell such a producer to look for the leader again.
        return match appended.into_iter().find_map(Result::err) {
            Some(error) => Err(Hangup::Client(format!(
                "a batch sent with acks=0 was refused: {}",
                error.message
            ))),
            None => Ok(Box::pin(std::future::ready(Ok(Response::default())))),
        };
    }

    let stamps = parts.iter().map(Part::stamp);
    let waiting = appended.into_iter().zip(stamps).collect();
    // The names are copied, so that the request's frame is freed while the answer waits.
    let topics = request.topic_data.iter().map(|topic| {
        let partition =
            |index| PartitionProduceResponse::default().with_index(index).with_base_offset(-1);
        TopicProduceResponse::default()
            .with_name(
                kafka_protocol::protocol::StrBytes::from_string(topic.name.to_string()).into(),
            )
            .with_topic_id(topic.topic_id)
            .with_partition_responses(
                topic.partition_data.iter().map(|data| partition(data.index)).collect(),
            )
    });
    let response = ProduceResponse::default()
        .with_responses(topics.collect())
        .with_throttle_time_ms(charge.throttle_ms);
    Ok(Box::pin(answer(call, response, waiting, shared.clone(), acks == -1, deadline)))
}

/// Whether a batch has to wait for an earlier one that was refused on this connection.
fn is_blocked(call: &Call, part: &Part<'_>, shared: &SharedRefusals) -> bool {
    let (Some(header), Some(stamp)) = (&part.header, part.stamp()) else { return false };
    let mut refusals = shared.lock();
    if refusals.count() == 0
        || !refusals.blocks(&part.target(), stamp, call.node.now().monotonic_ms)
    {
        return false;
    }
    let id = (call.version >= FIRST_VERSION_WITH_IDS).then_some(part.topic_id);
    let has_landed = find_topic(&call.node.view(), part.topic, id).is_ok_and(|topic| {
        topic.replica(part.index).is_ok_and(|replica| replica.partition.has_all_before(header))
    });
    if has_landed {
        refusals.landed_elsewhere(part.target(), stamp.id);
    }
    !has_landed
}

async fn answer(
    call: Call,
    mut response: ProduceResponse,
    waiting: Vec<(Appended, Option<ProducerStamp>)>,
    refusals: SharedRefusals,
    all_replicas: bool,
    deadline: Instant,
) -> Result<Response, Hangup> {
    let mut waiting = waiting.into_iter();
    for topic in &mut response.responses {
        for (partition, (appended, stamp)) in topic.partition_responses.iter_mut().zip(&mut waiting)
        {
            let settled = async {
                let (replica, receipt) = appended?;
                let outcome = replica.settled(receipt, all_replicas, deadline).await;
                if let (Err(WaitError::Partition(_)), Some(stamp)) = (&outcome, stamp) {
                    // The leadership is over and the write may be cut, so later batches must wait for its retry.
                    let target =
                        Target::new(&topic.name, topic.topic_id, PartitionIndex(partition.index));
                    refusals.lock().refused(target, stamp, call.node.now().monotonic_ms);
                }
                // Any other error would tell the client that the batch can never appear.
                outcome.map_err(|_| WaitError::TimedOut)?;
                Ok::<_, ApiError>((receipt, replica.partition.start().map_or(-1, |start| start.0)))
            };
            match settled.await {
                Ok((receipt, start)) => {
                    (partition.base_offset, partition.log_start_offset) = (receipt.base.0, start);
                    partition.log_append_time_ms =
                        receipt.log_append_time.map_or(-1, |time| time.0);
                }
                Err(error) => refuse(partition, error),
            }
        }
    }
    if call.version >= FIRST_VERSION_WITH_LEADER_HINTS {
        point_to_leaders(&call, &mut response);
    }
    call.respond(&response)
}

fn refuse(partition: &mut PartitionProduceResponse, error: ApiError) {
    let blamed = error.bad_records.iter().map(|bad| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(bad.index)
            .with_batch_index_error_message(Some(bad.to_string().into()))
    });
    partition.record_errors = blamed.collect();
    (partition.error_code, partition.error_message) = (error.code(), error.text());
}

/// Spares the client a request for metadata (KIP-951).
fn point_to_leaders(call: &Call, response: &mut ProduceResponse) {
    for topic in &mut response.responses {
        let id = (call.version >= FIRST_VERSION_WITH_IDS).then_some(topic.topic_id);
        for partition in &mut topic.partition_responses {
            if partition.error_code != ResponseError::NotLeaderOrFollower.code() {
                continue;
            }
            let (view, index) = (call.node.view(), PartitionIndex(partition.index));
            let Some((leader, epoch, broker)) = find_topic(&view, &topic.name, id)
                .ok()
                .and_then(|found| view.leader_of(PartitionId { topic: found.topic.id, index }))
            else {
                continue;
            };
            let Some(address) = call.caller.way_to(broker) else { continue };
            let node_id = BrokerId(leader.0);
            partition.current_leader =
                LeaderIdAndEpoch::default().with_leader_id(node_id).with_leader_epoch(epoch.0);
            if response.node_endpoints.iter().all(|known| known.node_id != node_id) {
                response.node_endpoints.push(
                    NodeEndpoint::default()
                        .with_node_id(node_id)
                        .with_host(address.host.clone().into())
                        .with_port(address.port.into())
                        .with_rack(broker.endpoint.rack.clone().map(Into::into)),
                );
            }
        }
    }
}

impl Target {
    fn new(topic: &str, topic_id: Uuid, index: PartitionIndex) -> Target {
        Target(topic.chars().take(MAX_TOPIC_CHARS).collect(), topic_id, index)
    }
}

impl Part<'_> {
    fn target(&self) -> Target {
        Target::new(self.topic, self.topic_id, self.index)
    }
}
