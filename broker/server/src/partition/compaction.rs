//! Compacts a replica's files: by key as far as the metadata says, and by each [sieve](super::sieve) in
//! its journal. What is left depends only on those, so every replica ends up with the same records.
//!
//! The steps are: [`Partition::seal_for_compaction`]; a checkpoint; [`Partition::begin_pass`]; and then
//! [`Partition::rewrite`] and [`Partition::swap`] for each run of segments. Runs go from the front, so
//! a tombstone never goes before the records that it deletes.
//!
//! An aborted record goes, and supersedes nothing. A marker ages as a tombstone does.

use std::ops::Range;

use weirlog_cluster::Voided;
use weirlog_log::{Compacted, Progress, Rewrite};
use weirlog_records::{BatchHeader, Offset, Record};

use super::batches::{OVERTAKEN, Pace, unreadable};
use super::cleaning::age_ms;
use super::keys::Keys;
use super::sieve::Sieve;
use super::{Partition, PartitionError, State};

/// One pass over the log.
pub struct Pass {
    rule: Rule,
    /// It removes no record from here on.
    end: Offset,
    /// Where the next run begins.
    next: Offset,
    generation: u64,
}

enum Rule {
    /// With as many keys as fit in memory.
    ByKey {
        keys: Keys,
        voided: Voided,
        purged: Offset,
        /// The first tombstone or marker that it has kept, if any is below the pass's end.
        first_tombstone: Offset,
    },
    /// With the journal's sieves up to this offset.
    BySieve(Sieve, Offset),
}

/// A run of segments that was rewritten, and waits to take their place.
pub struct Rewritten {
    rewrite: Rewrite,
    progress: Progress,
    generation: u64,
}

impl Pass {
    /// By key, a record without one supersedes nothing, and stays.
    fn keeps(&mut self, batch: &BatchHeader, offset: Offset, record: &Record<'_>) -> bool {
        let (keys, voided, purged, first_tombstone) = match &mut self.rule {
            Rule::BySieve(sieve, _) => return sieve.keeps(offset),
            Rule::ByKey { .. } if offset >= self.end => return true,
            Rule::ByKey { keys, voided, purged, first_tombstone } => {
                (keys, voided, *purged, first_tombstone)
            }
        };
        let key = record.body.key.filter(|_| !batch.is_control());
        let is_tombstone = batch.is_control() || key.is_some() && record.body.value.is_none();
        let is_superseded = key.is_some_and(|key| keys.latest(key) > Some(offset));
        if voided.contains(batch) || is_superseded || is_tombstone && offset < purged {
            return false;
        }
        if is_tombstone {
            *first_tombstone = offset.min(*first_tombstone);
        }
        true
    }
}

impl Partition {
    /// Says whether there is compaction to do, and if so begins a new segment above it.
    pub fn seal_for_compaction(&self) -> Result<bool, PartitionError> {
        let mut state = self.state()?;
        if state.sieves_due().is_some() {
            return Ok(true);
        }
        let Some(end) = state.compaction_due() else { return Ok(false) };
        state.log.seal_below(end)?;
        Ok(true)
    }

    /// The offset after its last sieve.
    pub fn sieves_end(&self) -> Result<Offset, PartitionError> {
        Ok(self.state()?.log.sieves_end())
    }

    /// Whether this replica has carried out all that it has been told of, and the sieves below `sieves_end`.
    pub fn is_compacted(&self, sieves_end: Offset) -> Result<bool, PartitionError> {
        let state = self.state()?;
        Ok(state.is_compacted() && state.log.sieved() >= sieves_end)
    }

    /// Reads the next sieve, or else the keys that supersede others, hashed under `secret`. It is `None`
    /// if there is nothing to do, or the segments are not ready for it. It blocks.
    pub fn begin_pass(
        &self,
        secret: &[u8; 16],
        goes_on: impl Pace,
    ) -> Result<Option<Pass>, PartitionError> {
        let state = self.state()?;
        let (generation, next) = (state.generation, Offset(0));
        if let Some(places) = state.sieves_due() {
            // Below the checkpoint, no crash can take the sieve back.
            if places.end > state.log.checkpoint_end() {
                return Ok(None);
            }
            let entries = state.log.entries_within(places.clone())?;
            drop(state);
            let (sieve, sieved) = Sieve::read(entries, places)?;
            let end = sieve.offsets.end;
            let pass = Pass { rule: Rule::BySieve(sieve, sieved), end, next, generation };
            return Ok(self.state()?.is_settled_below(end).then_some(pass));
        }
        let Some(due) = state.compaction_due().filter(|due| state.is_settled_below(*due)) else {
            return Ok(None);
        };
        let (from, purged) = (state.log.compacted().end, state.cleaning().purged);
        drop(state);

        let voided = self.voided()?;
        let (mut keys, mut end) = (Keys::new(secret, self.limits.cleaner_buffer_bytes), due);
        let mut scratch = Vec::new();
        self.read_batches(from..due, generation, goes_on, |batch| {
            if batch.header().is_control() || voided.contains(batch.header()) {
                return Ok(true);
            }
            for record in batch.records(&mut scratch, usize::MAX).map_err(unreadable)? {
                let record = record.map_err(unreadable)?;
                let offset = batch.header().offset_of(&record);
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
        let rule = Rule::ByKey { keys, voided, purged, first_tombstone: end };
        Ok(Some(Pass { rule, end, next, generation }))
    }

    /// Rewrites the next run of segments, if the pass has one. It blocks.
    pub fn rewrite(
        &self,
        pass: &mut Pass,
        goes_on: impl Pace,
    ) -> Result<Option<Rewritten>, PartitionError> {
        let generation = pass.generation;
        let Some((run, is_last)) = self.next_run(pass, &goes_on)? else { return Ok(None) };
        let state = self.state()?;
        let (mut rewrite, before) =
            (state.log.rewrite(run.start, generation), state.log.compacted());
        drop(state);

        let mut scratch = Vec::new();
        self.read_batches(run.clone(), generation, &goes_on, |batch| {
            let kept = batch
                .retain(&mut scratch, |offset, record| pass.keeps(batch.header(), offset, record));
            if let Some(kept) = kept.map_err(unreadable)? {
                goes_on(kept.header().size_bytes).then_some(()).ok_or(OVERTAKEN)?;
                rewrite.push(&kept)?;
            }
            Ok(true)
        })?;
        rewrite.sync()?;
        pass.next = run.end;
        let compacted = match pass.rule {
            Rule::ByKey { first_tombstone, .. } if is_last => {
                Compacted { end: pass.end, first_tombstone }
            }
            _ => before,
        };
        let progress = Progress::Compacted { end: run.end, compacted };
        Ok(Some(Rewritten { rewrite, progress, generation }))
    }

    /// The next run to rewrite, and whether it is the last. If there is none, it ends the pass.
    fn next_run(
        &self,
        pass: &mut Pass,
        goes_on: impl Pace,
    ) -> Result<Option<(Range<Offset>, bool)>, PartitionError> {
        loop {
            let mut state = self.state()?;
            state.check_generation(pass.generation)?;
            let Some((run, is_last)) = state.next_run(pass.next..pass.end) else {
                match pass.rule {
                    Rule::BySieve(_, sieved) => state.log.sieved_to(sieved),
                    Rule::ByKey { .. } if pass.next == Offset(0) => {
                        state.log.compacted_nothing(pass.end)
                    }
                    Rule::ByKey { .. } => return Ok(None),
                }
                state.changed = true;
                return Ok(None);
            };
            let is_one_compacted_segment = run.end <= state.log.floor()
                && state.log.segments().any(|segment| segment.offsets == run);
            drop(state);
            match &pass.rule {
                Rule::BySieve(sieve, _)
                    if is_one_compacted_segment
                        && !self.loses_any(&run, sieve, pass.generation, &goes_on)? =>
                {
                    pass.next = run.end;
                }
                _ => return Ok(Some((run, is_last))),
            }
        }
    }

    fn loses_any(
        &self,
        run: &Range<Offset>,
        sieve: &Sieve,
        generation: u64,
        goes_on: impl Pace,
    ) -> Result<bool, PartitionError> {
        let (mut scratch, mut loses) = (Vec::new(), false);
        self.read_batches(run.clone(), generation, goes_on, |batch| {
            for record in batch.records(&mut scratch, usize::MAX).map_err(unreadable)? {
                loses |= !sieve.keeps(batch.header().offset_of(&record.map_err(unreadable)?));
            }
            Ok(!loses)
        })?;
        Ok(loses)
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
}

impl State {
    /// Whether the files are as far as the metadata and the journal say.
    pub(super) fn is_compacted(&self) -> bool {
        !self.is_behind_by_key() && self.log.sieved() >= self.log.sieves_end() && self.is_whole()
    }

    fn is_behind_by_key(&self) -> bool {
        let (wanted, done) = (self.cleaning(), self.log.compacted());
        done.end < wanted.compacted || done.first_tombstone < wanted.purged
    }

    fn is_whole(&self) -> bool {
        self.log.gap().is_none() && self.lacks_ids_from.is_none()
    }

    /// How far to compact by key, if the files are behind the metadata and hold all that it speaks of.
    fn compaction_due(&self) -> Option<Offset> {
        let end = self.cleaning().compacted.max(self.log.compacted().end);
        let follows_sieves = self.log.pending_sieves().all(|places| places.start >= end);
        // An aborted record that is no longer listed must not supersede another before a sieve removes it.
        let swept_by = self.ledger.isolation.swept_by();
        let is_swept = self.log.sieved() >= swept_by
            || self.log.end() >= swept_by && self.log.pending_sieves().next().is_none();
        let is_ready = self.is_whole() && follows_sieves && is_swept && end <= self.log.committed();
        (self.is_behind_by_key() && is_ready).then_some(end)
    }

    /// The offsets of the next sieves to carry out, if they are committed.
    fn sieves_due(&self) -> Option<Range<Offset>> {
        let places = self.log.pending_sieves().next()?;
        (self.is_whole() && places.end <= self.log.committed()).then_some(places)
    }

    /// Whether the segments that begin below `end` are sealed, settled and checkpointed.
    fn is_settled_below(&self, end: Offset) -> bool {
        let settled =
            self.settled().min(self.open_at_checkpoint.unwrap_or(self.log.checkpoint_end()));
        let mut below = self.log.segments().take_while(|segment| segment.offsets.start < end);
        below.all(|segment| segment.is_sealed && segment.offsets.end <= settled)
    }

    /// The first segments that begin among `offsets` and fit in one, and whether they are the last.
    fn next_run(&self, offsets: Range<Offset>) -> Option<(Range<Offset>, bool)> {
        let mut left =
            self.log.segments().filter(|s| offsets.contains(&s.offsets.start)).peekable();
        let first = left.next()?;
        let (mut run, mut bytes, config) = (first.offsets, first.log_bytes, &self.plan.config);
        // A segment expires by its newest record, so old records that joined it would outlive their time.
        let expires = config.deletes || self.plan.cleaners.retention;
        while let Some(next) = left.next_if(|next| {
            bytes + next.log_bytes <= config.segment_bytes
                && (!expires || age_ms(first.first_append, next.last_append) <= config.segment_ms)
                && next.offsets.end - run.start <= i64::from(i32::MAX)
        }) {
            (run.end, bytes) = (next.offsets.end, bytes + next.log_bytes);
        }
        Some((run, left.peek().is_none()))
    }
}
