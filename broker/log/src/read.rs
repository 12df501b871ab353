//! Finds places in a log, by offset or by time. An index gives only a hint, which is checked, and the
//! scan from there needs no access to the log.

use std::ops::Range;

use weirlog_records::{Batch, BatchHeader, Offset, Timestamp};

use crate::disk::Access;
use crate::folder::{Handle, Reader};
use crate::index::Search;
use crate::segment::{INDEX_INTERVAL_BYTES, JOURNAL, LOG, Segment};
use crate::walk::{Place, read_entry, read_header};
use crate::{Entries, Log, LogError};

/// One read takes in every header between two rows of an index.
const SCAN_BYTES: usize = INDEX_INTERVAL_BYTES as usize + 2 * BatchHeader::BYTES;
/// How long a write is taken to stay in the page cache.
const WARM_MS: i64 = 30_000;

/// A search through the batches of one segment, from near its target.
#[derive(Debug)]
pub struct Scan {
    reader: Reader,
    /// Until it is taken, the search of the index, and the offset that its keys count from.
    hint: Option<(Search, Offset)>,
    /// A batch's last offset and latest time, before which no time is later, according to the time index.
    hinted_time: Option<(Offset, Timestamp)>,
    more_follows: bool,
    /// The offset after the segment.
    pub end: Offset,
}

/// Stored batches, to be sent as they are.
#[derive(Clone, Debug)]
pub struct Span {
    /// The file that holds them.
    pub file: Handle,
    /// Where they are. The range starts on a batch.
    pub range: Range<u64>,
    /// The size of the first batch.
    pub first_batch_bytes: usize,
    /// Whether a later segment has committed records.
    pub more_follows: bool,
}

impl Scan {
    /// Moves to the first batch that `wanted` accepts.
    fn seek(
        &mut self,
        wanted: impl Fn(&BatchHeader) -> bool,
    ) -> Result<Option<BatchHeader>, LogError> {
        if let Some((search, base)) = self.hint.take()
            && let Some((delta, at)) = search.finish()
        {
            self.reader.at = at.into();
            let is_hinted = |header: BatchHeader| header.last_offset() == base + delta;
            if !read_header(&mut self.reader).is_ok_and(is_hinted) {
                self.reader.at = 0;
            }
        }
        while !self.reader.is_done() {
            let header = read_header(&mut self.reader)?;
            if header.size_bytes as u64 > self.reader.end - self.reader.at {
                return Err(self.reader.damaged("the batch runs past the end of its segment"));
            }
            if wanted(&header) {
                return Ok(Some(header));
            }
            self.reader.at += header.size_bytes as u64;
        }
        Ok(None)
    }

    /// The batches from the one that holds `offset`, or follows it, to the end of the scan.
    pub fn span_from(mut self, offset: Offset) -> Result<Span, LogError> {
        let Some(header) = self.seek(|header| header.last_offset() >= offset)? else {
            return Err(self.reader.damaged(format!("the batch for offset {offset} is missing")));
        };
        let Reader { file, at, end, .. } = self.reader;
        Ok(Span {
            file,
            range: at..end,
            first_batch_bytes: header.size_bytes,
            more_follows: self.more_follows,
        })
    }

    /// The same, but only as far as `limit` finds the batch that holds `end`, or follows it. There are
    /// none if that is the first.
    pub fn span_between(
        self,
        offset: Offset,
        (limit, end): (Scan, Offset),
    ) -> Result<Option<Span>, LogError> {
        let is_same_segment = limit.end == self.end;
        let mut span = self.span_from(offset)?;
        if is_same_segment {
            (span.range.end, span.more_follows) = (limit.span_from(end)?.range.start, false);
        }
        Ok((!span.range.is_empty()).then_some(span))
    }

    /// The first record from `from` on whose time is at least `time`: its offset and its own time.
    pub fn first_at(
        mut self,
        time: Timestamp,
        from: Offset,
    ) -> Result<Option<(Offset, Timestamp)>, LogError> {
        if let Some((offset, latest)) = self.hinted_time {
            let found = self.seek(|header| header.last_offset() >= offset)?;
            if found.map(|header| (header.last_offset(), header.max_timestamp))
                != Some((offset, latest))
            {
                self.reader.at = 0;
            }
        }
        let mut scratch = Vec::new();
        while let Some(header) =
            self.seek(|h| h.max_timestamp >= time && h.last_offset() >= from)?
        {
            let found = Batch::parse(self.reader.peek(header.size_bytes)?).and_then(|batch| {
                // The batch was held to a limit when it was written.
                for record in batch.records(&mut scratch, usize::MAX)? {
                    let record = record?;
                    let offset = header.base_offset + record.offset_delta.into();
                    if record.timestamp >= time && offset >= from {
                        return Ok(Some((offset, record.timestamp)));
                    }
                }
                Ok(None)
            });
            if let Some(found) = found.map_err(|cause| self.reader.damaged(cause))? {
                return Ok(Some(found));
            }
            self.reader.at += header.size_bytes as u64;
        }
        Ok(None)
    }
}

impl Log {
    /// Starts a search for the first committed batch at or after `offset`, if there is one.
    pub fn scan_offset(&self, offset: Offset) -> Result<Option<Scan>, LogError> {
        if offset >= self.readable_end() {
            return Ok(None);
        }
        let later =
            &self.segments[self.segments.partition_point(|s| s.extent.records_end <= offset)..];
        // A segment without records may count one before it that compaction has removed since.
        let holder = later.iter().find(|segment| self.committed_bytes(segment) > 0);
        holder.map(|segment| self.scan(segment, offset, self.committed_bytes(segment))).transpose()
    }

    /// Whether the batches from `offset` on are few and new, and so are likely to be in memory.
    pub fn is_warm(&self, offset: Offset, now: Timestamp) -> bool {
        let Segment { extent, offsets, .. } = self.segments.last().expect("a log has a segment");
        offset >= self.readable_end()
            || offset >= extent.base
                && now.0.saturating_sub(extent.last_append.0) < WARM_MS
                && offsets.has_at_hand(offset - extent.base)
    }

    /// Starts a search for the first committed record whose time is at least `time`, in the first segment
    /// that may have one at `from` or above.
    pub fn scan_time(&self, time: Timestamp, from: Offset) -> Result<Option<Scan>, LogError> {
        let reaches = |segment: &&Segment| {
            let is_last = segment.extent.base == self.committed.base;
            let extent = if is_last { &self.committed } else { &segment.extent };
            extent.max_timestamp >= time
                && extent.records_end > from
                && self.committed_bytes(segment) > 0
        };
        let Some(segment) = self.segments.iter().find(reaches) else { return Ok(None) };
        let base = segment.extent.base;
        let earlier = segment.times.floor(&self.folder, time.0.saturating_sub(1));
        let hinted_time = earlier.map(|(latest, delta)| (base + delta.into(), Timestamp(latest)));
        let near = hinted_time.map_or(base, |(offset, _)| offset);
        Ok(Some(Scan { hinted_time, ..self.scan(segment, near, self.committed_bytes(segment))? }))
    }

    /// The latest time of any committed record.
    pub fn max_timestamp(&self) -> Timestamp {
        let earlier = self
            .segments
            .iter()
            .map(|segment| &segment.extent)
            .take_while(|e| e.base < self.committed.base);
        earlier
            .fold(self.committed.max_timestamp, |latest, extent| latest.max(extent.max_timestamp))
    }

    /// The writes from the one that reserves `from` to the present end, committed or not. Below the
    /// floor, only their batches mean anything.
    pub fn entries(&self, from: Offset) -> Result<Entries, LogError> {
        self.entries_within(from..self.end())
    }

    /// The same, and on to the end of the last segment that begins among `offsets` or before.
    pub fn entries_within(&self, offsets: Range<Offset>) -> Result<Entries, LogError> {
        let later =
            &self.segments[self.segments.partition_point(|s| s.extent.end <= offsets.start)..];
        let chosen = later.iter().take_while(|segment| segment.extent.base < offsets.end);
        let place = |segment: &Segment| Ok((segment.extent, self.place(segment, offsets.start)?));
        let segments = chosen.map(place).collect::<Result<_, LogError>>()?;
        Ok(Entries { folder: self.folder.clone(), segments, walk: None })
    }

    /// Where the write that reserves `offset` starts. The segment must end after `offset`.
    pub(crate) fn place(&self, segment: &Segment, offset: Offset) -> Result<Place, LogError> {
        let extent = &segment.extent;
        if offset <= extent.base {
            return Ok(Place::start_of(extent));
        }
        let mut place = Place { offset, log_at: extent.log_bytes, journal_at: 0 };
        if extent.journaled {
            let file = self.folder.open(&extent.file(JOURNAL), Access::Read)?;
            let (delta, at) =
                segment.entries.floor(&self.folder, offset - extent.base).unwrap_or((0, 0));
            let mut journal = Reader::new(file, at.into()..extent.journal_bytes, SCAN_BYTES);
            if !read_entry(&mut journal).is_ok_and(|(entry, _)| entry.base == extent.base + delta) {
                journal.at = 0;
            }
            loop {
                let (entry, entry_bytes) = read_entry(&mut journal)?;
                if entry.end() > offset {
                    (place.offset, place.journal_at) = (entry.base, journal.at);
                    break;
                }
                journal.at += entry_bytes;
            }
        }
        let mut scan = self.scan(segment, place.offset, extent.log_bytes)?;
        if let Some(header) = scan.seek(|header| header.last_offset() >= place.offset)? {
            place.log_at = scan.reader.at;
            place.offset = place.offset.min(header.base_offset);
        }
        Ok(place)
    }

    fn committed_bytes(&self, segment: &Segment) -> u64 {
        match segment.extent.base.cmp(&self.committed.base) {
            std::cmp::Ordering::Less => segment.extent.log_bytes,
            std::cmp::Ordering::Equal => self.committed.log_bytes,
            std::cmp::Ordering::Greater => 0,
        }
    }

    fn scan(&self, segment: &Segment, offset: Offset, end: u64) -> Result<Scan, LogError> {
        let extent = &segment.extent;
        let file = match extent.base == self.active().base {
            true => self.log_file.clone(),
            false => self.folder.open(&extent.file(LOG), Access::Read)?,
        };
        let more_follows = extent.records_end < self.readable_end();
        Ok(Scan {
            reader: Reader::new(file, 0..end, SCAN_BYTES),
            hint: Some((segment.offsets.search(&self.folder, offset - extent.base), extent.base)),
            hinted_time: None,
            more_follows,
            end: extent.end,
        })
    }
}
