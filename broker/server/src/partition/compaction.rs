//! Compacts a replica's files as far as the metadata says. What is left depends only on the log and
//! on those two offsets, so every replica ends up with the same records, however many passes it missed.
//!
//! The steps are: [`Partition::seal_for_compaction`]; a checkpoint; [`Partition::begin_pass`]; and then
//! [`Partition::rewrite`] and [`Partition::swap`] for each run of segments. Runs go from the front, so
//! a tombstone never goes before the records that it deletes.

use std::ops::Range;

use weirlog_log::{Compacted, Progress, Rewrite};
use weirlog_records::{Batch, Offset, Record};

use super::keys::Keys;
use super::{Partition, PartitionError, State};

/// One pass over the log, with as many keys as fit in memory.
pub struct Pass {
    keys: Keys,
    /// The keys are those of the records up to here.
    end: Offset,
    purged: Offset,
    /// Where the next run begins.
    next: Offset,
    /// The first tombstone that it has kept, if any is below `end`.
    first_tombstone: Offset,
    generation: u64,
}

/// A run of segments that was rewritten, and waits to take their place.
pub struct Rewritten {
    rewrite: Rewrite,
    progress: Progress,
    generation: u64,
}

impl Pass {
    /// A record without a key supersedes nothing, and stays.
    fn keeps(&mut self, offset: Offset, record: &Record<'_>) -> bool {
        let Some(key) = record.body.key.filter(|_| offset < self.end) else { return true };
        let is_tombstone = record.body.value.is_none();
        if self.keys.latest(key) > Some(offset) || is_tombstone && offset < self.purged {
            return false;
        }
        if is_tombstone {
            self.first_tombstone = self.first_tombstone.min(offset);
        }
        true
    }
}

impl Partition {
    /// Says whether there is compaction to do, and if so begins a new segment above it.
    pub fn seal_for_compaction(&self) -> Result<bool, PartitionError> {
        let mut state = self.state()?;
        let Some(end) = state.compaction_due() else { return Ok(false) };
        state.log.seal_below(end)?;
        Ok(true)
    }

    /// Reads the keys that supersede others, hashed under `secret`. It is `None` if there is nothing to
    /// do, or the segments are not ready for it. It blocks, until `goes_on` says no.
    pub fn begin_pass(
        &self,
        secret: &[u8; 16],
        goes_on: impl Fn() -> bool,
    ) -> Result<Option<Pass>, PartitionError> {
        let state = self.state()?;
        let Some(due) = state.compaction_due() else { return Ok(None) };
        let settled = state.delivered().min(state.log.checkpoint_end());
        let mut below = state.log.segments().take_while(|segment| segment.offsets.start < due);
        if !below.all(|segment| segment.is_sealed && segment.offsets.end <= settled) {
            return Ok(None);
        }
        drop(below);
        let (from, purged) = (state.log.compacted().end, state.cleaning().purged);
        let generation = state.generation;
        drop(state);

        let (mut keys, mut end) = (Keys::new(secret, self.limits.cleaner_buffer_bytes), due);
        let mut scratch = Vec::new();
        self.read_batches(from..due, generation, goes_on, |batch| {
            for record in batch.records(&mut scratch, usize::MAX).map_err(unreadable)? {
                let record = record.map_err(unreadable)?;
                let offset = batch.header().base_offset + record.offset_delta.into();
                if let Some(key) = record.body.key.filter(|_| (from..due).contains(&offset))
                    && !keys.insert(key, offset)
                {
                    end = offset;
                    return Ok(false);
                }
            }
            Ok(true)
        })?;
        keys.sort();
        Ok(Some(Pass { keys, end, purged, next: Offset(0), first_tombstone: end, generation }))
    }

    /// Rewrites the next run of segments, if the pass has one. It blocks, until `goes_on` says no.
    pub fn rewrite(
        &self,
        pass: &mut Pass,
        goes_on: impl Fn() -> bool,
    ) -> Result<Option<Rewritten>, PartitionError> {
        let mut state = self.state()?;
        let generation = pass.generation;
        state.check_generation(generation)?;
        let Some((run, is_last)) = state.next_run(pass.next..pass.end) else {
            if pass.next == Offset(0) {
                state.log.compacted_nothing(pass.end);
                state.changed = true;
            }
            return Ok(None);
        };
        let (mut rewrite, before) =
            (state.log.rewrite(run.start, generation), state.log.compacted());
        drop(state);

        let mut scratch = Vec::new();
        self.read_batches(run.clone(), generation, goes_on, |batch| {
            let kept = batch.retain(&mut scratch, |offset, record| pass.keeps(offset, record));
            kept.map_err(unreadable)?.map_or(Ok(()), |kept| rewrite.push(&kept))?;
            Ok(true)
        })?;
        rewrite.sync()?;
        pass.next = run.end;
        let after = Compacted { end: pass.end, first_tombstone: pass.first_tombstone };
        let progress =
            Progress::Compacted { end: run.end, compacted: if is_last { after } else { before } };
        Ok(Some(Rewritten { rewrite, progress, generation }))
    }

    /// Puts a rewritten run in place. No checkpoint may be in the writing. It blocks. A failure of the
    /// disk closes the partition, which must then be opened again.
    pub fn swap(
        &self,
        Rewritten { rewrite, progress, generation }: Rewritten,
    ) -> Result<(), PartitionError> {
        self.state()?.check_generation(generation)?;
        let swap = rewrite.commit(progress).inspect_err(|_| self.close())?.ok_or(OVERTAKEN)?;
        let trash = self.state()?.log.swap(swap);
        Ok(trash.and_then(|trash| trash.empty()).inspect_err(|_| self.close())?)
    }

    /// Shows `visit` the batches from the start of `offsets` to the end of their last segment, until it says no.
    fn read_batches(
        &self,
        offsets: Range<Offset>,
        generation: u64,
        goes_on: impl Fn() -> bool,
        mut visit: impl FnMut(&Batch<'_>) -> Result<bool, PartitionError>,
    ) -> Result<(), PartitionError> {
        let mut entries = self.state()?.log.entries_within(offsets)?;
        while let Some((_, batch)) = entries.read()? {
            self.state()?.check_generation(generation)?;
            if !goes_on() {
                return Err(OVERTAKEN);
            }
            if !batch.map_or(Ok(true), |batch| visit(&batch))? {
                break;
            }
        }
        Ok(())
    }
}

const OVERTAKEN: PartitionError =
    PartitionError::Busy("the log changed while it was being compacted");

fn unreadable(cause: weirlog_records::BatchError) -> PartitionError {
    PartitionError::Unavailable(cause.to_string())
}

impl State {
    fn check_generation(&self, generation: u64) -> Result<(), PartitionError> {
        if self.generation == generation { Ok(()) } else { Err(OVERTAKEN) }
    }

    /// How far to compact, if the files are behind the metadata and hold all that it speaks of.
    fn compaction_due(&self) -> Option<Offset> {
        let (wanted, done) = (self.cleaning(), self.log.compacted());
        let end = wanted.compacted.max(done.end);
        let is_behind = done.end < end || done.first_tombstone < wanted.purged;
        let is_whole = self.log.gap().is_none() && self.lacks_ids_from.is_none();
        (is_behind && is_whole && end <= self.log.committed()).then_some(end)
    }

    /// The first segments that begin among `offsets` and fit in one, and whether they are the last.
    fn next_run(&self, offsets: Range<Offset>) -> Option<(Range<Offset>, bool)> {
        let mut left =
            self.log.segments().filter(|s| offsets.contains(&s.offsets.start)).peekable();
        let first = left.next()?;
        let (mut run, mut bytes) = (first.offsets, first.log_bytes);
        while let Some(next) = left.next_if(|next| {
            bytes + next.log_bytes <= self.plan.config.segment_bytes
                && next.offsets.end - run.start <= i64::from(i32::MAX)
        }) {
            (run.end, bytes) = (next.offsets.end, bytes + next.log_bytes);
        }
        Some((run, left.peek().is_none()))
    }
}
