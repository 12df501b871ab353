//! A chunk: up to 253 ids in the order of their arrival, with the same bytes in memory and on disk.
//!
//! It is a list of runs. A run is ids at consecutive offsets that share their times: a count in one
//! byte, three zigzag varints, and the ids. The varints are the differences of offset, window time
//! and wall time from the last id of the run before, or from zero.

use weirlog_records::{Offset, RecordId, Timestamp, WindowTime, take_varint};

/// With its key, its checksum and redb's header, a chunk fills one page of 4,096 bytes.
pub(crate) const MAX_CHUNK_BYTES: usize = 4056;
const ID_BYTES: usize = 16;
const MAX_RUN_HEADER_BYTES: usize = 1 + 3 * 10;

/// Where and when an id was stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    /// The offset of its record.
    pub offset: Offset,
    /// When it was admitted, by the window's clock.
    pub at: WindowTime,
    /// When it was admitted, by the wall clock.
    pub wall: Timestamp,
}

impl Sighting {
    #[inline]
    fn later_by(self, offsets: usize) -> Sighting {
        Sighting { offset: Offset(self.offset.0.wrapping_add(offsets as i64)), ..self }
    }
}

/// A chunk that can still be added to.
#[derive(Default)]
pub(crate) struct Chunk {
    bytes: Vec<u8>,
    len: usize,
    /// Where the last run's count is.
    run_start: usize,
    last: Sighting,
}

impl Chunk {
    /// An empty chunk that will not have to grow.
    pub(crate) fn preallocated() -> Chunk {
        Chunk { bytes: Vec::with_capacity(MAX_CHUNK_BYTES), ..Chunk::default() }
    }

    /// The first `len` ids of the chunk with these bytes.
    pub(crate) fn prefix(bytes: &[u8], len: usize) -> Chunk {
        let mut chunk = Chunk { bytes: Vec::with_capacity(bytes.len()), ..Chunk::default() };
        for (id, sighting) in entries(bytes).take(len) {
            chunk.push(id, sighting);
        }
        chunk
    }

    /// Adds an id, or returns false if it does not fit.
    #[inline]
    pub(crate) fn push(&mut self, id: RecordId, sighting: Sighting) -> bool {
        if self.len > 0 && sighting == self.last.later_by(1) {
            if !self.reserve(ID_BYTES) {
                return false;
            }
            self.bytes[self.run_start] += 1;
        } else if !self.start_run(sighting) {
            return false;
        }
        self.bytes.extend_from_slice(&id.0.to_le_bytes());
        self.len += 1;
        self.last = sighting;
        true
    }

    fn start_run(&mut self, first: Sighting) -> bool {
        let mut header = [1; MAX_RUN_HEADER_BYTES];
        let mut end = 1;
        end += put_varint(&mut header[end..], first.offset.0.wrapping_sub(self.last.offset.0));
        end +=
            put_varint(&mut header[end..], first.at.0.wrapping_sub(self.last.at.0).cast_signed());
        end += put_varint(&mut header[end..], first.wall.0.wrapping_sub(self.last.wall.0));
        let fits = self.reserve(end + ID_BYTES);
        if fits {
            self.run_start = self.bytes.len();
            self.bytes.extend_from_slice(&header[..end]);
        }
        fits
    }

    #[inline]
    fn reserve(&mut self, more_bytes: usize) -> bool {
        let wanted = self.bytes.len() + more_bytes;
        if wanted > MAX_CHUNK_BYTES {
            return false;
        }
        if wanted > self.bytes.capacity() {
            self.bytes
                .reserve_exact(wanted.next_power_of_two().min(MAX_CHUNK_BYTES) - self.bytes.len());
        }
        true
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn last_offset(&self) -> Offset {
        self.last.offset
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

/// Ids at consecutive offsets that share their times.
struct Run<'a> {
    first: Sighting,
    ids: &'a [[u8; ID_BYTES]],
}

/// Stops at bytes that make no sense. Checksums keep those away.
fn runs(mut bytes: &[u8]) -> impl Iterator<Item = Run<'_>> {
    let mut last = Sighting::default();
    std::iter::from_fn(move || {
        let count = usize::from(*bytes.split_off_first()?);
        let first = Sighting {
            offset: Offset(last.offset.0.wrapping_add(take_varint(&mut bytes)?)),
            at: WindowTime(last.at.0.wrapping_add_signed(take_varint(&mut bytes)?)),
            wall: Timestamp(last.wall.0.wrapping_add(take_varint(&mut bytes)?)),
        };
        last = first.later_by(count.checked_sub(1)?);
        Some(Run { first, ids: bytes.split_off(..count * ID_BYTES)?.as_chunks().0 })
    })
}

/// Every id of the chunk, oldest first.
pub(crate) fn entries(bytes: &[u8]) -> impl Iterator<Item = (RecordId, Sighting)> {
    runs(bytes).flat_map(|run| {
        run.ids
            .iter()
            .enumerate()
            .map(move |(i, id)| (RecordId(u128::from_le_bytes(*id)), run.first.later_by(i)))
    })
}

/// Whether the chunk has the id, admitted at `horizon` or later.
pub(crate) fn contains(bytes: &[u8], id: RecordId, horizon: WindowTime) -> bool {
    runs(bytes).any(|run| run.first.at >= horizon && run.ids.contains(&id.0.to_le_bytes()))
}

fn put_varint(out: &mut [u8], value: i64) -> usize {
    let mut rest = ((value << 1) ^ (value >> 63)).cast_unsigned();
    let mut len = 0;
    while rest >= 0x80 {
        out[len] = rest as u8 | 0x80;
        rest >>= 7;
        len += 1;
    }
    out[len] = rest as u8;
    len + 1
}
