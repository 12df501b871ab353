//! A partition's log, open for writing.
//!
//! An append reaches up to three files and counts only once all have it. Nothing on the way syncs:
//! a [`SyncJob`] does that for many appends at once, with no access to the log.

use std::collections::VecDeque;

use weirlog_records::{
    Append, BatchHeader, LeaderEpoch, Offset, PartitionId, Position, Spooled, Tally, Timestamp,
};

use crate::checkpoint::Head;
use crate::entry::digest;
use crate::epochs::Epochs;
use crate::folder::{Folder, Handle};
use crate::recent::Recent;
use crate::segment::{Extent, JOURNAL, LOG, Segment};
use crate::spool::Spool;
use crate::transfer::Packing;
use crate::{Context, Entry, Leaving, LogError, Origin, Summary, Synced, WindowClock};

/// When a new segment begins.
#[derive(Clone, Copy, Debug)]
pub struct RollPolicy {
    /// When the present one would pass this size. It is below 2 GiB.
    pub segment_bytes: u64,
    /// When its first append is this old.
    pub segment_ms: i64,
    /// Each segment takes up to this much off that age, so that partitions do not all roll at once.
    pub jitter_ms: i64,
}

/// A partition's log.
#[derive(Debug)]
pub struct Log {
    pub(crate) folder: Folder,
    pub(crate) partition: PartitionId,
    pub(crate) head: Head,
    /// There is at least one. The last is the active one.
    pub(crate) segments: Vec<Segment>,
    pub(crate) log_file: Handle,
    pub(crate) journal_file: Option<Handle>,
    pub(crate) spool: Spool,
    pub(crate) epochs: Epochs,
    /// The segment that holds the last committed write, as it was after that write.
    pub(crate) committed: Extent,
    /// The same for each later write.
    pub(crate) uncommitted: VecDeque<Extent>,
    pub(crate) recent: Option<Recent>,
    /// The last segment of the checkpoint on disk, as it was then.
    pub(crate) checkpointed: Extent,
    pub(crate) synced: Offset,
    pub(crate) unsynced_files: Vec<Handle>,
    pub(crate) unsynced_names: bool,
    /// A journal was asked for. Its file may exist even if that failed, and recovery goes by the file.
    pub(crate) wants_journal: bool,
}

/// One group commit.
#[derive(Debug)]
pub struct SyncJob {
    files: Vec<Handle>,
    folder: Option<Folder>,
    covers: Synced,
}

impl SyncJob {
    /// Blocks until the writes are on disk, and gives their end for [`Log::synced_to`]. After an
    /// error the log must be opened again with [`Trust::Nothing`](crate::Trust::Nothing).
    pub fn run(self) -> Result<Synced, LogError> {
        self.files.iter().try_for_each(Handle::sync)?;
        self.folder.as_ref().map_or(Ok(()), Folder::sync)?;
        Ok(self.covers)
    }
}

impl Log {
    /// The offset from which every write is here. Below it there are at most compacted records, and the
    /// [snapshot](Log::snapshot) stands in for the rest.
    pub fn floor(&self) -> Offset {
        self.head.floor.base
    }

    /// The offset that the next write reserves.
    pub fn end(&self) -> Offset {
        self.active().end
    }

    /// Everything below this offset is on disk.
    pub fn synced(&self) -> Offset {
        self.synced
    }

    /// Everything below this offset is committed.
    pub fn committed(&self) -> Offset {
        self.committed.end
    }

    /// How many writes are not committed. Each takes some memory until it is.
    pub fn uncommitted_writes(&self) -> usize {
        self.uncommitted.len()
    }

    /// The offset after the last committed record that it holds, or zero. Consumers are told that the log ends here,
    /// since several cannot cope with a hole at the end.
    pub fn readable_end(&self) -> Offset {
        if self.committed.records_end > self.floor() {
            return self.committed.records_end;
        }
        // Compaction may have removed the record that the later segments count.
        let compacted = self.segments.partition_point(|s| s.extent.base < self.floor());
        let last = self.segments[..compacted].iter().rfind(|s| s.extent.records > 0);
        last.map_or(Offset(0), |last| last.extent.records_end)
    }

    /// What became of the records of every write so far.
    pub fn tally(&self) -> Tally {
        self.active().tally
    }

    /// The id window's clock, as the last write left it.
    pub fn window(&self) -> WindowClock {
        self.active().window
    }

    /// The same at the floor.
    pub fn window_at_floor(&self) -> WindowClock {
        self.head.floor.window
    }

    /// The size of the `.log` files.
    pub fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.extent.log_bytes).sum()
    }

    /// Each segment that holds a write.
    pub fn segments(&self) -> impl Iterator<Item = Summary> {
        let extents = self.segments.iter().map(|segment| &segment.extent);
        extents.filter(|e| !e.is_empty()).map(|e| e.summary(e.base != self.active().base))
    }

    /// Dates the segments for which recovery found no time, as no record in them has one.
    pub fn date(&mut self, now: Timestamp) {
        for extent in self.segments.iter_mut().map(|s| &mut s.extent).filter(|e| !e.is_empty()) {
            for time in [&mut extent.first_append, &mut extent.last_append] {
                *time = if time.0 < 0 { now } else { *time };
            }
        }
    }

    /// The epoch under which an offset was written, or the last if it is the end.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.at(offset)
    }

    pub(crate) fn active(&self) -> &Extent {
        &self.segments.last().expect("a log has a segment").extent
    }

    /// Writes to the end of the log, where the append's batch and ids must already be placed.
    /// After an error the log is as it was.
    pub fn append(
        &mut self,
        append: Append<'_>,
        mut context: Context,
        roll: RollPolicy,
    ) -> Result<Entry, LogError> {
        let Append { reserved, batch, ids, parcels, sieve, tally } = append;
        let batch = batch.map(|batch| {
            let base_offset = batch.header().base_offset;
            batch.placed(base_offset, context.epoch)
        });
        let header = batch.as_ref().map(|batch| *batch.header());
        self.wants_journal |= context.journaled;
        context.journaled = self.wants_journal;

        let leaving =
            parcels.iter().zip(self.spool.place(&parcels)).map(|(parcel, payload)| Leaving {
                destination: parcel.destination,
                last_offset: parcel.last_offset,
                awaited: parcel.awaited,
                payload,
            });
        let entry = Entry {
            base: self.end(),
            reserved,
            context,
            batch: header.as_ref().map(digest),
            ids,
            leaving: leaving.collect(),
            sieve,
            tally,
        };
        let within = |header: BatchHeader| {
            header.base_offset >= entry.base && header.last_offset() < entry.end()
        };
        assert!(
            header.is_none_or(within),
            "a batch lies within the offsets that its write reserves"
        );
        assert!(
            context.journaled
                || header.is_some_and(|header| header.record_count as u32 == reserved)
        );

        self.make_room(&entry, roll)?;
        let encoded = if context.journaled { entry.encode() } else { Vec::new() };
        let (log_at, journal_at) = (self.active().log_bytes, self.active().journal_bytes);
        let payloads: Vec<&[u8]> = parcels.iter().map(|parcel| &parcel.payload[..]).collect();
        let mut written = Vec::new();
        let mut write = |file: Handle, parts: &[&[u8]], at: u64| {
            let outcome = file.write(parts, at);
            written.push((file, at));
            outcome
        };
        let outcome = (|| {
            if !payloads.is_empty() {
                let (file, is_new) = self.spool.writable()?;
                self.unsynced_names |= is_new;
                write(file, &payloads, self.spool.used_bytes())?;
            }
            if let Some(batch) = &batch {
                write(self.log_file.clone(), &[&batch.header().encode(), batch.payload()], log_at)?;
            }
            self.journal_file
                .clone()
                .map_or(Ok(()), |journal| write(journal, &[&encoded], journal_at))
        })();
        for (file, at) in written {
            if outcome.is_err() {
                // This is only tidiness: the next write goes over the remains, and recovery ignores them.
                let _ = file.truncate(at);
            }
            if !self.unsynced_files.iter().any(|unsynced| unsynced.is(&file)) {
                self.unsynced_files.push(file);
            }
        }
        outcome?;
        if let Some(recent) = &mut self.recent {
            let write = Packing { entry: &encoded, batch: batch.as_ref(), payloads: &payloads };
            recent.keep(entry.base..entry.end(), write);
        }
        self.note(&entry, encoded.len() as u64, header.as_ref());
        Ok(entry)
    }

    /// Accounts for a write that now stands at the end of the files.
    pub(crate) fn note(&mut self, entry: &Entry, entry_bytes: u64, batch: Option<&BatchHeader>) {
        self.epochs.note(Position { epoch: entry.context.epoch, offset: entry.base });
        if let Some(last) = entry.leaving.last() {
            self.spool.note(last.payload);
        }
        let active = self.segments.last_mut().expect("a log has a segment");
        active.note(&self.folder, entry, entry_bytes, batch);
        let takes_dead_letters = match entry.context.origin {
            Origin::Delivery { source, has_redriven, .. } => {
                has_redriven || source.topic != self.partition.topic
            }
            origin => matches!(origin, Origin::Redrive { .. }),
        };
        if takes_dead_letters && batch.is_some() {
            active.extent.last_dead_letter = entry.context.appended_at;
        }
        self.uncommitted.push_back(active.extent);
    }

    /// Rolls if the write calls for it. A segment is journaled throughout or not at all.
    fn make_room(&mut self, entry: &Entry, roll: RollPolicy) -> Result<(), LogError> {
        let active = *self.active();
        let gains_journal = entry.context.journaled && !active.journaled;
        let batch_bytes = entry.batch.map_or(0, |(bytes, _)| u64::from(bytes));
        let jitter_ms = match roll.jitter_ms {
            0 => 0,
            most => {
                let draw = crc32c::crc32c_append(
                    self.partition.index.0 as u32,
                    &active.first_append.0.to_le_bytes(),
                );
                i64::from(draw) % most
            }
        };
        let is_due = (active.log_bytes + batch_bytes).max(active.journal_bytes)
            > roll.segment_bytes
            || entry.context.appended_at.0.saturating_sub(active.first_append.0)
                > roll.segment_ms - jitter_ms
            || entry.end() - active.base > i64::from(i32::MAX)
            // A sieve must outlast the rewriting of the records that it speaks of.
            || matches!(entry.context.origin, Origin::Sieve { .. }) && active.sieves_end != active.end;
        if !gains_journal && (active.is_empty() || !is_due) {
            return Ok(());
        }

        self.roll(entry.context.journaled)
    }

    /// Begins a new segment, if the present one has a write below `offset`.
    pub fn seal_below(&mut self, offset: Offset) -> Result<(), LogError> {
        let is_open = !self.active().is_empty() && self.active().base < offset;
        if is_open { self.roll(self.wants_journal) } else { Ok(()) }
    }

    /// Begins a new segment.
    fn roll(&mut self, journaled: bool) -> Result<(), LogError> {
        let mut next = self.active().next();
        let gains_journal = !std::mem::replace(&mut next.journaled, journaled) && journaled;
        let journal_file =
            next.journaled.then(|| self.folder.create(&next.file(JOURNAL))).transpose()?;
        if gains_journal {
            // Without its journal, recovery would take a rewritten batch for all that was sent.
            self.folder.sync()?;
        }
        self.log_file = self.folder.create(&next.file(LOG))?;
        self.journal_file = journal_file;
        self.unsynced_names = true;
        self.segments.pop_if(|segment| segment.extent.is_empty());
        self.segments.push(Segment::new(next));
        Ok(())
    }

    /// What it takes to put every write so far on disk, if anything. Run one job at a time.
    pub fn sync_job(&mut self) -> Option<SyncJob> {
        (self.synced < self.end()).then(|| SyncJob {
            files: std::mem::take(&mut self.unsynced_files),
            folder: std::mem::take(&mut self.unsynced_names).then(|| self.folder.clone()),
            covers: self.written(),
        })
    }

    /// Notes a sync job that has run. The log must not have been cut since the job was made.
    pub fn synced_to(&mut self, synced: Synced) {
        if synced.end > self.synced {
            self.synced = synced.end;
            synced.write(&self.folder);
        }
    }

    /// Notes that the writes below `end` are committed, and so may be read.
    pub fn commit(&mut self, end: Offset) {
        while let Some(extent) = self.uncommitted.pop_front_if(|extent| extent.end <= end) {
            self.committed = extent;
        }
        if let Some(recent) = &mut self.recent {
            recent.forget_below(end);
        }
        if self.uncommitted.is_empty() {
            self.uncommitted.shrink_to(8);
        }
    }

    /// Reads a parcel's payload, and checks it.
    pub fn payload(&self, payload: Spooled) -> Result<Vec<u8>, LogError> {
        self.spool.read(payload)
    }
}
