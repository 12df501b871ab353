//! The right to write to a partition, and the id window that goes with it.
//!
//! An id enters the window with its write. If that belongs to a transaction the id is tentative until
//! the marker, and an abort takes it out again. So no id reaches disk from an open transaction's first
//! write on, and the journal can always rebuild what is tentative.

use std::collections::BTreeMap;
use std::ops::Range;

use weirlog_dedup::IdWindow;
use weirlog_log::{Entry, Origin};
use weirlog_records::{Offset, ProducerId, RecordId};

use super::PartitionError;

/// The right to write to a partition. Whoever holds it knows that the log's end stands still.
pub struct Pen {
    pub(super) window: IdWindow,
    /// The ids below this offset have been handed to redb.
    pub(super) staged: Offset,
    /// For each open transaction, its writes that admitted ids.
    tentative: BTreeMap<ProducerId, Vec<Range<Offset>>>,
    /// The end of the last marker that settled any.
    settled_at: Offset,
}

impl Pen {
    pub(super) fn new(window: IdWindow) -> Pen {
        let staged = window.stamp().map_or(Offset(0), |stamp| stamp.offset);
        Pen { window, staged, tentative: BTreeMap::new(), settled_at: Offset(0) }
    }

    /// About how many ids its window holds.
    pub fn window_ids(&self) -> u64 {
        self.window.rough_len()
    }

    /// Has the window follow an entry that is in the log. Nothing else puts an id there, or expires one.
    pub(super) fn remember(&mut self, entry: &Entry) {
        let context = &entry.context;
        if context.journaled {
            self.window.expire(context.window.horizon);
            self.window.admit(entry.ids.iter().copied(), context.window.now, context.appended_at);
        }
        match context.origin {
            Origin::Transaction(stamp) if !entry.ids.is_empty() => {
                self.tentative.entry(stamp.id).or_default().push(entry.base..entry.end());
            }
            Origin::Marker(marker) => {
                let Some(writes) = self.tentative.remove(&marker.producer.id) else { return };
                if !marker.commits {
                    self.window.forget(&writes);
                }
                self.settled_at = entry.end();
            }
            _ => {}
        }
    }

    /// Whether an abort would take ids out of the window, which may take a while.
    pub fn has_tentative_ids(&self) -> bool {
        !self.tentative.is_empty()
    }

    /// Whether [`Pen::truncate`] is enough to take back the writes from `end` on. A marker is undone
    /// only by following the journal again.
    pub(super) fn can_undo(&self, end: Offset) -> bool {
        self.settled_at <= end
    }

    /// Forgets the ids from `end` on.
    pub(super) fn truncate(&mut self, end: Offset) {
        self.window.truncate(end);
        self.settled_at = self.settled_at.min(end);
        self.tentative.retain(|_, writes| {
            writes.truncate(writes.partition_point(|write| write.start < end));
            !writes.is_empty()
        });
    }

    pub(super) fn check_room(&self, ids: usize) -> Result<(), PartitionError> {
        match ids == 0 || self.window.has_room(ids) {
            true => Ok(()),
            false => {
                Err(PartitionError::Busy("the id windows have used up weirlog.dedup.memory.bytes"))
            }
        }
    }

    /// For each id, whether it is new. That is not known yet of one that is tentative, unless the
    /// transaction is the writer's `own`, whose fate the copy shares.
    pub(super) fn screen(
        &mut self,
        ids: &[RecordId],
        own: Option<ProducerId>,
    ) -> Result<Vec<bool>, PartitionError> {
        let mut fresh = Vec::new();
        if !ids.is_empty() {
            self.window.screen(ids, &mut fresh)?;
            self.check_room(fresh.iter().filter(|fresh| **fresh).count())?;
        }
        let others = || self.tentative.iter().filter(|(producer, _)| Some(**producer) != own);
        if others().next().is_some() {
            for (id, _) in ids.iter().zip(&fresh).filter(|(_, is_fresh)| !**is_fresh) {
                let Some(offset) = self.window.lookup(*id)?.map(|seen| seen.offset) else {
                    continue;
                };
                let holds = |writes: &[Range<Offset>]| {
                    let next = writes.partition_point(|write| write.end <= offset);
                    writes.get(next).is_some_and(|write| write.contains(&offset))
                };
                if let Some((producer, _)) = others().find(|(_, writes)| holds(writes)) {
                    return Err(PartitionError::Contested { producer: *producer, offset });
                }
            }
        }
        Ok(fresh)
    }
}
