//! Both ends of a delivery. A source hands over its parcels in order, and a destination skips those
//! at or below its cursor for that source, so each parcel is taken exactly once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, PartitionId, Position, Spooled};

/// What a parcel counts for beyond its payload, so that tiny ones cannot fill memory.
const PARCEL_OVERHEAD_BYTES: u64 = 256;

/// A parcel that its destination has not confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// The position of its last record in the source.
    pub position: Position,
    /// Where its payload is.
    pub payload: Spooled,
}

impl Pending {
    fn weight_bytes(&self) -> u64 {
        u64::from(self.payload.len) + PARCEL_OVERHEAD_BYTES
    }
}

/// The parcels that a partition still has to deliver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbox {
    queues: BTreeMap<PartitionId, VecDeque<Pending>>,
    /// The offsets of the parcels that a producer's acknowledgement waits for.
    awaited: BTreeSet<Offset>,
    weight_bytes: u64,
}

impl Outbox {
    /// Queues a parcel behind the others for its destination.
    pub fn push(&mut self, destination: PartitionId, parcel: Pending, awaited: bool) {
        self.queues.entry(destination).or_default().push_back(parcel);
        self.weight_bytes += parcel.weight_bytes();
        if awaited {
            self.awaited.insert(parcel.position.offset);
        }
    }

    /// The partitions that parcels are waiting for.
    pub fn destinations(&self) -> impl Iterator<Item = PartitionId> {
        self.queues.keys().copied()
    }

    /// The parcels that may go to a destination now: only committed ones, oldest first.
    pub fn ready(
        &self,
        destination: PartitionId,
        committed: Offset,
    ) -> impl Iterator<Item = &Pending> {
        self.queues
            .get(&destination)
            .into_iter()
            .flatten()
            .take_while(move |parcel| parcel.position.offset < committed)
    }

    /// Drops the parcels that the destination has committed, by the cursor that it reports.
    pub fn confirm(&mut self, destination: PartitionId, cursor: Position) {
        self.drop_while(destination, |position| position <= cursor);
    }

    /// Drops the parcels for a partition that was deleted.
    pub fn abandon(&mut self, destination: PartitionId) {
        self.drop_while(destination, |_| true);
    }

    /// The offset of the oldest parcel for each destination. All before it have been delivered.
    pub fn floors(&self) -> BTreeMap<PartitionId, Offset> {
        self.queues
            .iter()
            .filter_map(|(to, queue)| Some((*to, queue.front()?.position.offset)))
            .collect()
    }

    /// Whether the parcel at this offset of the log has yet to be delivered.
    pub fn holds(&self, destination: PartitionId, offset: Offset) -> bool {
        self.queues
            .get(&destination)
            .and_then(VecDeque::front)
            .is_some_and(|oldest| oldest.position.offset <= offset)
    }

    /// On a follower, drops what the leader has delivered: all below `committed` and its `floors`.
    pub fn follow(&mut self, committed: Offset, floors: &BTreeMap<PartitionId, Offset>) {
        for destination in self.destinations().collect::<Vec<_>>() {
            let below = floors.get(&destination).map_or(committed, |floor| committed.min(*floor));
            self.drop_while(destination, |position| position.offset < below);
        }
    }

    fn drop_while(&mut self, destination: PartitionId, is_done: impl Fn(Position) -> bool) {
        let Some(queue) = self.queues.get_mut(&destination) else { return };
        while let Some(parcel) = queue.pop_front_if(|parcel| is_done(parcel.position)) {
            self.weight_bytes -= parcel.weight_bytes();
            self.awaited.remove(&parcel.position.offset);
        }
        if queue.is_empty() {
            self.queues.remove(&destination);
        }
    }

    /// Whether every awaited record among these offsets is committed at its destination.
    pub fn has_landed(&self, offsets: Range<Offset>) -> bool {
        self.awaited.range(offsets).next().is_none()
    }

    /// Every parcel, whatever its destination.
    pub fn pending(&self) -> impl Iterator<Item = &Pending> {
        self.queues.values().flatten()
    }

    /// How full it is.
    pub fn weight_bytes(&self) -> u64 {
        self.weight_bytes
    }
}

/// The highest position that a partition has taken from each source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursors(BTreeMap<PartitionId, Position>);

impl Cursors {
    /// The cursor for a source that has delivered here.
    pub fn get(&self, source: PartitionId) -> Option<Position> {
        self.0.get(&source).copied()
    }

    /// Notes a delivery that was appended.
    pub fn advance(&mut self, source: PartitionId, cursor: Position) {
        self.0.insert(source, cursor);
    }

    /// Forgets the sources that can never deliver again.
    pub fn forget(&mut self, is_deleted: impl Fn(PartitionId) -> bool) {
        self.0.retain(|source, _| !is_deleted(*source));
    }
}
