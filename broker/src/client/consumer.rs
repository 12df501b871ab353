//! Reads the partitions of a topic. Offsets have holes, so a position is a lower bound on the next
//! record and never a count. It reads no record of a transaction that is open or aborted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, anyhow};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use weirlog_records::{Batch, BatchError, Marker, Offset, PartitionIndex, Record};

use super::offsets::READ_COMMITTED;
use super::retry::Fault;
use super::{Edge, Session};
use crate::terminal::note;

const FETCH_BYTES: i32 = 8 << 20;
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const WAIT_MS: i32 = 500;
/// The most that a broker can be set to accept.
pub const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;
/// How often a reader looks for partitions that were added.
pub const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);
/// The end of a range that is followed for ever.
pub const NO_END: Offset = Offset(i64::MAX);

/// A record and its place.
pub struct Consumed<'a> {
    pub partition: PartitionIndex,
    pub offset: Offset,
    pub record: Record<'a>,
}

/// The next offset to read in each partition.
pub type Positions = BTreeMap<PartitionIndex, Offset>;
/// Some offsets of each partition.
pub type Ranges = BTreeMap<PartitionIndex, Range<Offset>>;

/// Reads one topic.
pub struct Consumer {
    session: Session,
    scratch: Vec<u8>,
    /// Rotates the partitions of a fetch, so that a busy one cannot use up every answer.
    turn: usize,
    /// Whether the last fetch found records. Leaders are asked in turn, so an idle one must not hold up the rest.
    is_busy: bool,
}

impl Consumer {
    pub fn new(session: Session) -> Consumer {
        Consumer { session, scratch: Vec::new(), turn: 0, is_busy: false }
    }

    /// The topic's partitions as they are now.
    pub async fn partitions(&mut self) -> anyhow::Result<Vec<PartitionIndex>> {
        self.session.retrying(async |session| session.find_leaders(false).await).await?;
        Ok(self.session.partitions().collect())
    }

    /// The offset of a partition's first record, or the one after its last.
    pub async fn edge(&mut self, partition: PartitionIndex, edge: Edge) -> anyhow::Result<Offset> {
        let request = edge.request([&(self.session.topic.to_string(), partition)]);
        let attempt = async |session: &mut Session| {
            let leader = session.leader(partition)?;
            let response = session.brokers.call(leader, &request).await?;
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
        take: &mut impl AsyncFnMut(Consumed<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut unread = Ranges::from([(partition, range)]);
        while !unread[&partition].is_empty() {
            self.poll(&mut unread, take).await?;
        }
        Ok(())
    }

    /// Waits briefly for records within these ranges, hands them to `take`, and moves the ranges'
    /// starts past them. A range of which nothing is left ends where it starts.
    pub async fn poll(
        &mut self,
        unread: &mut Ranges,
        take: &mut impl AsyncFnMut(Consumed<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut wanted: Vec<_> =
            unread.iter().map(|(partition, range)| (*partition, range.start)).collect();
        self.turn = (self.turn + 1) % wanted.len().max(1);
        wanted.rotate_left(self.turn);
        let wait_ms = if self.is_busy { 0 } else { WAIT_MS };
        let answers =
            self.session.retrying(async |session| fetch(session, &wanted, wait_ms).await).await?;
        self.is_busy =
            answers.iter().flat_map(|answer| &answer.records).any(|records| !records.is_empty());
        for answer in answers {
            let partition = PartitionIndex(answer.partition_index);
            let Some(range) = unread.get_mut(&partition) else { continue };
            range.start = self.unpack(&answer, range.clone(), take).await?;
            // The log may now end within the range, as after an unclean election. A new leader can look
            // the same, but it tells of no end until it is sure.
            let seems_over =
                range.end != NO_END && (0..=range.start.0).contains(&answer.high_watermark);
            if range.is_empty()
                || seems_over && self.edge(partition, Edge::End).await? <= range.start
            {
                range.end = range.start;
            }
        }
        Ok(())
    }

    /// Hands on an answer's records within `range`, and gives the position after them.
    async fn unpack(
        &mut self,
        answer: &PartitionData,
        range: Range<Offset>,
        take: &mut impl AsyncFnMut(Consumed<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Offset> {
        let (partition, mut position) = (PartitionIndex(answer.partition_index), range.start);
        if answer.error_code == ResponseError::OffsetOutOfRange.code() {
            let start = self.edge(partition, Edge::Start).await?;
            anyhow::ensure!(
                start > position,
                "partition {partition} now ends before offset {position}; a group goes back with `weirlog group reset`"
            );
            note(format!(
                "Partition {partition} no longer holds offsets {position} to {}.",
                start + -1
            ));
            return Ok(start);
        }
        let mut rest = answer.records.as_deref().unwrap_or_default();
        let mut aborts = Aborts::of(answer);
        while !rest.is_empty() {
            let damaged = move || format!("cannot read partition {partition} at offset {position}");
            let batch = match Batch::parse(rest) {
                // An answer may end within a batch, though never within its first.
                Err(BatchError::Truncated { .. }) if position > range.start => break,
                parsed => parsed.with_context(damaged)?,
            };
            let header = batch.header();
            if !aborts.hides(&batch) {
                for record in batch
                    .records(&mut self.scratch, MAX_DECOMPRESSED_BYTES)
                    .with_context(damaged)?
                {
                    let record = record.with_context(damaged)?;
                    let offset = header.offset_of(&record);
                    if range.contains(&offset) {
                        take(Consumed { partition, offset, record }).await?;
                    }
                }
            }
            position = position.max(header.last_offset() + 1);
            rest = &rest[header.size_bytes..];
        }
        Ok(position.min(range.end).max(range.start))
    }
}

/// The aborted transactions of one answer, each as its producer and its first offset, until its marker.
struct Aborts(BTreeSet<(i64, i64)>);

impl Aborts {
    fn of(answer: &PartitionData) -> Aborts {
        Aborts(
            answer
                .aborted_transactions
                .iter()
                .flatten()
                .map(|it| (it.producer_id.0, it.first_offset))
                .collect(),
        )
    }

    /// Takes each batch in turn, and says whether it is aborted or a marker.
    fn hides(&mut self, batch: &Batch<'_>) -> bool {
        let (header, producer) = (batch.header(), batch.header().stamp.id.0);
        let begun =
            self.0.range((producer, i64::MIN)..=(producer, header.last_offset().0)).next().copied();
        if let Some(begun) =
            begun.filter(|_| Marker::of(batch).is_some_and(|marker| !marker.commits))
        {
            self.0.remove(&begun);
        }
        header.is_control() || header.is_transactional() && begun.is_some()
    }
}

fn left_out(partition: PartitionIndex) -> Fault {
    Fault::Retriable(anyhow!("the broker's answer held nothing for partition {partition}"))
}

/// Fetches from each leader in turn. The only error left in an answer is OFFSET_OUT_OF_RANGE.
async fn fetch(
    session: &mut Session,
    wanted: &[(PartitionIndex, Offset)],
    wait_ms: i32,
) -> Result<Vec<PartitionData>, Fault> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for (partition, offset) in wanted {
        let asked = FetchPartition::default()
            .with_partition(partition.0)
            .with_fetch_offset(offset.0)
            .with_partition_max_bytes(PARTITION_FETCH_BYTES);
        by_leader.entry(session.leader(*partition)?).or_default().push(asked);
    }
    let (wait_ms, mut answers) = (wait_ms / by_leader.len().max(1) as i32, Vec::new());
    for (leader, partitions) in by_leader {
        let topic =
            FetchTopic::default().with_topic(session.topic.clone()).with_partitions(partitions);
        let request = FetchRequest::default()
            .with_max_wait_ms(wait_ms)
            .with_min_bytes(1)
            .with_isolation_level(READ_COMMITTED)
            .with_max_bytes(FETCH_BYTES)
            .with_topics(vec![topic]);
        let response = session.brokers.call(leader, &request).await?;
        Fault::check(response.error_code, None)?;
        answers.extend(response.responses.into_iter().flat_map(|topic| topic.partitions));
    }
    let codes = answers.iter().map(|answer| answer.error_code);
    codes
        .filter(|code| *code != ResponseError::OffsetOutOfRange.code())
        .try_for_each(|code| Fault::check(code, None))?;
    Ok(answers)
}
