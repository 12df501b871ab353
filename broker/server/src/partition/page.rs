//! Stored records, read for the broker's own use a page at a time. Only committed ones are seen,
//! and none of a transaction that is open or aborted.

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::Voided;
use weirlog_records::{Batch, BatchError, BatchHeader, Codec, Offset, Record, Timestamp};

use super::{Moment, Now, Partition, PartitionError, Reads};

/// How much is read at a time, unless one batch is larger.
const PAGE_BYTES: usize = 512 << 10;

/// The records at some offsets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Page {
    /// The log's first offset.
    pub start: Offset,
    /// The offsets that it accounts for.
    pub offsets: Range<Offset>,
    /// Whole batches, which may reach beyond those.
    batches: Bytes,
}

/// The records of one batch that belong to a page.
pub(crate) struct Portion<'a> {
    pub codec: Codec,
    header: &'a BatchHeader,
    pub records: Vec<Record<'a>>,
}

impl Portion<'_> {
    pub fn offset_of(&self, record: &Record<'_>) -> Offset {
        self.header.offset_of(record)
    }
}

impl Page {
    pub fn size_bytes(&self) -> usize {
        self.batches.len()
    }

    /// Shows each batch to `visit`, until that breaks off.
    pub fn visit<B>(
        &self,
        mut visit: impl FnMut(&Portion<'_>) -> ControlFlow<B>,
    ) -> Result<Option<B>, PartitionError> {
        let (mut rest, mut scratch) = (&self.batches[..], Vec::new());
        let mut walk = || {
            while !rest.is_empty() {
                let batch = Batch::parse(rest)?;
                let header = batch.header();
                rest = &rest[header.size_bytes..];
                // The batch was held to a limit when it was written.
                let mut records =
                    batch.records(&mut scratch, usize::MAX)?.collect::<Result<Vec<_>, _>>()?;
                records.retain(|record| self.offsets.contains(&header.offset_of(record)));
                let portion = Portion { codec: header.codec()?, header, records };
                if let ControlFlow::Break(outcome) = visit(&portion) {
                    return Ok(Some(outcome));
                }
            }
            Ok(None)
        };
        walk().map_err(|cause: BatchError| damaged(self.offsets.start, cause))
    }
}

fn damaged(from: Offset, cause: impl std::fmt::Display) -> PartitionError {
    PartitionError::Unavailable(format!(
        "a batch at or after offset {from} cannot be read: {cause}"
    ))
}

impl Partition {
    /// The offsets of the records that a consumer `reads`. With `within_ms`, it leaves out those that were surely
    /// appended longer ago than that, and may block.
    pub(crate) fn bounds(
        &self,
        reads: Reads,
        within_ms: Option<u64>,
        now: Now,
    ) -> Result<Range<Offset>, PartitionError> {
        let end = self.offset_at(Moment::Latest, None, reads)?.map_or(Offset(0), |(end, ..)| end);
        let state = self.state()?;
        let start = state.cleaning().start.min(end);
        let Some(within_ms) = within_ms else { return Ok(start..end) };
        let earliest = Timestamp(now.wall.0.saturating_sub_unsigned(within_ms));
        // All that a segment holds came before the first write of the next. Where recovery had only a
        // record's own time for that, it may be too early.
        let mut last = Timestamp::NONE;
        let old = state.log.segments().take_while(|segment| {
            (std::mem::replace(&mut last, segment.first_append)..earliest)
                .contains(&segment.first_append)
        });
        let mut from = old.last().map_or(start, |segment| segment.offsets.start.max(start));
        let mut doubtful = from.max(state.log.floor())..end;
        drop(state);
        // Only a journal knows when each write came. A record's own time may be anything.
        while !doubtful.is_empty() {
            let middle = Offset(doubtful.start.0.midpoint(doubtful.end.0));
            let mut entries = self.state()?.log.entries(middle)?;
            match entries.read()?.map(|(entry, _)| entry) {
                Some(entry) if entry.context.journaled && entry.context.appended_at < earliest => {
                    (from, doubtful.start) = (entry.end(), entry.end());
                }
                _ => doubtful.end = middle,
            }
        }
        Ok(from.min(end)..end)
    }

    /// The first records at these offsets, which must be committed. It passes over those that have
    /// been deleted, and blocks.
    pub(crate) fn page(&self, wanted: Range<Offset>) -> Result<Page, PartitionError> {
        let start = self.start()?;
        let from = wanted.start.max(start);
        let empty = Page { start, offsets: wanted.clone(), batches: Bytes::new() };
        if from >= wanted.end {
            return Ok(empty);
        }
        let state = self.state()?;
        let committed = state.log.committed();
        let unstable = state.ledger.isolation.stable_end(committed).map(|hole| hole.end);
        drop(state);
        let located = self.locate(from, None, Reads::Committed)?;
        let Some(span) = located.span else {
            return match unstable {
                Some(first) if first < wanted.end => {
                    Err(PartitionError::Busy("a transaction is still open"))
                }
                // A new leader may not yet know all that the last one committed.
                _ if committed < wanted.end => Err(PartitionError::EndUnknown),
                _ => Ok(empty),
            };
        };
        let mut bytes = span.read(PAGE_BYTES)?;
        let (voided, mut read_bytes, mut kept_bytes, mut end) =
            (Voided::from(located.aborts), 0, 0, from);
        while end < wanted.end
            && let Ok(header) = BatchHeader::parse(&bytes[read_bytes..])
            && header.size_bytes <= bytes.len() - read_bytes
        {
            if !header.is_control() && !voided.contains(&header) {
                bytes.copy_within(read_bytes..read_bytes + header.size_bytes, kept_bytes);
                kept_bytes += header.size_bytes;
            }
            (read_bytes, end) = (read_bytes + header.size_bytes, header.last_offset() + 1);
        }
        if end <= from {
            return Err(damaged(from, "its header is damaged"));
        }
        bytes.truncate(kept_bytes);
        Ok(Page { start, offsets: from..end.min(wanted.end), batches: bytes.into() })
    }
}
