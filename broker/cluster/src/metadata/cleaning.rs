//! What a partition's leaders have decided to remove. It is metadata, so it is committed before any
//! replica acts on it, and every later leader knows of it: nothing that was removed comes back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{LeaderEpoch, Offset, PartitionId, PipelineVersion, Timestamp};

use super::{Metadata, Refusal};

/// How far a partition is cleaned. Each offset was committed when it was chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleaning {
    /// The leadership that chose the offsets. They say nothing of what a later one writes, which
    /// after an unclean election may use the same offsets.
    pub epoch: LeaderEpoch,
    /// The version of the pipeline that they were last chosen under. One that has been replaced
    /// chooses nothing more.
    pub version: PipelineVersion,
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
    /// How far the compaction stage has got. What it removes is in the journal, and not here.
    pub sifted: Sifted,
}

/// The last pass of a compaction stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sifted {
    /// Counts the passes.
    pub serial: u64,
    /// The stage, as [`Cleaners::compaction`](super::Cleaners::compaction) has it.
    pub stage: u64,
    /// It judged the records below this offset.
    pub end: Offset,
    /// The tombstones below this offset had removed their groups' records by then, and are the next to go.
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
        let cut = |mark: Mark| Mark { offset: mark.offset.min(end), ..mark };
        Cleaning {
            start: self.start.min(end),
            dropped: self.dropped.min(end),
            compacted: self.compacted.min(end),
            purged: self.purged.min(end),
            aging: cut(self.aging),
            sifted: Sifted {
                end: self.sifted.end.min(end),
                aging: cut(self.sifted.aging),
                ..self.sifted
            },
            ..self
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
            sifted: self.sifted.max(next.sifted),
            ..next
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
        if topic.pipeline_version != next.version {
            return Err(Refusal::PipelineReplaced);
        }
        Arc::make_mut(topic).partitions[id.index.0 as usize].cleaning = cleaning;
        Ok(())
    }
}
