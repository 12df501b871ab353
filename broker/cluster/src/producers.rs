//! What a partition remembers of its idempotent producers: each batch is taken once, and in order.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use weirlog_records::{
    Incarnation, LeaderEpoch, Marker, Offset, ProducerEpoch, ProducerId, ProducerStamp, Sequence,
    Timestamp,
};

/// Clients keep at most five batches in flight, so only the last five can be sent again.
const BATCHES_REMEMBERED: usize = 5;
/// The most producers that a partition tracks. A new one waits until an old one has expired.
const MAX_PRODUCERS: usize = 100_000;

/// A partition's producers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Producers {
    known: BTreeMap<ProducerId, Producer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Producer {
    epoch: ProducerEpoch,
    last_write: Timestamp,
    batches: VecDeque<Written>,
    /// The offset of its last marker, and the epoch of the coordinator that sent it.
    marked: Option<(Offset, LeaderEpoch)>,
}

/// A producer, as DescribeProducers shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerSummary {
    /// Its latest incarnation.
    pub producer: Incarnation,
    /// The sequence of that one's last record, if it has sent any.
    pub last_sequence: Option<Sequence>,
    /// When it last wrote.
    pub last_write: Timestamp,
    /// The offset of its last marker, and the epoch of the coordinator that sent it.
    pub marked: Option<(Offset, LeaderEpoch)>,
}

impl Producer {
    fn summary(&self, id: ProducerId) -> ProducerSummary {
        ProducerSummary {
            producer: Incarnation { id, epoch: self.epoch },
            last_sequence: self.batches.back().map(|last| last.first.advanced(last.records - 1)),
            last_write: self.last_write,
            marked: self.marked,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Written {
    first: Sequence,
    records: i32,
    base: Offset,
}

/// What to do with a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is the next in line.
    Append,
    /// It was appended before, at this offset.
    Retry(Offset),
}

/// Why a batch cannot be appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum SequenceError {
    #[error("the producer's epoch is {sent}, and {current} has replaced it")]
    Fenced { sent: ProducerEpoch, current: ProducerEpoch },
    #[error("the batch starts at sequence {sent}, and {expected} is next")]
    OutOfOrder { sent: Sequence, expected: Sequence },
    #[error(
        "the partition already tracks {MAX_PRODUCERS} producers, which is the limit; reuse producers"
    )]
    TooManyProducers,
}

impl Producers {
    /// Refuses an incarnation that a later one has replaced here.
    pub fn check_epoch(&self, Incarnation { id, epoch }: Incarnation) -> Result<(), SequenceError> {
        match self.known.get(&id).map(|producer| producer.epoch) {
            Some(current) if epoch < current => Err(SequenceError::Fenced { sent: epoch, current }),
            _ => Ok(()),
        }
    }

    /// Decides on a batch of `records` records, and changes nothing.
    pub fn check(&self, stamp: ProducerStamp, records: i32) -> Result<Admission, SequenceError> {
        self.check_epoch(stamp.incarnation())?;
        let producer = self.known.get(&stamp.id);
        if let Some(producer) = producer {
            let same = |batch: &&Written| batch.first == stamp.sequence && batch.records == records;
            if let Some(batch) =
                producer.batches.iter().find(same).filter(|_| stamp.epoch == producer.epoch)
            {
                return Ok(Admission::Retry(batch.base));
            }
        }
        let expected = match producer {
            None if self.known.len() >= MAX_PRODUCERS => {
                return Err(SequenceError::TooManyProducers);
            }
            // As in Kafka, a producer whose state has expired may go on from any sequence.
            None => stamp.sequence,
            Some(_) if !stamp.is_numbered() => stamp.sequence,
            Some(producer) => match producer.batches.back() {
                Some(last) if stamp.epoch == producer.epoch => last.first.advanced(last.records),
                _ => Sequence(0),
            },
        };
        if stamp.sequence != expected {
            return Err(SequenceError::OutOfOrder { sent: stamp.sequence, expected });
        }
        Ok(Admission::Append)
    }

    /// Whether all of the producer's earlier batches are known to be here.
    pub fn has_all_before(&self, stamp: ProducerStamp, records: i32) -> bool {
        self.known.contains_key(&stamp.id) && self.check(stamp, records).is_ok()
    }

    /// Where the producer's last batch begins.
    pub fn last_base(&self, id: ProducerId) -> Option<Offset> {
        Some(self.known.get(&id)?.batches.back()?.base)
    }

    /// Notes a batch that was appended at `base`.
    pub fn appended(&mut self, stamp: ProducerStamp, records: i32, base: Offset, now: Timestamp) {
        let producer = self.heard_from(stamp.incarnation(), now);
        if stamp.is_numbered() {
            if producer.batches.len() == BATCHES_REMEMBERED {
                producer.batches.pop_front();
            }
            producer.batches.push_back(Written { first: stamp.sequence, records, base });
        }
    }

    /// Notes a marker that was appended at `offset`.
    pub fn marked(&mut self, marker: Marker, offset: Offset, now: Timestamp) {
        self.heard_from(marker.producer, now).marked = Some((offset, marker.coordinator_epoch));
    }

    fn heard_from(
        &mut self,
        Incarnation { id, epoch }: Incarnation,
        now: Timestamp,
    ) -> &mut Producer {
        let fresh = || Producer { epoch, last_write: now, batches: VecDeque::new(), marked: None };
        let producer = self.known.entry(id).or_insert_with(fresh);
        if std::mem::replace(&mut producer.epoch, epoch) != epoch {
            producer.batches.clear();
        }
        producer.last_write = now;
        producer
    }

    /// One producer, if it is known.
    pub fn get(&self, id: ProducerId) -> Option<ProducerSummary> {
        self.known.get(&id).map(|producer| producer.summary(id))
    }

    /// Every producer, by id.
    pub fn iter(&self) -> impl Iterator<Item = ProducerSummary> {
        self.known.iter().map(|(id, producer)| producer.summary(*id))
    }

    /// Forgets the batches and markers at `offset` and above, so that they can be noted again.
    pub fn rewind(&mut self, offset: Offset) {
        self.known.retain(|_, producer| {
            producer.batches.retain(|batch| batch.base < offset);
            producer.marked.take_if(|(at, _)| *at >= offset);
            !producer.batches.is_empty() || producer.marked.is_some()
        });
    }

    /// Forgets the producers that have not written for `expiration_ms`, unless one `is_needed`.
    pub fn expire(
        &mut self,
        now: Timestamp,
        expiration_ms: i64,
        is_needed: impl Fn(ProducerId) -> bool,
    ) {
        self.known.retain(|id, producer| {
            now.0.saturating_sub(producer.last_write.0) < expiration_ms || is_needed(*id)
        });
    }
}
