//! What a partition knows because of the writes in its log. It changes only by following an entry,
//! so writing, recovering and replicating all reach the same ledger.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::{Cursors, Outbox, Pending, Producers, Redriven};
use weirlog_dedup::IdWindow;
use weirlog_log::{Entry, Origin};
use weirlog_records::{Offset, Position, Timestamp};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub producers: Producers,
    pub cursors: Cursors,
    pub outbox: Outbox,
    pub redriven: Redriven,
    /// The end of the last write that admitted an id.
    pub ids_end: Offset,
}

impl Ledger {
    /// Reads a checkpoint's state, which is empty until the first is taken.
    pub fn decode(state: &[u8]) -> Result<Ledger, rmp_serde::decode::Error> {
        if state.is_empty() { Ok(Ledger::default()) } else { rmp_serde::from_slice(state) }
    }

    pub fn encode(&self) -> Bytes {
        rmp_serde::to_vec_named(self).expect("a ledger is plain data").into()
    }

    /// Takes a checkpoint's ledger back to the log's floor, below which every parcel is delivered.
    /// Following the writes from there brings it back to what it was. Cursors and redriven
    /// letters come to the same when followed twice, so they can stay.
    pub fn rewind(&mut self, floor: Offset) {
        self.producers.rewind(floor);
        self.outbox = Outbox::default();
        self.ids_end = self.ids_end.min(floor);
    }

    pub fn follow(&mut self, entry: &Entry, now: Timestamp) {
        match entry.context.origin {
            Origin::Producer(Some(stamp)) => {
                self.producers.appended(stamp, entry.reserved as i32, entry.base, now)
            }
            Origin::Delivery { source, cursor, .. } => self.cursors.advance(source, cursor),
            Origin::Redrive { letters, deleted } => {
                self.redriven.insert(letters.partition, Offset(0)..deleted);
                self.redriven.insert(letters.partition, letters.from..letters.end);
            }
            Origin::Producer(None)
            | Origin::Clock
            | Origin::Fill(_)
            | Origin::Consumer
            | Origin::Sieve { .. } => {}
        }
        for leaving in &entry.leaving {
            let position = Position { epoch: entry.context.epoch, offset: leaving.last_offset };
            self.outbox.push(
                leaving.destination,
                Pending { position, payload: leaving.payload },
                leaving.awaited,
            );
        }

        if !entry.ids.is_empty() {
            self.ids_end = entry.end();
        }
    }
}

/// Has the id window follow an entry that is in the log. Nothing else puts an id there, or expires one.
pub(super) fn remember(window: &mut IdWindow, entry: &Entry) {
    if entry.context.journaled {
        window.expire(entry.context.window.horizon);
        window.admit(
            entry.ids.iter().copied(),
            entry.context.window.now,
            entry.context.appended_at,
        );
    }
}
