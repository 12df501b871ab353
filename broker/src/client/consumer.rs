//! Reads a topic without a group. Offsets have holes, so a position is a lower bound on the next
//! record and never a count.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, FetchRequest, ListOffsetsRequest};
use weirlog_records::{Batch, BatchError, Offset, PartitionIndex, Record};

use super::{Fault, Session};
use crate::terminal::note;

const FETCH_BYTES: i32 = 8 << 20;
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const WAIT_MS: i32 = 500;
/// The most that a broker can be set to accept.
pub const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;

/// One end of a partition. The discriminant is how ListOffsets asks for it.
#[derive(Clone, Copy)]
pub enum Edge {
    Start = -2,
    End = -1,
}

/// A record and its place.
pub struct Consumed<'a> {
    pub partition: PartitionIndex,
    pub offset: Offset,
    pub record: Record<'a>,
}

/// The next offset to read in each partition.
type Positions = BTreeMap<PartitionIndex, Offset>;

/// Reads one topic.
pub struct Consumer {
    session: Session,
    scratch: Vec<u8>,
    /// Rotates the partitions of a fetch, so that a busy one cannot use up every answer.
    turn: usize,
}

impl Consumer {
    pub fn new(session: Session) -> Consumer {
        Consumer { session, scratch: Vec::new(), turn: 0 }
    }

    /// The topic's partitions as they are now.
    pub async fn partitions(&mut self) -> anyhow::Result<Vec<PartitionIndex>> {
        self.session.retrying(async |session| session.find_leaders(false).await).await?;
        Ok(self.session.partitions().collect())
    }

    /// The offset of a partition's first record, or the one after its last.
    pub async fn edge(&mut self, partition: PartitionIndex, edge: Edge) -> anyhow::Result<Offset> {
        let asked = ListOffsetsPartition::default()
            .with_partition_index(partition.0)
            .with_timestamp(edge as i64);
        let topic = ListOffsetsTopic::default()
            .with_name(self.session.topic.clone())
            .with_partitions(vec![asked]);
        let request =
            ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic]);
        let attempt = async |session: &mut Session| {
            let response = session.call(session.leader(partition)?, &request).await?;
            let answer = response.topics.iter().flat_map(|topic| &topic.partitions).next();
            let answer = answer.ok_or_else(|| left_out(partition))?;
            Fault::check(answer.error_code, None).map(|()| Offset(answer.offset))
        };
        self.session.retrying(attempt).await
    }

    /// Hands the records within `range` of one partition to `take`, in order.
    pub async fn read(
        &mut self,
        partition: PartitionIndex,
        range: Range<Offset>,
        take: &mut impl FnMut(Consumed<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut position = range.start;
        while position < range.end {
            let attempt = async |session: &mut Session| {
                let mut answers = fetch(session, &[(partition, position)]).await?;
                let answer = answers.pop().ok_or_else(|| left_out(partition))?;
                let is_empty = answer.records.as_ref().is_none_or(Bytes::is_empty);
                // The range's end was committed once, though a new leader may not know that yet.
                if answer.error_code == 0 && is_empty {
                    return Err(left_out(partition));
                }
                Ok(answer)
            };
            let answer = self.session.retrying(attempt).await?;
            let next = self.unpack(&answer, position..range.end, take).await?;
            if next == position {
                break;
            }
            position = next;
        }
        Ok(())
    }

    /// Waits briefly for records at these positions, hands them to `take`, and moves past them.
    pub async fn poll(
        &mut self,
        positions: &mut Positions,
        take: &mut impl FnMut(Consumed<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut wanted: Vec<_> =
            positions.iter().map(|(partition, at)| (*partition, *at)).collect();
        self.turn = (self.turn + 1) % wanted.len();
        wanted.rotate_left(self.turn);
        for answer in self.session.retrying(async |session| fetch(session, &wanted).await).await? {
            if let Some(position) = positions.get_mut(&PartitionIndex(answer.partition_index)) {
                *position = self.unpack(&answer, *position..Offset(i64::MAX), take).await?;
            }
        }
        Ok(())
    }

    /// Hands on an answer's records within `range`, and gives the position after them.
    async fn unpack(
        &mut self,
        answer: &PartitionData,
        range: Range<Offset>,
        take: &mut impl FnMut(Consumed<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Offset> {
        let (partition, mut position) = (PartitionIndex(answer.partition_index), range.start);
        if answer.error_code == ResponseError::OffsetOutOfRange.code() {
            let start = self.edge(partition, Edge::Start).await?;
            anyhow::ensure!(
                start > position,
                "partition {partition} now ends before offset {position}"
            );
            note(format!(
                "Partition {partition} no longer holds offsets {position} to {}.",
                start + -1
            ));
            return Ok(start);
        }
        let mut rest = answer.records.as_deref().unwrap_or_default();
        while !rest.is_empty() {
            let damaged = move || format!("cannot read partition {partition} at offset {position}");
            let batch = match Batch::parse(rest) {
                // An answer may end within a batch, though never within its first.
                Err(BatchError::Truncated { .. }) if position > range.start => break,
                parsed => parsed.with_context(damaged)?,
            };
            let header = batch.header();
            if !header.is_control() {
                for record in batch
                    .records(&mut self.scratch, MAX_DECOMPRESSED_BYTES)
                    .with_context(damaged)?
                {
                    let record = record.with_context(damaged)?;
                    let offset = header.base_offset + i64::from(record.offset_delta);
                    if range.contains(&offset) {
                        take(Consumed { partition, offset, record })?;
                    }
                }
            }
            position = position.max(header.last_offset() + 1);
            rest = &rest[header.size_bytes..];
        }
        Ok(position)
    }
}

fn left_out(partition: PartitionIndex) -> Fault {
    Fault::Retriable(anyhow!("the broker's answer held nothing for partition {partition}"))
}

/// Fetches from each leader in turn. The only error left in an answer is OFFSET_OUT_OF_RANGE.
async fn fetch(
    session: &mut Session,
    wanted: &[(PartitionIndex, Offset)],
) -> Result<Vec<PartitionData>, Fault> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for (partition, offset) in wanted {
        let asked = FetchPartition::default()
            .with_partition(partition.0)
            .with_fetch_offset(offset.0)
            .with_partition_max_bytes(PARTITION_FETCH_BYTES);
        by_leader.entry(session.leader(*partition)?).or_default().push(asked);
    }
    let (wait_ms, mut answers) = (WAIT_MS / by_leader.len() as i32, Vec::new());
    for (leader, partitions) in by_leader {
        let topic =
            FetchTopic::default().with_topic(session.topic.clone()).with_partitions(partitions);
        let request = FetchRequest::default()
            .with_max_wait_ms(wait_ms)
            .with_min_bytes(1)
            .with_max_bytes(FETCH_BYTES)
            .with_topics(vec![topic]);
        let response = session.call(leader, &request).await?;
        Fault::check(response.error_code, None)?;
        answers.extend(response.responses.into_iter().flat_map(|topic| topic.partitions));
    }
    let codes = answers.iter().map(|answer| answer.error_code);
    codes
        .filter(|code| *code != ResponseError::OffsetOutOfRange.code())
        .try_for_each(|code| Fault::check(code, None))?;
    Ok(answers)
}
