//! Brings a replica up to its leader's floor, when the writes below that are gone.
//!
//! First the replica skips to the leader's snapshot, which has the producers and cursors. Then it takes
//! the compacted records and the ids below its floor, a page at a time. Each step means the same under
//! any leader, so neither a crash nor an election undoes the steps before. Until the last page it takes
//! no write, and its leader does not count it.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::Voided;
use weirlog_log::{Compacted, Progress, Recovered, Rewrite, Snapshot};
use weirlog_records::{Batch, Offset, Position, Timestamp};

use super::ledger::Ledger;
use super::{News, Now, Partition, PartitionError, Pen, State};

/// A page of the records below a follower's floor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Records {
    /// Whole batches, end to end.
    pub(super) batches: Bytes,
    /// The offset below which the follower now has them all.
    pub(super) end: Offset,
    /// How far the leader's files are compacted, and below which offset they may lack tombstones.
    compacted: Compacted,
    purged: Offset,
    /// When the leader last took a dead letter, from which retention counts.
    last_dead_letter: Timestamp,
}

/// The pages that have yet to make up a segment.
pub(super) struct Copying {
    rewrite: Rewrite,
    end: Offset,
    compacted: Compacted,
    last_dead_letter: Timestamp,
}

impl Partition {
    /// On a leader, the first batches among these offsets.
    pub(super) fn supply_records(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
    ) -> Result<News, PartitionError> {
        let state = self.state()?;
        let (compacted, purged) = (state.log.compacted(), state.cleaning().purged);
        let last_dead_letter = state.log.last_dead_letter();
        let (mut entries, rewrites) =
            (state.log.entries_within(offsets.clone())?, state.log.rewrites());
        // The follower's snapshot may not list the aborts below this, which every other replica has removed.
        let lingering = (compacted.end < purged).then(|| state.ledger.isolation.aborts());
        drop(state);
        let voided = Voided::from(lingering.unwrap_or_default());
        let (mut batches, mut end) = (Vec::new(), offsets.start);
        while batches.len() < max_bytes {
            let Some((_, batch)) = entries.read()?.filter(|(entry, _)| entry.base < offsets.end)
            else {
                end = offsets.end;
                break;
            };
            // The follower has a batch that begins earlier, as another leader had compacted it.
            if let Some(batch) = batch.filter(|batch| batch.header().base_offset >= offsets.start) {
                end = batch.header().last_offset() + 1;
                if end > purged || !voided.contains(batch.header()) {
                    batches.extend(batch.header().encode());
                    batches.extend_from_slice(batch.payload());
                }
            }
        }
        self.state()?.check_rewrites(rewrites)?;
        Ok(News::Records(Records {
            batches: batches.into(),
            end,
            compacted,
            purged,
            last_dead_letter,
        }))
    }

    /// On a leader, the first ids among these offsets. Its own last id is below `ids_end`.
    pub(super) fn supply_ids(
        &self,
        offsets: Range<Offset>,
        ids_end: Offset,
        max_bytes: usize,
    ) -> Result<News, PartitionError> {
        let page = self.ids.page(self.id, offsets.clone(), max_bytes)?;
        let end = if page.is_last && page.end >= ids_end { offsets.end } else { page.end };
        Ok(News::Ids { chunks: page.chunks.into_iter().map(Bytes::from).collect(), end })
    }

    /// On a follower, takes the ids up to `end`.
    pub(super) fn take_ids(
        &self,
        pen: &mut Pen,
        chunks: &[Bytes],
        end: Offset,
    ) -> Result<(), PartitionError> {
        if end <= pen.staged {
            return Ok(());
        }
        chunks.iter().for_each(|chunk| pen.window.admit_page(chunk));
        let mut state = self.state()?;
        let epoch = state.log.epoch_at(end + -1).unwrap_or_default();
        pen.window.stage(Position { epoch, offset: end });
        (pen.staged, state.lacks_ids_from, state.changed) = (end, Some(end), true);
        if end >= state.log.floor() {
            state.replay_ids(pen)?;
        }
        drop(state);
        Ok(self.ids.commit()?)
    }

    /// A leader has nobody to ask for what it lacks, and goes on without. That takes an unclean
    /// election, unless the ids have expired.
    pub(super) fn make_do(&self, pen: &mut Pen) -> Result<(), PartitionError> {
        let mut state = self.state()?;
        let (id, floor, leads) = (self.id, state.log.floor(), state.leadership.is_some());
        if let Some(from) = state.log.gap().filter(|_| leads) {
            tracing::error!(
                "partition {id} has lost the compacted records of offsets {from} to {floor}"
            );
            state.log.forget_gap();
            (state.copying, state.changed) = (None, true);
        }
        if state.lacks_ids_from.is_some() && leads {
            if let Err(loss) = state.check_ids() {
                tracing::error!("partition {id}: {loss}, so resends of those will not be caught");
            }
            state.replay_ids(pen)?;
        }
        Ok(())
    }
}

impl State {
    pub(super) fn snapshot(&self) -> Result<Snapshot, PartitionError> {
        let mut snapshot = self.log.snapshot()?;
        let mut ledger = Ledger::decode(&snapshot.state)?;
        ledger.rewind(snapshot.floor(), snapshot.records_end());
        snapshot.state = ledger.encode();
        Ok(snapshot)
    }

    /// The first and the end of the offsets whose records the log lacks, if it lacks any.
    pub(super) fn lacks_records(&self) -> Option<(Offset, Offset)> {
        let from = self.copying.as_ref().map(|copying| copying.end).or(self.log.gap())?;
        Some((from, self.log.floor()))
    }

    /// On a follower, takes the page that begins at `from`.
    pub(super) fn take_records(
        &mut self,
        from: Offset,
        page: &Records,
        now: Now,
    ) -> Result<(), PartitionError> {
        let copied = self.copying.as_ref().map_or(page.compacted, |copying| copying.compacted);
        let has_records = self.copying.is_some() || self.log.segments().next().is_some();
        if has_records && page.purged > from.max(self.log.compacted().least(copied).end) {
            // A record that is here may have been deleted by a tombstone that will never come.
            self.copying = None;
            (self.log, self.changed) = (self.log.widen_gap(page.compacted)?.log, true);
            return Ok(());
        }
        let (mut rest, mut end) = (&page.batches[..], from);
        while !rest.is_empty() {
            let fits = |batch: &Batch<'_>| {
                end <= batch.header().base_offset && batch.header().last_offset() < page.end
            };
            let damaged =
                || PartitionError::Unavailable("a batch from the leader is damaged".to_owned());
            let batch = Batch::parse(rest).ok().filter(fits).ok_or_else(damaged)?;
            let header = *batch.header();
            (rest, end) = (&rest[header.size_bytes..], header.last_offset() + 1);
            let is_full = |copying: &mut Copying| {
                let bytes = copying.rewrite.size_bytes() + header.size_bytes as u64;
                bytes > self.plan.config.segment_bytes || !copying.rewrite.reaches(end)
            };
            if let Some(full) = self.copying.take_if(is_full) {
                self.put_in_gap(full, now)?;
            }
            let copying = self.copying_from(header.base_offset, page);
            copying.rewrite.push(&batch)?;
            copying.end = end;
        }
        if page.end >= self.log.floor() {
            self.copying_from(end, page).end = page.end;
            if let Some(last) = self.copying.take() {
                self.put_in_gap(last, now)?;
            }
        }
        Ok(())
    }

    fn copying_from(&mut self, base: Offset, page: &Records) -> &mut Copying {
        let begin = || Copying {
            rewrite: self.log.rewrite(base, self.generation),
            end: base,
            compacted: page.compacted,
            last_dead_letter: Timestamp::NONE,
        };
        let copying = self.copying.get_or_insert_with(begin);
        copying.compacted = copying.compacted.least(page.compacted);
        copying.last_dead_letter = copying.last_dead_letter.max(page.last_dead_letter);
        copying
    }

    fn put_in_gap(
        &mut self,
        Copying { mut rewrite, end, compacted, last_dead_letter }: Copying,
        now: Now,
    ) -> Result<(), PartitionError> {
        rewrite.sync()?;
        let swap =
            rewrite.commit(Progress::Copied { end, compacted, last_dead_letter, now: now.wall })?;
        let overlaps =
            || PartitionError::Unavailable("a copied segment overlaps another".to_owned());
        Ok(self.log.swap(swap.ok_or_else(overlaps)?)?.empty()?)
    }

    /// Skips the rest of the log. It agrees with the leader's, so the ids that are in redb stay true.
    pub(super) fn skip_to(
        &mut self,
        pen: &mut Pen,
        mut snapshot: Snapshot,
    ) -> Result<(), PartitionError> {
        self.copying = None;
        let mut ledger = Ledger::decode(&snapshot.state)?;
        ledger.isolation.inherit(&self.ledger.isolation);
        snapshot.state = ledger.encode();
        let Recovered { log, .. } = self.log.skip_to(snapshot)?;
        (self.log, self.ledger, self.changed) = (log, ledger, true);
        self.open_at_checkpoint = self.ledger.first_open();
        self.lacks_ids_from = (pen.staged < self.ledger.ids_end).then_some(pen.staged);
        self.generation += 1;
        pen.truncate(pen.staged);
        pen.window.expire(self.log.window().horizon);
        Ok(())
    }

    /// Completes the window from the journal.
    pub(super) fn replay_ids(&mut self, pen: &mut Pen) -> Result<(), PartitionError> {
        // An earlier try may have failed half way.
        pen.truncate(pen.staged);
        let mut entries = self.log.entries(pen.staged.max(self.log.floor()))?;
        while let Some((entry, _)) = entries.read()? {
            pen.remember(&entry);
        }
        (self.lacks_ids_from, self.changed) = (None, true);
        Ok(())
    }
}
