//! Packs the records that leave a partition, and unpacks them where they arrive.
//!
//! A payload is the producer's codec in one byte, whose top bit marks a redrive. Then comes for each
//! record its time (8 bytes), whether it has an id (1), the id if so (16), its body's length (4) and its
//! body. Numbers are little-endian.

use std::collections::BTreeMap;

use weirlog_records::{
    Append, BatchBuilder, Codec, Offset, Parcel, PartitionId, RecordId, Tally, Timestamp,
};

/// A parcel is closed at this size, so that no delivery makes a batch far larger than clients send.
const PARCEL_BYTES: usize = 512 << 10;
const REDRIVEN: u8 = 0x80;

/// Sorts leaving records into parcels by destination.
pub(crate) struct Packer {
    first_byte: u8,
    open: BTreeMap<PartitionId, Parcel>,
    closed: Vec<Parcel>,
}

impl Packer {
    pub fn new(codec: Codec, is_redriven: bool) -> Packer {
        let first_byte = codec as u8 | if is_redriven { REDRIVEN } else { 0 };
        Packer { first_byte, open: BTreeMap::new(), closed: Vec::new() }
    }

    pub fn push(
        &mut self,
        destination: PartitionId,
        awaited: bool,
        offset: Offset,
        timestamp: Timestamp,
        id: Option<RecordId>,
        body: &[u8],
    ) {
        let fresh =
            || Parcel { destination, last_offset: offset, awaited, payload: vec![self.first_byte] };
        let parcel = self.open.entry(destination).or_insert_with(fresh);
        if parcel.payload.len() > 1 && parcel.payload.len() + body.len() > PARCEL_BYTES {
            self.closed.push(std::mem::replace(parcel, fresh()));
        }
        parcel.last_offset = offset;
        parcel.payload.extend(timestamp.0.to_le_bytes());
        parcel.payload.push(id.is_some().into());
        if let Some(id) = id {
            parcel.payload.extend(id.0.to_le_bytes());
        }
        parcel.payload.extend((body.len() as u32).to_le_bytes());
        parcel.payload.extend_from_slice(body);
    }

    pub fn finish(mut self) -> Vec<Parcel> {
        self.closed.extend(self.open.into_values());
        self.closed
    }
}

/// A payload that no packer wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a delivered parcel is malformed")]
pub struct MalformedParcel;

struct Delivered<'a> {
    timestamp: Timestamp,
    id: Option<RecordId>,
    body: &'a [u8],
}

/// Parcels that have arrived, and become one batch. They meet the id window, but no plugin.
pub struct Delivery<'a> {
    codec: Codec,
    parcels: usize,
    has_redriven: bool,
    records: Vec<Delivered<'a>>,
}

impl<'a> Delivery<'a> {
    /// Unpacks the leading payloads that share a codec. A record never changes codec on its way,
    /// because its producer's consumers may not be able to read another.
    pub fn unpack(
        payloads: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Delivery<'a>, MalformedParcel> {
        let mut delivery =
            Delivery { codec: Codec::None, parcels: 0, has_redriven: false, records: Vec::new() };
        for payload in payloads {
            let (first_byte, mut rest) = payload.split_first().ok_or(MalformedParcel)?;
            let codec = Codec::try_from(first_byte & !REDRIVEN).map_err(|_| MalformedParcel)?;
            if delivery.parcels > 0 && codec != delivery.codec {
                break;
            }
            while !rest.is_empty() {
                delivery.records.push(take_record(&mut rest).ok_or(MalformedParcel)?);
            }
            delivery.codec = codec;
            delivery.parcels += 1;
            delivery.has_redriven |= first_byte & REDRIVEN != 0;
        }
        Ok(delivery)
    }

    /// How many of the payloads were unpacked.
    pub fn parcels(&self) -> usize {
        self.parcels
    }

    /// How their batch will be compressed.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// Whether a redrive sent any of them.
    pub fn has_redriven(&self) -> bool {
        self.has_redriven
    }

    /// The records' ids, in order. The window says which of them are fresh.
    pub fn ids(&self) -> Vec<RecordId> {
        self.records.iter().filter_map(|record| record.id).collect()
    }

    /// Builds the write, from `base` on. `fresh` has one entry for each of [`Delivery::ids`].
    pub fn into_append(self, fresh: &[bool], base: Offset) -> Append<'static> {
        let (mut kept, mut ids, mut tally) =
            (BatchBuilder::default(), Vec::new(), Tally::default());
        let mut fresh = fresh.iter();
        for record in self.records {
            if record.id.is_some() && fresh.next() == Some(&false) {
                tally.duplicates += 1;
                continue;
            }
            let offset = base + tally.stored as i64;
            ids.extend(record.id.map(|id| (id, offset)));
            kept.push(offset, record.timestamp, record.body);
            tally.stored += 1;
        }
        let reserved = (tally.stored as u32).max(1);
        Append { reserved, batch: kept.finish(self.codec, None), ids, tally, ..Append::hole() }
    }
}

fn take_record<'a>(input: &mut &'a [u8]) -> Option<Delivered<'a>> {
    fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
        input.split_off(..N)?.try_into().ok()
    }
    let timestamp = Timestamp(i64::from_le_bytes(take(input)?));
    let id = match take(input)? {
        [0] => None,
        _ => Some(RecordId(u128::from_le_bytes(take(input)?))),
    };
    let len = u32::from_le_bytes(take(input)?);
    Some(Delivered { timestamp, id, body: input.split_off(..len as usize)? })
}
