//! Where a write came from, and how a journal entry says so.

use bytes::{Buf, BufMut, TryGetError};
use serde::{Deserialize, Serialize};
use weirlog_records::{
    Batch, Incarnation, LeaderEpoch, Marker, Offset, PartitionId, PartitionIndex, Position,
    ProducerEpoch, ProducerId, ProducerStamp, Sequence, TopicId,
};

/// Where a write's records came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A producer, with its stamp if it is idempotent. Each record that it sent reserves one offset.
    Producer(Option<ProducerStamp>),
    /// A producer's open transaction. Its ids are tentative, and its parcels held.
    Transaction(ProducerStamp),
    /// There are none: it ends a transaction. Its batch, if it has one, is at its last offset.
    Marker(Marker),
    /// Another partition's outbox.
    Delivery {
        /// That partition.
        source: PartitionId,
        /// The position of the last parcel taken.
        cursor: Position,
        /// Whether a redrive sent any of the records.
        has_redriven: bool,
    },
    /// There are none: the write only moves the window's clock on.
    Clock,
    /// There are none: it admits the ids that a new dedup plugin gives to stored records.
    Fill(Stretch),
    /// Dead letters that are taken back. None is left for this partition among their offsets.
    Redrive {
        /// Where they were.
        letters: Stretch,
        /// The letters below this offset had been deleted.
        deleted: Offset,
    },
    /// There are none: it dead-letters a stored record that a consumer cannot process.
    Consumer,
    /// There are none: it says which earlier records outlive a pass of the compaction stage.
    Sieve {
        /// It removes no record from this offset on.
        reach: Offset,
        /// It may remove the markers below this offset, whose aborted records an earlier sieve removed.
        purged: Offset,
    },
}

/// Some offsets of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// The partition.
    pub partition: PartitionId,
    /// The first offset.
    pub from: Offset,
    /// The offset after the last.
    pub end: Offset,
}

impl Stretch {
    fn encode(&self, out: &mut Vec<u8>) {
        put_partition(out, self.partition);
        out.put_i64_le(self.from.0);
        out.put_i64_le(self.end.0);
    }

    fn take(input: &mut &[u8]) -> Result<Stretch, TryGetError> {
        Ok(Stretch {
            partition: take_partition(input)?,
            from: Offset(input.try_get_i64_le()?),
            end: Offset(input.try_get_i64_le()?),
        })
    }
}

impl Origin {
    /// What a batch says of itself.
    pub fn of(batch: &Batch<'_>) -> Origin {
        match (Marker::of(batch), batch.header().producer()) {
            (Some(marker), _) => Origin::Marker(marker),
            (None, Some(stamp)) if batch.header().is_transactional() => Origin::Transaction(stamp),
            (None, stamp) => Origin::Producer(stamp),
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Origin::Producer(None) => out.put_u8(0),
            Origin::Producer(Some(stamp)) => {
                out.put_u8(1);
                put_stamp(out, *stamp);
            }
            Origin::Delivery { source, cursor, has_redriven } => {
                out.put_u8(2);
                put_partition(out, *source);
                out.put_i32_le(cursor.epoch.0);
                out.put_i64_le(cursor.offset.0);
                out.put_u8((*has_redriven).into());
            }
            Origin::Clock => out.put_u8(3),
            Origin::Fill(records) => {
                out.put_u8(4);
                records.encode(out);
            }
            Origin::Redrive { letters, deleted } => {
                out.put_u8(5);
                letters.encode(out);
                out.put_i64_le(deleted.0);
            }
            Origin::Consumer => out.put_u8(6),
            Origin::Sieve { reach, purged } => {
                out.put_u8(7);
                out.put_i64_le(reach.0);
                out.put_i64_le(purged.0);
            }
            Origin::Transaction(stamp) => {
                out.put_u8(8);
                put_stamp(out, *stamp);
            }
            Origin::Marker(Marker { producer, commits, coordinator_epoch }) => {
                out.put_u8(9);
                out.put_i64_le(producer.id.0);
                out.put_i16_le(producer.epoch.0);
                out.put_u8((*commits).into());
                out.put_i32_le(coordinator_epoch.0);
            }
        }
    }

    pub(crate) fn take(input: &mut &[u8]) -> Result<Option<Origin>, TryGetError> {
        Ok(Some(match input.try_get_u8()? {
            0 => Origin::Producer(None),
            1 => Origin::Producer(Some(take_stamp(input)?)),
            2 => Origin::Delivery {
                source: take_partition(input)?,
                cursor: Position {
                    epoch: LeaderEpoch(input.try_get_i32_le()?),
                    offset: Offset(input.try_get_i64_le()?),
                },
                has_redriven: input.try_get_u8()? != 0,
            },
            3 => Origin::Clock,
            4 => Origin::Fill(Stretch::take(input)?),
            5 => Origin::Redrive {
                letters: Stretch::take(input)?,
                deleted: Offset(input.try_get_i64_le()?),
            },
            6 => Origin::Consumer,
            7 => Origin::Sieve {
                reach: Offset(input.try_get_i64_le()?),
                purged: Offset(input.try_get_i64_le()?),
            },
            8 => Origin::Transaction(take_stamp(input)?),
            9 => Origin::Marker(Marker {
                producer: take_incarnation(input)?,
                commits: input.try_get_u8()? != 0,
                coordinator_epoch: LeaderEpoch(input.try_get_i32_le()?),
            }),
            _ => return Ok(None),
        }))
    }
}

fn put_stamp(out: &mut Vec<u8>, stamp: ProducerStamp) {
    out.put_i64_le(stamp.id.0);
    out.put_i16_le(stamp.epoch.0);
    out.put_i32_le(stamp.sequence.0);
}

fn take_stamp(input: &mut &[u8]) -> Result<ProducerStamp, TryGetError> {
    let Incarnation { id, epoch } = take_incarnation(input)?;
    Ok(ProducerStamp { id, epoch, sequence: Sequence(input.try_get_i32_le()?) })
}

fn take_incarnation(input: &mut &[u8]) -> Result<Incarnation, TryGetError> {
    let id = ProducerId(input.try_get_i64_le()?);
    Ok(Incarnation { id, epoch: ProducerEpoch(input.try_get_i16_le()?) })
}

pub(crate) fn put_partition(out: &mut Vec<u8>, partition: PartitionId) {
    out.put_slice(&partition.topic.0);
    out.put_i32_le(partition.index.0);
}

pub(crate) fn take_partition(input: &mut &[u8]) -> Result<PartitionId, TryGetError> {
    let topic = TopicId(input.try_get_u128()?.to_be_bytes());
    Ok(PartitionId { topic, index: PartitionIndex(input.try_get_i32_le()?) })
}
