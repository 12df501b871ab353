//! Brings a replica up to its leader's floor, when the writes below that are gone.
//!
//! First the replica skips to the leader's snapshot, which has the producers and cursors. Then it takes
//! the ids below its floor, a page at a time. Each step is durable by itself and means the same under
//! any leader, so a crash or an election loses no progress. Until the last page it takes no write, and
//! its leader does not count it.

use std::ops::Range;

use bytes::Bytes;
use weirlog_log::{Recovered, Snapshot};
use weirlog_records::{Offset, Position};

use super::ledger::{Ledger, remember};
use super::{News, Partition, PartitionError, Pen, State};

impl Partition {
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

    /// A leader has nobody to ask for the ids that it lacks, and goes on with those in its journal.
    /// That takes the loss of its id file, or an unclean election.
    pub(super) fn settle_for_own_ids(&self, pen: &mut Pen) -> Result<(), PartitionError> {
        let mut state = self.state()?;
        if let Some(from) = state.lacks_ids_from.filter(|_| state.leadership.is_some()) {
            tracing::error!(
                "partition {} has lost the ids of offsets {from} to {}, whose records are deleted; \
                 resends of those will not be caught",
                self.id,
                state.log.floor()
            );
            state.replay_ids(pen)?;
        }
        Ok(())
    }
}

impl State {
    pub(super) fn snapshot(&self) -> Result<Snapshot, PartitionError> {
        let mut snapshot = self.log.snapshot()?;
        let mut ledger = Ledger::decode(&snapshot.state)?;
        ledger.rewind(snapshot.floor());
        snapshot.state = ledger.encode();
        Ok(snapshot)
    }

    /// Drops the whole log. It agrees with the leader's, so the ids that are in redb stay true.
    pub(super) fn skip_to(
        &mut self,
        pen: &mut Pen,
        snapshot: Snapshot,
    ) -> Result<(), PartitionError> {
        let Recovered { log, state } = self.log.skip_to(snapshot)?;
        (self.log, self.ledger, self.changed) = (log, Ledger::decode(&state)?, true);
        self.lacks_ids_from = (pen.staged < self.ledger.ids_end).then_some(pen.staged);
        self.generation += 1;
        pen.window.truncate(pen.staged);
        pen.window.expire(self.log.window().horizon);
        Ok(())
    }

    /// Completes the window from the journal.
    fn replay_ids(&mut self, pen: &mut Pen) -> Result<(), PartitionError> {
        // An earlier try may have failed half way.
        pen.window.truncate(pen.staged);
        let mut entries = self.log.entries(pen.staged)?;
        while let Some((entry, _)) = entries.read()? {
            remember(&mut pen.window, &entry);
        }
        (self.lacks_ids_from, self.changed) = (None, true);
        Ok(())
    }
}
