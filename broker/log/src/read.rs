//! Finds places in a log, by offset or by time.

use std::ops::Range;

use weirlog_records::{Offset, Timestamp};

use crate::disk::Access;
use crate::reader::Reader;
use crate::scan::{Order, SCAN_BYTES};
use crate::segment::{JOURNAL, LOG, Segment};
use crate::walk::{Place, read_entry};
use crate::{Entries, Log, LogError, Scan};

/// How long a write is taken to stay in the page cache.
const WARM_MS: i64 = 30_000;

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
        Ok(Entries {
            folder: self.folder.clone(),
            epochs: self.epochs.clone(),
            segments,
            walk: None,
        })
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
        let written = if end == extent.log_bytes { extent } else { &self.committed };
        Ok(Scan {
            reader: Reader::new(file, 0..end, SCAN_BYTES),
            order: Order::of(written, self.epochs.clone()),
            hint: Some(segment.offsets.search(&self.folder, offset - extent.base)),
            hinted_time: None,
            more_follows: extent.records_end < self.readable_end(),
            end: extent.end,
        })
    }
}
