//! Where each leader epoch starts in a log. Readers share the list, so it costs nothing to hand out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{BatchHeader, LeaderEpoch, Offset, Position};

/// The first offset written under each leader epoch, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Epochs(Arc<Vec<Position>>);

impl Epochs {
    pub fn starts(&self) -> &[Position] {
        &self.0
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let begun = self.0.partition_point(|start| start.offset <= offset);
        self.0[..begun].last().map(|start| start.epoch)
    }

    /// Notes a write at the end of the log.
    pub fn note(&mut self, write: Position) {
        if self.0.last().is_none_or(|last| last.epoch != write.epoch) {
            Arc::make_mut(&mut self.0).push(write);
        }
    }

    /// Those that start below `end`.
    pub fn below(&self, end: Offset) -> Epochs {
        Epochs(Arc::new(self.0.iter().copied().filter(|start| start.offset < end).collect()))
    }

    /// A batch's own CRC does not cover its epoch.
    pub fn check(&self, batch: &BatchHeader) -> Result<(), &'static str> {
        let agrees = self.at(batch.base_offset) == Some(batch.leader_epoch);
        agrees.then_some(()).ok_or("the batch's leader epoch is not that of its offset")
    }
}
