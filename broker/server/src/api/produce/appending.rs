//! Takes each batch of a produce request to its partition.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use tokio::time::Instant;
use uuid::Uuid;
use weirlog_records::{BatchHeader, Codec, PartitionIndex, ProducerStamp};

use super::FIRST_VERSION_WITH_IDS;
use crate::access::{On, Operation};
use crate::api::transactions::{MAX_VOUCHERS, refusal};
use crate::api::{ApiError, Call, find_topic};
use crate::node::{Absent, View};
use crate::partition::{PartitionError, Receipt, Terms};
use crate::peers::Enrol;
use crate::replica::Replica;

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS: i16 = 12;

/// One partition's part of a request.
pub(super) struct Part<'r> {
    pub topic: &'r str,
    pub topic_id: Uuid,
    pub index: PartitionIndex,
    pub bytes: Bytes,
    pub header: Option<BatchHeader>,
    pub transactional_id: Option<&'r str>,
    /// Whether it has to wait for an earlier batch that was refused.
    pub is_blocked: bool,
}

pub(super) type Appended = Result<(Arc<Replica>, Receipt), ApiError>;

/// A part that could not be settled at once, and its place in the request.
type Left<'p> = (usize, &'p Part<'p>);

/// Gives an outcome for each part.
pub(super) async fn append_all(
    call: &Call,
    parts: &[Part<'_>],
    acks: i16,
    deadline: Instant,
) -> Vec<Appended> {
    let terms = Terms { all_replicas: acks == -1, ..Terms::ALL_REPLICAS };
    let (mut outcomes, mut left) = (Vec::with_capacity(parts.len()), Vec::new());
    for (place, part) in parts.iter().enumerate() {
        Replica::give_way(&part.bytes).await;
        let outcome = part.try_append(call, acks, terms).transpose();
        left.extend(outcome.is_none().then_some((place, part)));
        outcomes.push(outcome);
    }
    if !left.is_empty() {
        let topics = left.chunk_by(|(_, a), (_, b)| (a.topic, a.topic_id) == (b.topic, b.topic_id));
        let appends = topics.map(|parts| append_to_topic(call, parts, terms, deadline));
        for (place, outcome) in join_all(appends).await.into_iter().flatten() {
            outcomes[place] = Some(outcome);
        }
    }
    outcomes.into_iter().map(|outcome| outcome.expect("every part has been seen to")).collect()
}

async fn append_to_topic(
    call: &Call,
    parts: &[Left<'_>],
    terms: Terms,
    deadline: Instant,
) -> Vec<(usize, Appended)> {
    let batch = |(_, part): &Left<'_>| {
        Some((part.find(call, &call.node.view()).ok()?.ok()?, part.bytes.clone()))
    };
    let batches: Option<Vec<_>> = parts.iter().map(batch).collect();
    let batches = batches.filter(|batches| batches.len() > 1).unwrap_or_default();
    let outcomes = Replica::try_produce_all(&call.node, batches.clone(), terms).await;
    let mut tried = batches.into_iter().zip(outcomes);
    let (mut appended, mut appends) = (Vec::with_capacity(parts.len()), Vec::new());
    for &(place, part) in parts {
        match tried.next() {
            Some(((replica, _), Some(outcome))) => {
                appended.push((place, outcome.map(|it| (replica, it)).map_err(Into::into)));
            }
            _ => appends.push(async move { (place, part.append(call, terms, deadline).await) }),
        }
    }
    appended.extend(join_all(appends).await);
    appended
}

impl Part<'_> {
    pub fn stamp(&self) -> Option<ProducerStamp> {
        self.header?.producer()
    }

    /// Refuses or appends it, unless that takes a wait or another thread.
    fn try_append(
        &self,
        call: &Call,
        acks: i16,
        terms: Terms,
    ) -> Result<Option<(Arc<Replica>, Receipt)>, ApiError> {
        self.check(call, acks)?;
        let replica = match self.find(call, &call.node.view())? {
            Err(Absent::Opening) => return Ok(None),
            replica => replica?,
        };
        let receipt = replica.try_produce(&call.node, &self.bytes, terms).transpose()?;
        Ok(receipt.map(|receipt| (replica, receipt)))
    }

    fn check(&self, call: &Call, acks: i16) -> Result<(), ApiError> {
        use ResponseError::*;
        if call.caller.is_restricted {
            self.authorize(call)?;
        }
        if self.is_blocked {
            let why = "an earlier batch was refused, and must come first";
            return Err(ApiError::new(NotEnoughReplicas, why));
        }
        if !(-1..=1).contains(&acks) {
            let why = format!("acks is {acks}, and not 0, 1 or -1");
            return Err(ApiError::new(InvalidRequiredAcks, why));
        }
        if self.transactional_id.is_none() && self.header.is_some_and(|it| it.is_transactional()) {
            let why = "the batch is transactional, and the request names no transactional id";
            return Err(ApiError::new(TransactionalIdAuthorizationFailed, why));
        }
        if call.version < FIRST_VERSION_WITH_ZSTD
            && self.header.is_some_and(|header| header.codec() == Ok(Codec::Zstd))
        {
            let why = "zstd needs Produce version 7 or later";
            return Err(ApiError::new(UnsupportedCompressionType, why));
        }
        Ok(())
    }

    fn authorize(&self, call: &Call) -> Result<(), ApiError> {
        if let Some(id) =
            self.transactional_id.filter(|_| self.header.is_some_and(|it| it.is_transactional()))
        {
            call.caller.needs(Operation::Write, On::TransactionalId(id))?;
        }
        let id = (call.version >= FIRST_VERSION_WITH_IDS).then_some(self.topic_id);
        call.topic(Operation::Write, &call.node.view(), self.topic, id).map(drop)
    }

    fn find(&self, call: &Call, view: &View) -> Result<Result<Arc<Replica>, Absent>, ApiError> {
        let id = (call.version >= FIRST_VERSION_WITH_IDS).then_some(self.topic_id);
        let found = find_topic(view, self.topic, id)?;
        if found.topic.is_internal() {
            let why = "only a coordinator writes to this topic";
            return Err(ApiError::new(ResponseError::InvalidTopicException, why));
        }
        Ok(found.replica(self.index))
    }

    /// Waits, until `deadline`, for whatever it needs.
    async fn append(&self, call: &Call, mut terms: Terms, deadline: Instant) -> Appended {
        let is_opening = |found: &Result<_, _>| matches!(found, Ok(Err(Absent::Opening)));
        let mut found = self.find(call, &call.node.view());
        if is_opening(&found) {
            let view = call.node.view_when(deadline, |view| !is_opening(&self.find(call, view)));
            found = self.find(call, &*view.await);
        }
        let replica = found??;
        let mut outcome = replica.produce(&call.node, &self.bytes, terms, deadline).await;
        for _ in 0..MAX_VOUCHERS {
            let (Err(PartitionError::Unvouched(start)), Some(stamp)) = (&outcome, self.stamp())
            else {
                break;
            };
            let enrol = Enrol {
                id: self.transactional_id.unwrap_or_default().to_owned(),
                producer: stamp.incarnation(),
                partition: replica.partition.id(),
                adds: call.version >= FIRST_VERSION_THAT_ADDS,
            };
            terms.voucher = Some(call.node.vouch(enrol, *start).await.map_err(|error| {
                let lasting = refusal(error, call.version >= FIRST_VERSION_WITH_ABORTABLE);
                ApiError::new(lasting.unwrap_or(ResponseError::NotEnoughReplicas), error)
            })?);
            outcome = replica.produce(&call.node, &self.bytes, terms, deadline).await;
        }
        Ok((replica, outcome?))
    }
}
