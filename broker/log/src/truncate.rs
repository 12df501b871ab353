//! Where two logs part, and cutting one there.
//!
//! Writes of one epoch come from one leader, so two logs agree up to the lesser end of the last epoch
//! that both have.

use weirlog_records::{LeaderEpoch, Offset, Position};

use crate::disk::Access;
use crate::segment::{JOURNAL, LOG};
use crate::{Log, LogError, Recovered, Synced};

/// The epoch of a log with nothing in it.
const NO_EPOCH: LeaderEpoch = LeaderEpoch(-1);

impl Log {
    /// The log's end, with the epoch of its last write.
    pub fn position(&self) -> Position {
        self.end_of_epoch(LeaderEpoch(i32::MAX))
    }

    /// The last epoch up to `epoch` that wrote here, and the offset at which its writes end.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Position {
        let starts = self.epochs.starts();
        let later = starts.partition_point(|start| start.epoch <= epoch);
        Position {
            epoch: starts[..later].last().map_or(NO_EPOCH, |start| start.epoch),
            offset: starts.get(later).map_or(self.end(), |start| start.offset),
        }
    }

    /// The offset of the checkpoint on disk. The log cannot be cut below it.
    pub fn checkpoint_end(&self) -> Offset {
        self.checkpointed.end
    }

    /// Durably drops the write that reserves `offset` and all after it, and opens what is left. No
    /// checkpoint may be in the writing. It blocks, and after it this log must be dropped.
    pub fn cut(&self, offset: Offset) -> Result<Recovered, LogError> {
        assert!(offset >= self.checkpoint_end(), "a log is never cut below its checkpoint");
        let mut doomed = self.segments.iter().filter(|segment| segment.extent.end > offset);
        if let Some(first) = doomed.next() {
            let place = self.place(first, offset)?;
            Synced::retract(&self.folder)?;
            // From the back, so that a crash leaves a prefix, and nothing for later writes to join up with.
            for extent in doomed.rev().map(|segment| &segment.extent) {
                self.folder.create(&extent.file(LOG))?.sync()?;
                if extent.journaled {
                    self.folder.create(&extent.file(JOURNAL))?.sync()?;
                }
            }
            if first.extent.journaled {
                self.folder
                    .open(&first.extent.file(JOURNAL), Access::Write)?
                    .truncate(place.journal_at)?;
            }
            self.folder.open(&first.extent.file(LOG), Access::Write)?.truncate(place.log_at)?;
        }
        self.reopen()
    }
}
