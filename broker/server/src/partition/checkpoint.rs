//! Checkpoints, which bound the work of recovery and let delivered payloads and old segments go.
//!
//! The steps are: [`Partition::capture`]; wait for [`Partition::is_durable`]; [`Partition::stage_ids`] and
//! commit the id store; [`Partition::write_checkpoint`]. So neither an id nor a
//! ledger reaches disk before the writes behind it are committed and synced.

use weirlog_log::Checkpoint;
use weirlog_records::{Offset, Position};

use super::{Ledger, Now, Partition, PartitionError, Pen, State};

/// A checkpoint is due when recovery would have this much to read.
const CHECKPOINT_BYTES: u64 = 64 << 20;
/// Or when this many ids are only in memory, or any are and memory is this close to its budget.
const CHECKPOINT_IDS: usize = 100_000;

/// A checkpoint that waits to be written.
pub struct Captured {
    checkpoint: Checkpoint,
    generation: u64,
    /// The first write of the transactions that it has as open.
    first_open: Option<Offset>,
}

impl Partition {
    /// Whether it is time for a checkpoint.
    pub fn is_checkpoint_due(&self, pen: Option<&Pen>, now: Now) -> bool {
        let pressing = pen.filter(|Pen { window, .. }| {
            window.unstaged() >= CHECKPOINT_IDS
                || window.unstaged() > 0 && !window.has_room(CHECKPOINT_IDS)
        });
        self.state().is_ok_and(|state| {
            // No checkpoint can store the ids behind an open transaction.
            let ids_press = pressing.is_some_and(|pen| {
                state.ledger.first_open().is_none_or(|first| pen.staged < first)
            });
            let is_old = now.monotonic_ms.saturating_sub(state.checkpointed_ms)
                >= self.limits.checkpoint_interval_ms;
            ids_press
                || state.lacks_checkpoint
                || state.has_droppable_segment()
                || state.changed
                    && (is_old || state.log.bytes_since_checkpoint() >= CHECKPOINT_BYTES)
        })
    }

    /// Captures the partition at its end, unless the checkpoint on disk already says it all.
    pub fn capture(&self, now: Now) -> Result<Option<Captured>, PartitionError> {
        let mut state = self.state()?;
        if !state.changed
            && state.log.bytes_since_checkpoint() == 0
            && !state.has_droppable_segment()
        {
            return Ok(None);
        }
        (state.checkpointed_ms, state.lacks_checkpoint) = (now.monotonic_ms, false);
        state.forget_the_past(self.limits.producer_id_expiration_ms, now);
        let (ledger, droppable) = (state.ledger.encode(), state.droppable());
        let undelivered = state.ledger.outbox.pending().map(|parcel| parcel.payload).collect();
        let checkpoint = state.log.checkpoint(ledger, undelivered, droppable)?;
        state.changed = false;
        Ok(Some(Captured {
            checkpoint,
            generation: state.generation,
            first_open: state.ledger.first_open(),
        }))
    }

    /// Whether everything below a checkpoint is committed and synced. It fails if that can no longer be.
    pub fn is_durable(&self, captured: &Captured) -> Result<bool, PartitionError> {
        let state = self.state()?;
        if state.generation != captured.generation {
            return Err(PartitionError::NotLeader);
        }
        Ok(captured.checkpoint.end() <= state.log.committed().min(state.log.synced()))
    }

    /// Hands the ids below a durable checkpoint to the id store, as far as no transaction is open.
    pub fn stage_ids(
        &self,
        pen: &mut Pen,
        Captured { checkpoint, first_open, .. }: &Captured,
    ) -> Result<(), PartitionError> {
        let (state, offset) = (self.state()?, first_open.unwrap_or(checkpoint.end()));
        if state.lacks_ids_from.is_none() && pen.staged < state.ledger.ids_end.min(offset) {
            let epoch = state.log.epoch_at(offset + -1).unwrap_or_default();
            drop(state);
            pen.window.stage(Position { epoch, offset });
            pen.staged = offset;
        }
        Ok(())
    }

    /// Writes a durable checkpoint whose ids the store has committed. It blocks.
    pub fn write_checkpoint(
        &self,
        Captured { checkpoint, first_open, .. }: &Captured,
    ) -> Result<(), PartitionError> {
        checkpoint.write()?;
        let mut state = self.state()?;
        state.open_at_checkpoint = *first_open;
        let trash = state.log.checkpointed(checkpoint)?;
        drop(state);
        Ok(trash.empty()?)
    }

    /// Whether a checkpoint taken now could be written at once.
    pub fn is_at_rest(&self) -> bool {
        self.state()
            .is_ok_and(|state| state.log.end() <= state.log.committed().min(state.log.synced()))
    }

    /// Notes a checkpoint that was captured and then given up, so that another becomes due.
    pub fn checkpoint_failed(&self) {
        if let Ok(mut state) = self.state() {
            state.changed = true;
        }
    }
}

impl State {
    /// Lets go of the idle producers, and of the aborts whose records no replica can serve.
    fn forget_the_past(&mut self, expiration_ms: i64, now: Now) {
        let cleaning = self.cleaning();
        let Ledger { producers, isolation, .. } = &mut self.ledger;
        producers.expire(now.wall, expiration_ms, |id| isolation.began(id).is_some());
        isolation.forget_below(cleaning.start.max(cleaning.purged.min(self.log.compacted().end)));
        if let Some(leadership) = &mut self.leadership {
            leadership.decisions.retain(|id, _| producers.get(*id).is_some());
        }
    }
}
