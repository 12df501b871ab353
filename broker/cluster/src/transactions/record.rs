//! The records of the transaction topic, in Kafka's format, so that its tools can read them.
//!
//! A key is its version and the transactional id. A value is flexible from version 1.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use weirlog_records::{
    Body, Incarnation, PartitionIndex, ProducerEpoch, ProducerId, Timestamp, encode_body,
};

use super::{State, Transaction};
use crate::coordination::TopicPartition;
use crate::coordination::fields::{Reader, put_compact_string, put_string, put_tagged, put_varint};

const KEY_VERSION: i16 = 0;
const FLEXIBLE_VERSION: i16 = 1;
const PREVIOUS_ID_TAG: usize = 0;
const NEXT_ID_TAG: usize = 1;
/// Kafka does not store this, and so fences a producer whose retry meets a new coordinator.
const PREVIOUS_EPOCH_TAG: usize = 10_000;
/// The most that those fields add to a record, their lengths' growth included.
const TAGS_BYTES: usize = 32;

/// With no transaction, it is the id's tombstone.
pub(super) fn encode(id: &str, transaction: Option<&Transaction>) -> Vec<u8> {
    let (mut key, mut body) = (KEY_VERSION.to_be_bytes().to_vec(), Vec::new());
    put_string(&mut key, Some(id));
    let value = transaction.map(encode_value);
    encode_body(&mut body, Some(&key), value.as_deref(), std::iter::empty());
    body
}

/// How large the record can get before its transaction has ended, if no partition is added.
pub(super) fn largest_bytes(id: &str, transaction: &Transaction) -> usize {
    encode(id, Some(transaction)).len() + TAGS_BYTES
}

fn encode_value(transaction: &Transaction) -> Vec<u8> {
    let mut value = FLEXIBLE_VERSION.to_be_bytes().to_vec();
    value.put_i64(transaction.producer.id.0);
    value.put_i16(transaction.producer.epoch.0);
    value.put_i32(transaction.timeout_ms);
    value.put_u8(transaction.state.number() as u8);
    let partitions: Vec<_> = transaction.partitions.iter().collect();
    let topics = || partitions.chunk_by(|one, other| one.topic == other.topic);
    // Kafka writes null until a transaction has begun.
    put_varint(
        &mut value,
        if transaction.state == State::Empty { 0 } else { topics().count() + 1 },
    );
    for topic in topics() {
        put_compact_string(&mut value, &topic[0].topic);
        put_varint(&mut value, topic.len() + 1);
        topic.iter().for_each(|partition| value.put_i32(partition.index.0));
        put_tagged(&mut value, &[]);
    }
    value.put_i64(transaction.updated_at.0);
    value.put_i64(transaction.started_at.0);
    let previous = transaction.previous.map(|it| (it.id.0.to_be_bytes(), it.epoch.0.to_be_bytes()));
    let next_id = transaction.next_id.map(|id| id.0.to_be_bytes());
    let tags = [
        (PREVIOUS_ID_TAG, previous.as_ref().map(|(id, _)| &id[..])),
        (NEXT_ID_TAG, next_id.as_ref().map(|id| &id[..])),
        (PREVIOUS_EPOCH_TAG, previous.as_ref().map(|(_, epoch)| &epoch[..])),
    ];
    put_tagged(&mut value, &tags);
    value
}

/// It is `None` for a record that cannot be read.
pub(super) fn decode(body: &Body<'_>) -> Option<(String, Option<Transaction>)> {
    let mut key = Reader { rest: body.key?, is_flexible: false };
    key.i16().filter(|version| *version == KEY_VERSION)?;
    Some((key.string()?, body.value.map_or(Some(None), |value| decode_value(value).map(Some))?))
}

fn decode_value(value: &[u8]) -> Option<Transaction> {
    let (_, mut value) = Reader::of_value(value, FLEXIBLE_VERSION)?;
    let producer = Incarnation { id: ProducerId(value.i64()?), epoch: ProducerEpoch(value.i16()?) };
    let timeout_ms = value.i32()?;
    let (state, _) = *State::ALL.get(usize::from(value.rest.try_get_u8().ok()?))?;
    let mut partitions = BTreeSet::new();
    for _ in 0..value.count_or_null()? {
        let topic = Arc::<str>::from(value.string()?);
        for _ in 0..value.count()? {
            partitions.insert(TopicPartition {
                topic: topic.clone(),
                index: PartitionIndex(value.i32()?),
            });
        }
        value.tagged([])?;
    }
    let (updated_at, started_at) = (Timestamp(value.i64()?), Timestamp(value.i64()?));
    let [previous_id, next_id, previous_epoch] =
        value.tagged([PREVIOUS_ID_TAG, NEXT_ID_TAG, PREVIOUS_EPOCH_TAG])?;
    let id = |field: Option<&[u8]>| field?.try_get_i64().ok().map(ProducerId);
    let previous_epoch = previous_epoch.and_then(|mut field| field.try_get_i16().ok());
    let previous = id(previous_id)
        .zip(previous_epoch)
        .map(|(id, epoch)| Incarnation { id, epoch: ProducerEpoch(epoch) });
    let next_id = id(next_id);
    Some(Transaction {
        producer,
        state,
        timeout_ms,
        partitions,
        started_at,
        updated_at,
        previous,
        next_id,
    })
}
