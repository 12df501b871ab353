//! The result of a compaction stage's pass, as the journal carries it to every replica.
//!
//! It names the records that stay and not those that go. So a replica that has yet to compact by key as
//! far as its leader had is left with the same records, whichever it does first.
//!
//! A sieve is its first offset and its end, each 8 bytes and little-endian, and then the offsets that
//! stay, in the portable format of 64-bit Roaring bitmaps.

use std::ops::Range;

use bytes::{Buf, BufMut};
use roaring::RoaringTreemap;
use weirlog_log::Entries;
use weirlog_records::Offset;

use super::PartitionError;

/// The most offsets that one journal entry names. They take 1 MB at worst, and as a rule 12 KB or less.
const ENTRY_OFFSETS: usize = 100_000;

/// Of the records among `offsets`, only those that are `kept` stay.
#[derive(Default)]
pub(super) struct Sieve {
    pub offsets: Range<Offset>,
    pub kept: RoaringTreemap,
}

impl Sieve {
    pub fn keeps(&self, offset: Offset) -> bool {
        !self.offsets.contains(&offset) || self.kept.contains(offset.0.cast_unsigned())
    }

    /// Its entries, from the front, each with the offset that it ends at. Any first few of them are safe
    /// without the rest, since a tombstone comes after the records that it removes.
    pub fn encode(&self) -> Vec<(Offset, Vec<u8>)> {
        let (mut entries, Range { start: mut from, end }) = (Vec::new(), self.offsets.clone());
        let mut kept = self.kept.iter().take_while(|at| at.cast_signed() < end.0).peekable();
        while from < end {
            let mut part = RoaringTreemap::from_iter(kept.by_ref().take(ENTRY_OFFSETS));
            let to = kept.peek().map_or(end, |at| Offset(at.cast_signed()));
            part.optimize();
            let mut entry = Vec::with_capacity(16 + part.serialized_size());
            entry.put_i64_le(from.0);
            entry.put_i64_le(to.0);
            part.serialize_into(&mut entry).expect("memory takes any write");
            entries.push((to, entry));
            from = to;
        }
        entries
    }

    /// Joins the first entries at `places` for as long as each goes on from the last, and gives the
    /// offset after them. It blocks.
    pub fn read(
        mut entries: Entries,
        places: Range<Offset>,
    ) -> Result<(Sieve, Offset), PartitionError> {
        let (mut whole, mut end) = (None::<Sieve>, places.start);
        while end < places.end {
            let malformed =
                || PartitionError::Unavailable(format!("the sieve at offset {end} is malformed"));
            let (entry, _) = entries.read()?.ok_or_else(malformed)?;
            let part = Sieve::decode(&entry.sieve).ok_or_else(malformed)?;
            match &mut whole {
                None => whole = Some(part),
                Some(whole) if whole.offsets.end == part.offsets.start => {
                    whole.offsets.end = part.offsets.end;
                    whole.kept |= part.kept;
                }
                Some(_) => break,
            }
            end = entry.end();
        }
        Ok((whole.unwrap_or_default(), end))
    }

    fn decode(mut bytes: &[u8]) -> Option<Sieve> {
        let offsets = Offset(bytes.try_get_i64_le().ok()?)..Offset(bytes.try_get_i64_le().ok()?);
        Some(Sieve { offsets, kept: RoaringTreemap::deserialize_from(bytes).ok()? })
    }
}
