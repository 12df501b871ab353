//! What a partition knows because of the writes in its log. It changes only by following an entry,
//! so writing, recovering and replicating all reach the same ledger.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::{Cursors, Isolation, Outbox, Pending, Producers, Redriven};
use weirlog_log::{Entry, Origin};
use weirlog_records::{BatchHeader, Offset, Position, Timestamp};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub producers: Producers,
    pub isolation: Isolation,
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

    /// The first write of the transactions that are open.
    pub fn first_open(&self) -> Option<Offset> {
        self.isolation.first_undecided(Offset(i64::MAX))
    }

    pub fn encode(&self) -> Bytes {
        rmp_serde::to_vec_named(self).expect("a ledger is plain data").into()
    }

    /// Takes a checkpoint's ledger back to the log's floor, below which every parcel is delivered.
    /// Following the writes from there brings it back to what it was. Cursors and redriven
    /// letters come to the same when followed twice, so they can stay.
    pub fn rewind(&mut self, floor: Offset, records_end: Offset) {
        self.isolation.rewind(floor, records_end);
        self.producers.rewind(floor);
        self.outbox = Outbox::default();
        self.ids_end = self.ids_end.min(floor);
    }

    pub fn follow(&mut self, entry: &Entry, batch: Option<&BatchHeader>, now: Timestamp) {
        let at = |offset| Position { epoch: entry.context.epoch, offset };
        match entry.context.origin {
            Origin::Producer(Some(stamp)) => {
                self.producers.appended(stamp, entry.reserved as i32, entry.base, now)
            }
            Origin::Transaction(stamp) => {
                self.producers.appended(stamp, entry.reserved as i32, entry.base, now);
                self.isolation.wrote(stamp.id, entry.base, batch);
            }
            Origin::Marker(marker) => {
                self.producers.marked(marker, entry.end() + -1, now);
                self.isolation.ended(marker, entry.end() + -1);
                match marker.commits {
                    true => self.outbox.release(marker.producer.id, at(entry.base), entry.reserved),
                    false => self.outbox.discard(marker.producer.id),
                }
            }
            Origin::Sieve { purged, .. } => self.isolation.sweep(purged, entry.end()),
            Origin::Delivery { source, cursor, .. } => self.cursors.advance(source, cursor),
            Origin::Redrive { letters, deleted } => {
                self.redriven.insert(letters.partition, Offset(0)..deleted);
                self.redriven.insert(letters.partition, letters.from..letters.end);
            }
            Origin::Producer(None) | Origin::Clock | Origin::Fill(_) | Origin::Consumer => {}
        }
        for leaving in &entry.leaving {
            let (to, written) = (leaving.destination, leaving.last_offset);
            let parcel = Pending { position: at(written), written, payload: leaving.payload };
            match entry.context.origin {
                Origin::Transaction(stamp) => self.outbox.hold(stamp.id, to, parcel),
                _ => self.outbox.push(to, parcel, leaving.awaited),
            }
        }
        if let Some(batch) = batch {
            self.isolation.stored(batch);
        }
        if !entry.ids.is_empty() {
            self.ids_end = entry.end();
        }
    }
}
