//! Both ends of a delivery. A source hands over its parcels in order, and a destination skips those
//! at or below its cursor for that source, so each parcel is taken exactly once.
//!
//! A transaction's parcels are held apart until its marker, and then take their positions from that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, PartitionId, Position, ProducerId, Spooled};

/// What a parcel counts for beyond its payload, so that tiny ones cannot fill memory.
const PARCEL_OVERHEAD_BYTES: u64 = 256;

/// A parcel that its destination has not confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// Its place in the order of delivery: that of its last record in the source, or one of its
    /// transaction's marker.
    pub position: Position,
    /// The offset that its last record reserved, which no other parcel has.
    pub written: Offset,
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
    /// The parcels of each open transaction.
    held: BTreeMap<ProducerId, BTreeMap<PartitionId, Vec<Pending>>>,
    held_bytes: u64,
    /// Where every parcel was written, queued or held.
    written: BTreeSet<Offset>,
}

impl Outbox {
    /// Queues a parcel behind the others for its destination.
    pub fn push(&mut self, destination: PartitionId, parcel: Pending, awaited: bool) {
        self.queues.entry(destination).or_default().push_back(parcel);
        self.weight_bytes += parcel.weight_bytes();
        self.written.insert(parcel.written);
        if awaited {
            self.awaited.insert(parcel.position.offset);
        }
    }

    /// Keeps a parcel until its producer's transaction ends.
    pub fn hold(&mut self, producer: ProducerId, destination: PartitionId, parcel: Pending) {
        self.held.entry(producer).or_default().entry(destination).or_default().push(parcel);
        self.held_bytes += parcel.weight_bytes();
        self.written.insert(parcel.written);
    }

    /// How many positions a producer's held parcels need: as many as go to one destination.
    pub fn positions_needed(&self, producer: ProducerId) -> usize {
        self.held
            .get(&producer)
            .into_iter()
            .flat_map(BTreeMap::values)
            .map(Vec::len)
            .max()
            .unwrap_or(0)
    }

    /// Queues a producer's held parcels, at the positions of a marker that begins at `first` and takes
    /// `count` offsets. They are counted from the back, since a replica may lack those that were delivered
    /// before it copied them, and must still give the others the positions that the leader gave.
    pub fn release(&mut self, producer: ProducerId, first: Position, count: u32) {
        for (destination, parcels) in self.held.remove(&producer).unwrap_or_default() {
            let spare = i64::from(count) - parcels.len() as i64;
            for (index, parcel) in (spare..).zip(parcels) {
                self.held_bytes -= parcel.weight_bytes();
                let position = Position { offset: first.offset + index.max(0), ..first };
                self.push(destination, Pending { position, ..parcel }, false);
            }
        }
    }

    /// Drops a producer's held parcels.
    pub fn discard(&mut self, producer: ProducerId) {
        let held = self.held.remove(&producer).unwrap_or_default();
        self.drop_held(held.into_values().flatten());
    }

    fn drop_held(&mut self, parcels: impl IntoIterator<Item = Pending>) {
        for parcel in parcels {
            self.held_bytes -= parcel.weight_bytes();
            self.written.remove(&parcel.written);
        }
    }

    /// The partitions that any parcel is addressed to, queued or held.
    pub fn addressees(&self) -> BTreeSet<PartitionId> {
        self.destinations().chain(self.held.values().flat_map(BTreeMap::keys).copied()).collect()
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
        let held = self.held.values_mut().filter_map(|parcels| parcels.remove(&destination));
        let held: Vec<_> = held.flatten().collect();
        self.drop_held(held);
    }

    /// The offset of the oldest parcel for each destination. All before it have been delivered.
    pub fn floors(&self) -> BTreeMap<PartitionId, Offset> {
        self.queues
            .iter()
            .filter_map(|(to, queue)| Some((*to, queue.front()?.position.offset)))
            .collect()
    }

    /// Whether the parcel that was written at this offset is queued or held.
    pub fn holds(&self, written: Offset) -> bool {
        self.written.contains(&written)
    }

    /// Where the first of those was written.
    pub fn first_written(&self) -> Option<Offset> {
        self.written.first().copied()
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
            self.written.remove(&parcel.written);
        }
        if queue.is_empty() {
            self.queues.remove(&destination);
        }
    }

    /// Whether every awaited record among these offsets is committed at its destination.
    pub fn has_landed(&self, offsets: Range<Offset>) -> bool {
        self.awaited.range(offsets).next().is_none()
    }

    /// Every parcel, queued or held.
    pub fn pending(&self) -> impl Iterator<Item = &Pending> {
        let held = self.held.values().flat_map(BTreeMap::values).flatten();
        self.queues.values().flatten().chain(held)
    }

    /// How much is queued.
    pub fn weight_bytes(&self) -> u64 {
        self.weight_bytes
    }

    /// How much is held.
    pub fn held_bytes(&self) -> u64 {
        self.held_bytes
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
