//! One look at a session's due partitions, within the client's byte limits.
//!
//! As in Kafka, a partition's data may end in part of a batch, and the first batch of a response is
//! sent whole whatever the limits, so that a consumer always gets on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint,
    PartitionData,
};
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse, TopicName};
use uuid::Uuid;
use weirlog_cluster::Abort;
use weirlog_log::{Handle, Span};
use weirlog_records::{NodeId, PartitionId, Position};
use weirlog_wire::encode_fetch_response;

use crate::access::{Caller, Operation};
use crate::api::{ApiError, Call, find_topic, reads};
use crate::connection::Hangup;
use crate::fetch_sessions::{Bounds, Entry, Key, Session, Subject, Wanted};
use crate::node::{Node, TopicView, View};
use crate::partition::{Located, Partition, PartitionError, Reads};
use crate::response::Response;

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 16;

/// The partitions that have something to tell, in their turn.
pub(super) struct Reading {
    view: Arc<View>,
    version: i16,
    reads: Reads,
    max_bytes: usize,
    answers: Vec<Answer>,
    ranges: Vec<(Handle, Range<u64>)>,
    /// The size of the records.
    pub bytes: usize,
    /// The leaders that the client is pointed to.
    endpoints: BTreeMap<NodeId, NodeEndpoint>,
    /// Whether waiting could not make the answer better.
    is_final: bool,
}

struct Answer {
    key: Key,
    bounds: Option<Bounds>,
    data: PartitionData,
    /// The first `len` bytes of this, until they have been checked.
    span: Option<Span>,
    len: usize,
}

impl Answer {
    fn error(key: &Key, mut error: ResponseError, version: i16) -> Answer {
        use ResponseError::*;
        if error == KafkaStorageError && version < FIRST_VERSION_WITH_STORAGE_ERROR {
            error = NotLeaderOrFollower;
        }
        let is_unknown =
            matches!(error, UnknownTopicOrPartition | UnknownTopicId | TopicAuthorizationFailed);
        let data = PartitionData::default()
            .with_partition_index(key.index.0)
            .with_error_code(error.code())
            .with_high_watermark(-1)
            .with_aborted_transactions(is_unknown.then(Vec::new));
        Answer { key: key.clone(), bounds: None, data, span: None, len: 0 }
    }
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
enum Found {
    Nothing,
    Batches(Span, Vec<Abort>),
    /// The consumer has read records that were cut. Its log agrees with this one up to here at most.
    Divergence(Position),
}

/// Whether a look at the session, and sending what it finds, may wait for the disk.
pub(super) fn is_cold(session: &Session, node: &Node) -> bool {
    let (view, now) = (node.view(), node.now());
    session.due().any(|(key, wanted)| {
        let replica = topic(&view, key).ok().and_then(|topic| topic.replica(key.index).ok());
        replica.is_some_and(|replica| !replica.partition.is_warm(wanted.offset, now))
    })
}

fn named(key: &Key) -> (&str, Option<Uuid>) {
    match &key.topic {
        Subject::Name(name) => (name, None),
        Subject::Id(id) => ("", Some(*id)),
    }
}

fn topic<'v>(view: &'v View, key: &Key) -> Result<&'v Arc<TopicView>, ApiError> {
    let (name, id) = named(key);
    find_topic(view, name, id)
}

impl Reading {
    pub fn of(session: &mut Session, call: &Call, request: &FetchRequest) -> Reading {
        let mut reading = Reading {
            view: call.node.view(),
            version: call.version,
            reads: reads(request.isolation_level),
            max_bytes: (request.max_bytes.max(0) as usize).min(call.node.config.fetch_max_bytes),
            answers: Vec::new(),
            ranges: Vec::new(),
            bytes: 0,
            endpoints: BTreeMap::new(),
            is_final: false,
        };
        session.look(|key, entry| {
            let (name, id) = named(key);
            let found = call.topic(Operation::Read, &reading.view, name, id).and_then(|topic| {
                let replica = topic.replica(key.index)?;
                entry.watch(&replica);
                let found = find(&replica.partition, entry.wanted, reading.reads);
                if let Err(error @ PartitionError::Log(_)) = &found {
                    call.node.warn(format_args!("{}: a fetch failed: {error}", replica.name));
                }
                Ok(found?)
            });
            match found {
                Ok((bounds, Found::Nothing)) if entry.told.as_ref() == Some(&bounds) => {
                    return false;
                }
                Ok((bounds, found)) => reading.add(key, entry, bounds, found),
                Err(error) => {
                    entry.unwatch();
                    reading.add_error(&call.caller, key, error.kind);
                }
            }
            true
        });
        reading
    }

    pub fn is_enough(&self, min_bytes: i32) -> bool {
        self.is_final || self.bytes as i64 >= min_bytes.into()
    }

    /// Reads all that is to be sent, and answers with an error where that is damaged. It may block.
    pub fn check(&mut self, node: &Node) {
        for answer in &mut self.answers {
            match answer.span.take().map(|span| span.check(answer.len)).transpose() {
                Ok(range) => self.ranges.extend(range),
                Err(error) => {
                    node.warn(format_args!("a fetch failed: {error}"));
                    *answer =
                        Answer::error(&answer.key, ResponseError::KafkaStorageError, self.version);
                }
            }
        }
    }

    /// Notes in the session that this is what the consumer is told. If it `rotates`, the partitions
    /// that gave records go last, so that byte limits starve none.
    pub fn settle(&self, session: &mut Session, rotates: bool) {
        for Answer { key, bounds, len, .. } in &self.answers {
            session.tell(key, *bounds, rotates && *len > 0);
        }
    }

    pub fn into_response(self, call: &Call, response: FetchResponse) -> Result<Response, Hangup> {
        let lens: Vec<_> = self.answers.iter().map(|answer| answer.len).collect();
        let mut topics = Vec::<(Subject, Vec<PartitionData>)>::new();
        for Answer { key, data, .. } in self.answers {
            match topics.last_mut().filter(|(topic, _)| *topic == key.topic) {
                Some((_, partitions)) => partitions.push(data),
                None => topics.push((key.topic, vec![data])),
            }
        }
        let topics = topics.into_iter().map(|(topic, partitions)| {
            let answer = FetchableTopicResponse::default().with_partitions(partitions);
            match topic {
                Subject::Name(name) => answer.with_topic(TopicName(name.to_string().into())),
                Subject::Id(id) => answer.with_topic_id(id),
            }
        });
        let response = response
            .with_responses(topics.collect())
            .with_node_endpoints(self.endpoints.into_values().collect());
        let pieces = encode_fetch_response(call.correlation_id, call.version, response, &lens)?;
        Ok(Response { pieces, ranges: self.ranges })
    }

    fn add(&mut self, key: &Key, entry: &Entry, bounds: Bounds, found: Found) {
        let mut data = PartitionData::default()
            .with_partition_index(key.index.0)
            .with_high_watermark(bounds.end.0)
            .with_last_stable_offset(bounds.stable.0)
            .with_log_start_offset(bounds.start.0)
            .with_aborted_transactions((self.reads == Reads::Committed).then(Vec::new));
        let (mut sent, mut len) = (None, 0);
        match found {
            Found::Nothing => {}
            Found::Divergence(end) => {
                data.diverging_epoch =
                    EpochEndOffset::default().with_epoch(end.epoch.0).with_end_offset(end.offset.0);
                (data.aborted_transactions, self.is_final) = (None, true);
            }
            Found::Batches(span, mut aborts) => {
                len = self.take(&span, entry.wanted.max_bytes);
                sent = Some(span).filter(|_| len > 0);
                if len == 0 && entry.told.as_ref() == Some(&bounds) {
                    return;
                }
                if let Some(told) = data.aborted_transactions.as_mut().filter(|_| len > 0) {
                    // kafkajs takes them to be in this order.
                    aborts.sort_unstable_by_key(|abort| abort.first);
                    told.extend(aborts.iter().map(|abort| {
                        AbortedTransaction::default()
                            .with_producer_id(abort.producer.0.into())
                            .with_first_offset(abort.first.0)
                    }));
                }
            }
        }
        self.answers.push(Answer { key: key.clone(), bounds: Some(bounds), data, span: sent, len });
    }

    /// Takes as much of a span as there is room for, and says how much that is.
    fn take(&mut self, span: &Span, max_bytes: usize) -> usize {
        let room = self.max_bytes.saturating_sub(self.bytes).min(max_bytes);
        let mut len = 0;
        if span.first_batch_bytes <= room || self.bytes == 0 {
            len = span.size_bytes.min(room.max(span.first_batch_bytes));
        }
        self.bytes += len;
        self.is_final |= span.more_follows || self.bytes >= self.max_bytes;
        len
    }

    fn add_error(&mut self, caller: &Caller, key: &Key, error: ResponseError) {
        let mut answer = Answer::error(key, error, self.version);
        if matches!(error, ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch)
            && self.version >= FIRST_VERSION_WITH_LEADER_HINTS
            && let Some(hint) = self.point_to_leader(caller, key)
        {
            answer.data.current_leader = hint;
        }
        self.answers.push(answer);
        self.is_final = true;
    }

    /// Spares the client a request for metadata (KIP-951).
    fn point_to_leader(&mut self, caller: &Caller, key: &Key) -> Option<LeaderIdAndEpoch> {
        let id = PartitionId { topic: topic(&self.view, key).ok()?.topic.id, index: key.index };
        let (leader, epoch, broker) = self.view.leader_of(id)?;
        let address = caller.way_to(broker)?;
        self.endpoints.entry(leader).or_insert_with(|| {
            NodeEndpoint::default()
                .with_node_id(BrokerId(leader.0))
                .with_host(address.host.clone().into())
                .with_port(address.port.into())
                .with_rack(broker.endpoint.rack.clone().map(Into::into))
        });
        Some(
            LeaderIdAndEpoch::default()
                .with_leader_id(BrokerId(leader.0))
                .with_leader_epoch(epoch.0),
        )
    }
}

fn find(
    partition: &Partition,
    wanted: Wanted,
    reads: Reads,
) -> Result<(Bounds, Found), PartitionError> {
    if let Some(epoch) = wanted.last_epoch {
        let end = partition.end_of_epoch(epoch, wanted.leader_epoch)?;
        let end = end.ok_or(PartitionError::OutOfRange)?;
        if end.epoch < epoch || end.offset < wanted.offset {
            let status = partition.status()?;
            if wanted.offset < status.start_offset {
                return Err(PartitionError::OutOfRange);
            }
            let bounds = Bounds {
                start: status.start_offset,
                stable: status.stable_offset,
                end: status.end_offset,
            };
            return Ok((bounds, Found::Divergence(end)));
        }
    }
    let Located { start, end, stable, span, aborts } =
        partition.locate(wanted.offset, wanted.leader_epoch, reads)?;
    Ok((
        Bounds { start, stable, end },
        span.map_or(Found::Nothing, |span| Found::Batches(span, aborts)),
    ))
}
