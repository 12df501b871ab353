//! Writes on their way from a leader's log to a follower's.
//!
//! A write is a byte that says whether it is journaled, then its entry if so, its batch if it has one,
//! and the payloads of the parcels that the entry lists. Every part is checked by its own CRC.

use weirlog_records::{Append, Batch, Offset, Parcel};

use crate::entry::{FRAME_BYTES, digest};
use crate::{Context, Entry};

/// A write's parts.
#[derive(Clone, Copy)]
pub(crate) struct Packing<'w> {
    /// Empty unless it is journaled.
    pub entry: &'w [u8],
    pub batch: Option<&'w Batch<'w>>,
    pub payloads: &'w [&'w [u8]],
}

impl Packing<'_> {
    pub fn size_bytes(self) -> usize {
        let batch_bytes = self.batch.map_or(0, |batch| batch.header().size_bytes);
        1 + self.entry.len() + batch_bytes + self.payloads.iter().map(|it| it.len()).sum::<usize>()
    }

    pub fn put(self, out: &mut Vec<u8>) {
        out.push((!self.entry.is_empty()).into());
        out.extend_from_slice(self.entry);
        if let Some(batch) = self.batch {
            out.extend(batch.header().encode());
            out.extend_from_slice(batch.payload());
        }
        self.payloads.iter().for_each(|payload| out.extend_from_slice(payload));
    }
}

/// Adds a write to `out`. `payloads` has one for each of the entry's parcels.
pub fn pack(out: &mut Vec<u8>, entry: &Entry, batch: Option<&Batch<'_>>, payloads: &[Vec<u8>]) {
    let entry = &if entry.context.journaled { entry.encode() } else { Vec::new() };
    let payloads = &Vec::from_iter(payloads.iter().map(Vec::as_slice));
    Packing { entry, batch, payloads }.put(out);
}

/// Takes a write off the front of `input`, with the offset that it belongs at. It is `None` if that
/// is not a whole, sound write.
pub fn unpack<'a>(input: &mut &'a [u8]) -> Option<(Offset, Append<'a>, Context)> {
    let (entry, batch) = match input.split_off_first()? {
        0 => {
            let batch = Batch::parse(input).ok()?;
            *input = &input[batch.header().size_bytes..];
            (Entry::implied_by(&batch), Some(batch))
        }
        _ => {
            let framed = input.split_off(..Entry::framed_size(input.get(..FRAME_BYTES)?))?;
            let entry = Entry::decode(framed).ok()?;
            let batch = match entry.batch {
                Some((bytes, _)) => Some(Batch::parse(input.split_off(..bytes as usize)?).ok()?),
                None => None,
            };
            (entry, batch)
        }
    };
    let is_sound = batch.as_ref().map(Batch::header).is_none_or(|header| {
        let is_whole = entry.context.journaled || header.record_count as u32 == entry.reserved;
        entry.batch == Some(digest(header))
            && is_whole
            && entry.base <= header.base_offset
            && header.last_offset() < entry.end()
    });
    let parcels = entry.leaving.iter().map(|leaving| {
        let payload = input.split_off(..leaving.payload.len as usize)?;
        (crc32c::crc32c(payload) == leaving.payload.crc).then(|| Parcel {
            destination: leaving.destination,
            last_offset: leaving.last_offset,
            awaited: leaving.awaited,
            payload: payload.to_vec(),
        })
    });
    let parcels = parcels.collect::<Option<_>>().filter(|_| is_sound)?;
    let Entry { base, reserved, context, ids, sieve, tally, .. } = entry;
    Some((base, Append { reserved, batch, ids, parcels, sieve, tally }, context))
}
