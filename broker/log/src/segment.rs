//! One segment: its batches, its journal if it has one, and the indexes over both.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{BatchHeader, Offset, Tally, Timestamp};

use crate::folder::{Folder, numbered};
use crate::index::{Index, Row};
use crate::{Entry, LogError, Origin, WindowClock};

pub(crate) const LOG: &str = "log";
pub(crate) const JOURNAL: &str = "journal";
const OFFSET_INDEX: &str = "index";
const TIME_INDEX: &str = "timeindex";
const JOURNAL_INDEX: &str = "journalindex";
pub(crate) const EXTENSIONS: [&str; 5] = [LOG, JOURNAL, OFFSET_INDEX, TIME_INDEX, JOURNAL_INDEX];

pub(crate) const SPARSE_EXTENSIONS: [&str; 3] = [LOG, OFFSET_INDEX, TIME_INDEX];

/// An index gains a row when its file has grown by this much since the last.
pub(crate) const INDEX_INTERVAL_BYTES: u64 = 4096;

/// What a segment holds, as a checkpoint records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// The first offset reserved in it.
    pub base: Offset,
    /// The offset after the last reserved in it.
    pub end: Offset,
    /// The offset after the last record in it or before it.
    pub records_end: Offset,
    /// The offset after the last sieve in it or before it.
    pub sieves_end: Offset,
    /// The sieves in it remove no record from this offset on.
    pub sieves_reach: Offset,
    /// What became of the records in it and before it.
    pub tally: Tally,
    /// The id window's clock at its end.
    pub window: WindowClock,
    pub journaled: bool,
    /// Whether it was written by compaction, and so has holes that no journal explains.
    pub sparse: bool,
    pub records: u64,
    pub log_bytes: u64,
    pub journal_bytes: u64,
    /// The CRC of each batch's first offset and leader epoch, which its own CRC leaves out.
    pub places_crc: u32,
    pub first_append: Timestamp,
    pub last_append: Timestamp,
    /// When it last took dead letters: another topic's, or its own back. Their own times may be old.
    pub last_dead_letter: Timestamp,
    /// The least time among the first records of its batches, which is all that their headers tell.
    pub min_timestamp: Timestamp,
    pub max_timestamp: Timestamp,
    /// The last offset of the first batch that has `max_timestamp`.
    offset_of_max: Offset,
    log_indexed_at: u64,
    journal_indexed_at: u64,
    time_indexed: Timestamp,
    /// How many rows the offset, time and journal indexes have.
    index_rows: [u32; 3],
}

/// Carries a segment's [`Extent::places_crc`] on over its next batch.
pub(crate) fn with_place(places_crc: u32, batch: &BatchHeader) -> u32 {
    let crc = crc32c::crc32c_append(places_crc, &batch.base_offset.0.to_be_bytes());
    crc32c::crc32c_append(crc, &batch.leader_epoch.0.to_be_bytes())
}

impl Extent {
    /// An empty segment with nothing before it.
    pub fn empty(base: Offset, journaled: bool) -> Extent {
        Extent {
            base,
            end: base,
            records_end: base,
            sieves_end: Offset(0),
            sieves_reach: Offset(0),
            tally: Tally::default(),
            window: WindowClock::default(),
            journaled,
            sparse: false,
            records: 0,
            log_bytes: 0,
            journal_bytes: 0,
            places_crc: 0,
            first_append: Timestamp::NONE,
            last_append: Timestamp::NONE,
            last_dead_letter: Timestamp::NONE,
            min_timestamp: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
            offset_of_max: base,
            log_indexed_at: 0,
            journal_indexed_at: 0,
            time_indexed: Timestamp::NONE,
            index_rows: [0; 3],
        }
    }

    /// The empty segment that follows this one.
    pub fn next(&self) -> Extent {
        let Extent { records_end, sieves_end, tally, window, .. } = *self;
        Extent { records_end, sieves_end, tally, window, ..Extent::empty(self.end, self.journaled) }
    }

    pub fn summary(&self, is_sealed: bool) -> Summary {
        let Extent { records_end, log_bytes, journal_bytes, first_append, .. } = *self;
        let newest = if self.max_timestamp.0 >= 0 { self.max_timestamp } else { self.last_append };
        let (newest, offsets) = (newest.max(self.last_dead_letter), self.base..self.end);
        Summary {
            offsets,
            records_end,
            records: self.records,
            log_bytes,
            journal_bytes,
            first_append,
            last_append: self.last_append,
            timestamps: [self.min_timestamp, self.max_timestamp],
            newest,
            is_sealed,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.end == self.base
    }

    pub fn file(&self, extension: &str) -> String {
        numbered(self.base.0 as u64, extension)
    }

    /// Checks that its files are long enough.
    pub fn check_sizes(&self, folder: &Folder) -> Result<(), LogError> {
        for (extension, expected) in [(LOG, self.log_bytes), (JOURNAL, self.journal_bytes)] {
            let name = self.file(extension);
            let size = if expected > 0 { folder.size(&name)?.unwrap_or(0) } else { 0 };
            if size < expected {
                let what = format!("it ends there, and had {expected} bytes on disk");
                return Err(folder.damaged(&name, size, what));
            }
        }
        Ok(())
    }

    /// Checks that the batches which were `seen` in its file have the offsets that they were given.
    pub fn check_places(&self, folder: &Folder, seen: &Extent) -> Result<(), LogError> {
        let moved = || folder.damaged(&self.file(LOG), 0, "a batch's offset has changed");
        (seen.places_crc == self.places_crc).then_some(()).ok_or_else(moved)
    }

    /// Takes in a write, and gives the rows that it adds to the offset, time and journal indexes.
    pub fn note(
        &mut self,
        entry: &Entry,
        entry_bytes: u64,
        batch: Option<&BatchHeader>,
    ) -> [Option<Row>; 3] {
        let [mut by_offset, mut by_time, mut by_entry] = [None; 3];
        if self.is_empty() {
            self.first_append = entry.context.appended_at;
        }
        self.last_append = self.last_append.max(entry.context.appended_at);
        if self.journal_bytes - self.journal_indexed_at >= INDEX_INTERVAL_BYTES {
            by_entry = Some((entry.base - self.base, self.journal_bytes as u32));
            self.journal_indexed_at = self.journal_bytes;
        }
        if let Some(batch) = batch {
            if batch.max_timestamp > self.max_timestamp {
                (self.max_timestamp, self.offset_of_max) =
                    (batch.max_timestamp, batch.last_offset());
            }
            if self.log_bytes - self.log_indexed_at >= INDEX_INTERVAL_BYTES {
                by_offset = Some((batch.last_offset() - self.base, self.log_bytes as u32));
                self.log_indexed_at = self.log_bytes;
                if self.max_timestamp > self.time_indexed {
                    by_time = Some((self.max_timestamp.0, (self.offset_of_max - self.base) as u32));
                    self.time_indexed = self.max_timestamp;
                }
            }
            let first = if batch.has_log_append_time() {
                batch.max_timestamp
            } else {
                batch.base_timestamp
            };
            self.min_timestamp =
                if self.records == 0 { first } else { first.min(self.min_timestamp) };
            self.places_crc = with_place(self.places_crc, batch);
            self.records += batch.record_count as u64;
            self.log_bytes += batch.size_bytes as u64;
            self.records_end = batch.last_offset() + 1;
        }
        if entry.context.journaled {
            self.window = entry.context.window;
        }
        if let Origin::Sieve { reach, .. } = entry.context.origin {
            (self.sieves_end, self.sieves_reach) = (entry.end(), reach.max(self.sieves_reach));
        }
        self.tally += entry.tally;
        self.journal_bytes += entry_bytes;
        self.end = entry.end();
        let rows = [by_offset, by_time, by_entry];
        for (count, row) in self.index_rows.iter_mut().zip(rows) {
            *count += u32::from(row.is_some());
        }
        rows
    }
}

/// What the rules of retention and compaction see of a segment.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The offsets reserved in it.
    pub offsets: Range<Offset>,
    /// The offset after the last record in it or before it.
    pub records_end: Offset,
    /// How many records it holds.
    pub records: u64,
    /// The size of its batches.
    pub log_bytes: u64,
    /// The size of its journal.
    pub journal_bytes: u64,
    /// When it was first written to.
    pub first_append: Timestamp,
    /// When it was last written to.
    pub last_append: Timestamp,
    /// The least time among the first records of its batches, and the greatest among all.
    pub timestamps: [Timestamp; 2],
    /// The latest time of its records, or if they have none the time of its last write. A dead
    /// letter counts from its arrival, or an old record would expire before anyone had seen why it failed.
    pub newest: Timestamp,
    /// Whether another segment follows it.
    pub is_sealed: bool,
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub extent: Extent,
    /// From a batch's last offset, less the base, to its position. This is Kafka's format.
    pub offsets: Index,
    /// From the latest time so far to the offset, less the base, that brought it. Kafka's format too.
    pub times: Index,
    /// From an entry's first offset, less the base, to its position in the journal.
    pub entries: Index,
}

impl Segment {
    pub fn new(extent: Extent) -> Segment {
        Segment::with_names(extent, |extension| extent.file(extension))
    }

    pub fn with_names(extent: Extent, name: impl Fn(&str) -> String) -> Segment {
        let [offsets, times, entries] = extent.index_rows;
        Segment {
            extent,
            offsets: Index::new(name(OFFSET_INDEX), 4, offsets),
            times: Index::new(name(TIME_INDEX), 8, times),
            entries: Index::new(name(JOURNAL_INDEX), 4, entries),
        }
    }

    pub fn indexes(&mut self) -> [&mut Index; 3] {
        [&mut self.offsets, &mut self.times, &mut self.entries]
    }

    /// Accounts for a write that now stands at the end of the files.
    pub fn note(
        &mut self,
        folder: &Folder,
        entry: &Entry,
        entry_bytes: u64,
        batch: Option<&BatchHeader>,
    ) {
        let rows = self.extent.note(entry, entry_bytes, batch);
        for (index, row) in self.indexes().into_iter().zip(rows) {
            if let Some(row) = row {
                index.push(folder, row);
            }
        }
    }
}
