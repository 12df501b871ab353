//! An idempotent producer with `acks=all`. A batch is sent again unchanged until it is acknowledged,
//! and none follows it to its partition before then, so each record is stored once and in order.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use bytes::Bytes;
use kafka_protocol::ResponseError::ClusterAuthorizationFailed;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use weirlog_abi::partition_for;
use weirlog_records::{
    BatchBuilder, Codec, Offset, PartitionIndex, ProducerEpoch, ProducerId, ProducerStamp, Sequence,
};

use super::Session;
use super::retry::Fault;
use crate::input::Outgoing;

const MAX_BATCH_BYTES: usize = 512 << 10;
/// Under the least `socket.request.max.bytes` that a broker may have.
const MAX_PENDING_BYTES: usize = 1536 << 10;
/// More than a batch's header, a record's frame and a partition's place in a request together.
const OVERHEAD_BYTES: usize = 128;
/// Less than the client waits for an answer.
const BROKER_TIMEOUT_MS: i32 = 25_000;

/// Sends records to one topic.
pub struct Producer {
    session: Session,
    stamp: ProducerStamp,
    codec: Codec,
    max_message_bytes: usize,
    fixed_partition: Option<PartitionIndex>,
    /// Records without a key go to one partition until its batch is full, as the Java client's do.
    keyless_turn: u64,
    sequences: BTreeMap<PartitionIndex, Sequence>,
    /// Each batch, and how many records it holds.
    pending: BTreeMap<PartitionIndex, (BatchBuilder, i32)>,
    pending_bytes: usize,
}

impl Producer {
    /// Takes a producer id. If `fixed_partition` is given, every record goes there.
    pub async fn start(
        mut session: Session,
        codec: Codec,
        max_message_bytes: usize,
        fixed_partition: Option<PartitionIndex>,
    ) -> anyhow::Result<Producer> {
        fixed_partition.map(|partition| session.check_partition(partition)).transpose()?;
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let granted = session
            .retrying(async |session| {
                let response = session.brokers.call_any(&request).await?;
                let is_denied = response.error_code == ClusterAuthorizationFailed.code();
                let why =
                    is_denied.then(|| "the user lacks the right to Write on any topic".into());
                Fault::check(response.error_code, why.as_ref()).map(|()| response)
            })
            .await?;
        let (id, epoch) =
            (ProducerId(granted.producer_id.0), ProducerEpoch(granted.producer_epoch));
        Ok(Producer {
            session,
            stamp: ProducerStamp { id, epoch, sequence: Sequence(0) },
            codec,
            max_message_bytes,
            fixed_partition,
            keyless_turn: id.0.unsigned_abs(),
            sequences: BTreeMap::new(),
            pending: BTreeMap::new(),
            pending_bytes: 0,
        })
    }

    /// A batch this small stays within the topic's limit even if compression makes it grow.
    fn batch_bytes(&self) -> usize {
        MAX_BATCH_BYTES.min(self.max_message_bytes / 2)
    }

    /// Whether every record with a body of this size passes [`Producer::check_size`].
    pub fn surely_fits(&self, body_bytes: usize) -> bool {
        body_bytes + OVERHEAD_BYTES <= self.batch_bytes()
    }

    /// Refuses a record that is too large for the topic even in a batch of its own.
    pub fn check_size(&self, record: &Outgoing) -> anyhow::Result<()> {
        if self.surely_fits(record.body.len()) {
            return Ok(());
        }
        let mut alone = BatchBuilder::default();
        alone.push(Offset(0), record.timestamp, &record.body);
        let bytes = alone.finish(self.codec, None).map_or(0, |batch| batch.header().size_bytes);
        if bytes > self.max_message_bytes {
            bail!(
                "the record makes a batch of {bytes} bytes, and topic {:?} takes at most {}; raise its max.message.bytes",
                self.session.topic.as_str(),
                self.max_message_bytes,
            );
        }
        Ok(())
    }

    /// Adds a record to its partition's batch. If there is no room, this adds nothing and returns
    /// false; there is always room after a [flush](Producer::flush).
    pub fn offer(&mut self, record: &Outgoing) -> bool {
        let count = self.session.partitions().len() as u32;
        let partition = self.fixed_partition.unwrap_or(PartitionIndex(match record.key() {
            Some(key) => partition_for(key, count) as i32,
            None => (self.keyless_turn % u64::from(count)) as i32,
        }));
        let bytes = record.body.len() + OVERHEAD_BYTES;
        let batch_is_full = (self.pending.get(&partition))
            .is_some_and(|(batch, _)| batch.size_bytes() + bytes > self.batch_bytes());
        if batch_is_full
            || !self.pending.is_empty() && self.pending_bytes + bytes > MAX_PENDING_BYTES
        {
            self.keyless_turn += 1;
            return false;
        }
        let (batch, records) = self.pending.entry(partition).or_default();
        batch.push(Offset((*records).into()), record.timestamp, &record.body);
        *records += 1;
        self.pending_bytes += bytes;
        true
    }

    /// Returns when the broker has acknowledged every record that was added.
    pub async fn flush(&mut self) -> anyhow::Result<()> {
        let mut unsent = BTreeMap::new();
        for (partition, (batch, records)) in std::mem::take(&mut self.pending) {
            let next = self.sequences.entry(partition).or_default();
            let stamp = ProducerStamp { sequence: *next, ..self.stamp };
            *next = next.advanced(records);
            let batch = batch.finish(self.codec, Some(stamp));
            unsent.extend(batch.map(|batch| (partition, Bytes::from(batch.to_vec()))));
        }
        self.pending_bytes = 0;
        self.session.retrying(async |session| send(session, &mut unsent).await).await
    }
}

/// Sends each leader its batches, and takes those that it acknowledges out of `unsent`.
async fn send(
    session: &mut Session,
    unsent: &mut BTreeMap<PartitionIndex, Bytes>,
) -> Result<(), Fault> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for (partition, batch) in unsent.iter() {
        let data = PartitionProduceData::default()
            .with_index(partition.0)
            .with_records(Some(batch.clone()));
        by_leader.entry(session.leader(*partition)?).or_default().push(data);
    }
    let mut retriable = Fault::Retriable(anyhow!("the broker's answer left out a partition"));
    for (leader, batches) in by_leader {
        let topic = TopicProduceData::default()
            .with_name(session.topic.clone())
            .with_partition_data(batches);
        let request = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(BROKER_TIMEOUT_MS)
            .with_topic_data(vec![topic]);
        let response = session.brokers.call(leader, &request).await?;
        for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
            match Fault::check(answer.error_code, answer.error_message.as_ref()) {
                Ok(()) => drop(unsent.remove(&PartitionIndex(answer.index))),
                Err(fault @ Fault::Retriable(_)) => retriable = fault,
                Err(fatal) => return Err(fatal),
            }
        }
    }
    if unsent.is_empty() { Ok(()) } else { Err(retriable) }
}
