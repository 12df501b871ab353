//! Produce: appends each partition's batch at once, and answers when its `acks` are met.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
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
use weirlog_records::{BatchHeader, Codec, PartitionId, PartitionIndex, ProducerStamp};

use super::transactions::{MAX_VOUCHERS, refusal};
use super::{ApiError, Call, find_topic};
use crate::connection::{Hangup, Reply};
use crate::node::{Absent, View};
use crate::partition::{PartitionError, Receipt, Terms};
use crate::peers::Enrol;
use crate::replica::{Replica, WaitError};
use crate::response::Response;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 10;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS: i16 = 12;
const FIRST_VERSION_WITH_IDS: i16 = 13;
/// A connection with this many refused batches outstanding is closed, which also starts it afresh.
const MAX_REFUSALS: usize = 50_000;
const MAX_TOPIC_CHARS: usize = 256;

/// A partition as the client named it, whether or not it exists.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target(String, Uuid, PartitionIndex);

/// A connection's refusals. A batch may be refused as it is read, or while its answer waits.
pub(super) type SharedRefusals = Arc<Mutex<Refusals<Target>>>;

/// One partition's part of a request.
struct Part<'r> {
    topic: &'r str,
    topic_id: Uuid,
    index: PartitionIndex,
    bytes: Bytes,
    header: Option<BatchHeader>,
    transactional_id: Option<&'r str>,
}

type Appended = Result<(Arc<Replica>, Receipt), ApiError>;

pub(super) async fn handle(
    call: Call,
    mut request: ProduceRequest,
    shared: &SharedRefusals,
) -> Result<Reply, Hangup> {
    let (acks, arrived) = (request.acks, Instant::now());
    let pushback = Duration::from_millis(call.node.config.pushback_ms);
    let deadline = arrived + pushback.max(Duration::from_millis(request.timeout_ms.max(0) as u64));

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
            });
        }
    }
    let blocked: Vec<bool> = parts.iter().map(|part| is_blocked(&call, part, shared)).collect();
    let appends = parts.iter().zip(&blocked).map(async |(part, blocked)| match blocked {
        true => Err(ApiError::new(
            ResponseError::NotEnoughReplicas,
            "an earlier batch was refused, and must come first",
        )),
        false => append(&call, part, acks, arrived + pushback).await,
    });
    let appended = join_all(appends).await;

    let (mut refusals, now_ms) = (shared.lock(), call.node.now().monotonic_ms);
    for ((part, blocked), outcome) in parts.iter().zip(blocked).zip(&appended) {
        match (part.stamp().filter(|_| !blocked), outcome) {
            (Some(stamp), Err(error)) if error.kind.is_retriable() => {
                refusals.refused(part.target(), stamp, now_ms)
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
    let response = ProduceResponse::default().with_responses(topics.collect());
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

async fn append(call: &Call, part: &Part<'_>, acks: i16, deadline: Instant) -> Appended {
    if !(-1..=1).contains(&acks) {
        return Err(ApiError::new(
            ResponseError::InvalidRequiredAcks,
            format!("acks is {acks}, and not 0, 1 or -1"),
        ));
    }
    if part.transactional_id.is_none()
        && part.header.is_some_and(|header| header.is_transactional())
    {
        return Err(ApiError::new(
            ResponseError::TransactionalIdAuthorizationFailed,
            "the batch is transactional, and the request names no transactional id",
        ));
    }
    if call.version < FIRST_VERSION_WITH_ZSTD
        && part.header.is_some_and(|header| header.codec() == Ok(Codec::Zstd))
    {
        return Err(ApiError::new(
            ResponseError::UnsupportedCompressionType,
            "zstd needs Produce version 7 or later",
        ));
    }
    let id = (call.version >= FIRST_VERSION_WITH_IDS).then_some(part.topic_id);
    if find_topic(&call.node.view(), part.topic, id).is_ok_and(|found| found.topic.is_internal()) {
        return Err(ApiError::new(
            ResponseError::InvalidTopicException,
            "only a coordinator writes to this topic",
        ));
    }
    let find =
        |view: &View| find_topic(view, part.topic, id).map(|topic| topic.replica(part.index));
    let is_opening = |found: &Result<_, _>| matches!(found, Ok(Err(Absent::Opening)));
    let mut found = find(&call.node.view());
    if is_opening(&found) {
        found = find(&*call.node.view_when(deadline, |view| !is_opening(&find(view))).await);
    }
    let replica = found??;
    let mut terms = Terms { all_replicas: acks == -1, ..Terms::ALL_REPLICAS };
    let mut outcome = replica.produce(&call.node, &part.bytes, terms, deadline).await;
    for _ in 0..MAX_VOUCHERS {
        let (Err(PartitionError::Unvouched(start)), Some(stamp)) = (&outcome, part.stamp()) else {
            break;
        };
        let enrol = Enrol {
            id: part.transactional_id.unwrap_or_default().to_owned(),
            producer: stamp.incarnation(),
            partition: replica.partition.id(),
            adds: call.version >= FIRST_VERSION_THAT_ADDS,
        };
        terms.voucher = Some(call.node.vouch(enrol, *start).await.map_err(|error| {
            let lasting = refusal(error, call.version >= FIRST_VERSION_WITH_ABORTABLE);
            ApiError::new(lasting.unwrap_or(ResponseError::NotEnoughReplicas), error)
        })?);
        outcome = replica.produce(&call.node, &part.bytes, terms, deadline).await;
    }
    Ok((replica, outcome?))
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
            let Some((leader, epoch, endpoint)) = find_topic(&view, &topic.name, id)
                .ok()
                .and_then(|found| view.way_to(PartitionId { topic: found.topic.id, index }))
            else {
                continue;
            };
            let node_id = BrokerId(leader.0);
            partition.current_leader =
                LeaderIdAndEpoch::default().with_leader_id(node_id).with_leader_epoch(epoch.0);
            if response.node_endpoints.iter().all(|known| known.node_id != node_id) {
                response.node_endpoints.push(
                    NodeEndpoint::default()
                        .with_node_id(node_id)
                        .with_host(endpoint.host.clone().into())
                        .with_port(endpoint.port.into())
                        .with_rack(endpoint.rack.clone().map(Into::into)),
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
    fn stamp(&self) -> Option<ProducerStamp> {
        self.header?.producer()
    }

    fn target(&self) -> Target {
        Target::new(self.topic, self.topic_id, self.index)
    }
}
