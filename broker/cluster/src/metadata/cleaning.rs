//! What a partition's leaders have decided to remove. It is metadata, so it is committed before any
//! replica acts on it, and every later leader knows of it: nothing that was removed comes back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{LeaderEpoch, Offset, PartitionId, Timestamp};

use super::{Metadata, Refusal};

/// How far a partition is cleaned. Each offset was committed when it was chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleaning {
    /// The leadership that chose the offsets. They say nothing of what a later one writes, which
    /// after an unclean election may use the same offsets.
    pub epoch: LeaderEpoch,
    /// The first offset that consumers may ask for.
    pub start: Offset,
    /// The writes below this offset may go. There is no record between `start` and it.
    pub dropped: Offset,
    /// A record goes if a later one below this offset has its key.
    pub compacted: Offset,
    /// The tombstones below this offset go.
    pub purged: Offset,
    /// The tombstones below this offset are the next to go, when it has been compacted for long enough.
    pub aging: Mark,
}

/// An offset, and when every replica was known to be compacted that far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's sentence names both")]
pub struct Mark {
    pub offset: Offset,
    pub at: Timestamp,
}

impl Cleaning {
    /// The same, for a log in which the writes of `epoch` and before end at `end`.
    pub fn within(self, end: Offset) -> Cleaning {
        Cleaning {
            epoch: self.epoch,
            start: self.start.min(end),
            dropped: self.dropped.min(end),
            compacted: self.compacted.min(end),
            purged: self.purged.min(end),
            aging: Mark { offset: self.aging.offset.min(end), ..self.aging },
        }
    }

    /// One leader's requests may overtake each other. A new leader has built on all before its own.
    fn then(self, next: Cleaning) -> Cleaning {
        if next.epoch != self.epoch {
            return next;
        }
        Cleaning {
            start: self.start.max(next.start),
            dropped: self.dropped.max(next.dropped),
            compacted: self.compacted.max(next.compacted),
            purged: self.purged.max(next.purged),
            aging: self.aging.max(next.aging),
            epoch: self.epoch,
        }
    }
}

impl Metadata {
    /// It leaves the assignment's version alone, so that it never voids a change of the ISR.
    pub(super) fn clean(&mut self, id: PartitionId, next: Cleaning) -> Result<(), Refusal> {
        let current = self.assignment(id).ok_or(Refusal::UnknownTopic)?;
        if current.leader_epoch != next.epoch {
            return Err(Refusal::LeadershipOver);
        }
        let cleaning = current.cleaning.then(next);
        let topic = self.topics.get_mut(&id.topic).ok_or(Refusal::UnknownTopic)?;
        Arc::make_mut(topic).partitions[id.index.0 as usize].cleaning = cleaning;
        Ok(())
    }
}
