//! The source's side of a delivery. Only committed parcels leave, and each stays until confirmed.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_pipeline::Delivery;
use weirlog_records::{Offset, PartitionId, Position, Timestamp};

use super::write::LIGHT_BYTES;
use super::{Partition, PartitionError, Pen};

/// A shipment takes parcels up to this size, and always at least one.
const SHIPMENT_BYTES: usize = 1 << 20;

/// Parcels on their way from one partition to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shipment {
    /// Where they come from.
    pub source: PartitionId,
    /// Where they go.
    pub destination: PartitionId,
    /// Each one's position in the source and its payload, in order.
    pub parcels: Vec<(Position, Bytes)>,
}

impl Shipment {
    /// Whether [`Partition::deliver`] is quick for it: it has little to compress, and no id to read
    /// from disk.
    pub fn is_light(&self, pen: &Pen) -> bool {
        let payloads = || self.parcels.iter().map(|(_, payload)| &payload[..]);
        payloads().map(<[u8]>::len).sum::<usize>() <= LIGHT_BYTES
            && Delivery::unpack(payloads()).is_ok_and(|delivery| {
                delivery.codec().is_quick() && pen.window.has_at_hand(&delivery.ids())
            })
    }
}

impl Partition {
    /// The partitions for which this leader has committed parcels.
    pub fn destinations(&self) -> Vec<PartitionId> {
        let Some(state) = self.state().ok().filter(|state| state.leadership.is_some()) else {
            return Vec::new();
        };
        let outbox = &state.ledger.outbox;
        outbox
            .destinations()
            .filter(|to| outbox.ready(*to, state.log.committed()).next().is_some())
            .collect()
    }

    /// The next parcels for a destination, if any are committed.
    pub fn shipment(&self, destination: PartitionId) -> Result<Option<Shipment>, PartitionError> {
        let state = self.state()?;
        state.leadership()?;
        let (mut parcels, mut bytes) = (Vec::new(), 0);
        for parcel in state.ledger.outbox.ready(destination, state.log.committed()) {
            bytes += parcel.payload.len as usize;
            if bytes > SHIPMENT_BYTES && !parcels.is_empty() {
                break;
            }
            parcels.push((parcel.position, state.log.payload(parcel.payload)?.into()));
        }
        Ok((!parcels.is_empty()).then_some(Shipment { source: self.id, destination, parcels }))
    }

    /// Forgets the parcels that a destination has committed.
    pub fn confirm(&self, destination: PartitionId, cursor: Position) {
        if let Ok(mut state) = self.state() {
            state.ledger.outbox.confirm(destination, cursor);
            state.changed = true;
        }
    }

    /// Forgets the parcels for, and the cursors of, partitions that were deleted.
    pub fn forget(&self, is_deleted: impl Fn(PartitionId) -> bool) {
        let Ok(mut state) = self.state() else { return };
        for destination in state.ledger.outbox.addressees().into_iter().filter(|to| is_deleted(*to))
        {
            state.ledger.outbox.abandon(destination);
            state.changed = true;
        }
        state.ledger.cursors.forget(&is_deleted);
        state.ledger.redriven.forget(is_deleted);
    }

    /// Whether every parcel from below `end` has been confirmed, dead letters too, unless it is held.
    pub fn has_delivered(&self, end: Offset) -> Result<bool, PartitionError> {
        let state = self.state()?;
        state.leadership()?;
        Ok(state.ledger.outbox.floors().into_values().fold(state.log.committed(), Offset::min)
            >= end)
    }

    /// Whether every transaction from below `end` has ended, and every record from there that was moved
    /// within the topic has landed.
    pub fn has_moved(&self, end: Offset) -> Result<bool, PartitionError> {
        let state = self.state()?;
        state.leadership()?;
        let outbox = &state.ledger.outbox;
        let siblings = outbox.destinations().filter(|to| to.topic == self.id.topic);
        let mut queued = siblings.flat_map(|to| outbox.ready(to, state.log.end()));
        Ok(state.decided() >= end && queued.all(|parcel| parcel.written >= end))
    }

    /// The size of the undelivered parcels, and when the first of them was written. It may block.
    pub fn backlog(&self) -> Result<(u64, Option<Timestamp>), PartitionError> {
        let state = self.state()?;
        let outbox = &state.ledger.outbox;
        let bytes = outbox.weight_bytes() + outbox.held_bytes();
        let Some(first) = outbox.first_written() else { return Ok((bytes, None)) };
        let mut entries = state.log.entries(first)?;
        drop(state);
        Ok((bytes, entries.read()?.map(|(entry, _)| entry.context.appended_at)))
    }

    /// The partitions that have not confirmed all that was addressed to them.
    pub fn owed(&self) -> Vec<PartitionId> {
        self.state()
            .map(|state| Vec::from_iter(state.ledger.outbox.addressees()))
            .unwrap_or_default()
    }
}
