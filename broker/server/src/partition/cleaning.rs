//! Removing records. A leader chooses what goes, the metadata commits that, and then every replica
//! removes it from its own files.

use weirlog_cluster::Cleaning;
use weirlog_records::Offset;

use super::{Partition, PartitionError, State};

impl Partition {
    /// On a leader, what to ask of the controller so that the log starts at `start`.
    pub fn delete_before(&self, start: Offset) -> Result<Cleaning, PartitionError> {
        let state = self.state()?;
        let (epoch, done) = (state.leadership()?.epoch, state.cleaning());
        if start > state.log.committed().max(done.start) {
            return Err(PartitionError::OutOfRange);
        }
        Ok(Cleaning { epoch, start: done.start.max(start), dropped: done.dropped.max(start) })
    }
}

impl State {
    /// What the metadata has removed from this log.
    pub(super) fn cleaning(&self) -> Cleaning {
        self.cleaning.within(self.log.end_of_epoch(self.cleaning.epoch).offset)
    }

    /// The writes below this offset can go from the disk.
    pub(super) fn droppable(&self) -> Offset {
        let undelivered = self.ledger.outbox.floors().into_values();
        undelivered.fold(self.cleaning().dropped.min(self.log.committed()), Offset::min)
    }

    pub(super) fn has_droppable_segment(&self) -> bool {
        self.log.has_segment_below(self.droppable())
    }
}
