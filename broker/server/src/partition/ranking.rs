//! Finds the records that lose within their groups, in bounded memory.
//!
//! Each record is one slot. Sorted, a group's slots can be judged one by one, so slots that outgrow the
//! buffer are written out in sorted runs and merged. A record that loses among those before it would
//! lose among all, so the losers are dropped before a run is written.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use bytes::{Buf, BufMut};
use siphasher::sip128::SipHasher13;
use weirlog_log::Scratch;
use weirlog_records::Offset;

use super::PartitionError;

const SLOT_BYTES: usize = size_of::<Slot>();
/// The most slots that are read or written at once.
const IO_SLOTS: usize = 8192;

/// A record's part in its group.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The plugin cannot read it, so it stays. So does a tombstone after it, or it would come back.
    Unread,
    /// It removes all that came before it.
    Tombstone,
    /// It stays if fewer than `keep` of those that stay outrank it.
    Rival { rank: i64, keep: u32 },
}

/// Hears of each record that loses, and its size.
pub(super) trait Loss: FnMut(Offset, u32) {}
impl<F: FnMut(Offset, u32)> Loss for F {}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot {
    /// A hash under the cluster's secret, so that no producer can make two groups collide.
    group: [u64; 2],
    rank: i64,
    offset: Offset,
    /// One of the two roles below, or else `keep` more than those.
    role: u32,
    size_bytes: u32,
}

const UNREAD: u32 = 0;
const TOMBSTONE: u32 = 1;

impl Ord for Slot {
    /// The unread come first, then the tombstones from the latest, and then the rivals from the best.
    fn cmp(&self, other: &Slot) -> Ordering {
        let place = |it: &Slot| (it.role.min(TOMBSTONE + 1), Reverse((it.rank, it.offset)));
        self.group.cmp(&other.group).then_with(|| place(self).cmp(&place(other)))
    }
}

impl PartialOrd for Slot {
    fn partial_cmp(&self, other: &Slot) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Slot {
    fn write(&self, out: &mut Vec<u8>) {
        self.group.iter().for_each(|half| out.put_u64_le(*half));
        out.put_i64_le(self.rank);
        out.put_i64_le(self.offset.0);
        out.put_u32_le(self.role);
        out.put_u32_le(self.size_bytes);
    }

    fn read(mut bytes: &[u8]) -> Slot {
        Slot {
            group: [bytes.get_u64_le(), bytes.get_u64_le()],
            rank: bytes.get_i64_le(),
            offset: Offset(bytes.get_i64_le()),
            role: bytes.get_u32_le(),
            size_bytes: bytes.get_u32_le(),
        }
    }
}

/// Judges slots in their sorted order.
#[derive(Default)]
struct Referee {
    /// The tombstones below this offset go.
    purged: Offset,
    /// Whether a tombstone has stayed only because it is too young.
    has_young_tombstone: bool,
    group: Option<[u64; 2]>,
    first_unread: Option<Offset>,
    last_tombstone: Option<Offset>,
    survivors: u32,
}

impl Referee {
    fn stays(&mut self, slot: &Slot) -> bool {
        if self.group.replace(slot.group) != Some(slot.group) {
            (self.first_unread, self.last_tombstone, self.survivors) = (None, None, 0);
        }
        match slot.role {
            UNREAD => {
                self.first_unread = Some(slot.offset);
                true
            }
            _ if self.last_tombstone > Some(slot.offset) => false,
            TOMBSTONE => {
                self.last_tombstone = Some(slot.offset);
                let is_held = self.first_unread.is_some_and(|unread| unread < slot.offset);
                self.has_young_tombstone |= !is_held && slot.offset >= self.purged;
                is_held || slot.offset >= self.purged
            }
            role => {
                let stays = self.survivors < role - TOMBSTONE;
                self.survivors += u32::from(stays);
                stays
            }
        }
    }
}

pub(super) struct Ranking {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    most: usize,
    scratch: Scratch,
    runs: Vec<Run>,
}

/// Sorted slots in the scratch file, and those of them that have been read.
struct Run {
    unread: Range<u64>,
    /// The CRC of all its bytes, and of those read so far. A flipped bit must not cost a record.
    crcs: (u32, u32),
    buffer: Vec<u8>,
    at: usize,
}

impl Ranking {
    pub fn new(secret: &[u8; 16], max_bytes: usize, scratch: Scratch) -> Ranking {
        let (hasher, most) = (SipHasher13::new_with_key(secret), (max_bytes / SLOT_BYTES).max(4));
        Ranking { hasher, slots: Vec::new(), most, scratch, runs: Vec::new() }
    }

    /// Adds the record after the last. It blocks.
    pub fn push(
        &mut self,
        (group, role): (&[u8], Role),
        (offset, size_bytes): (Offset, u32),
        lose: impl Loss,
        pace: &impl Fn(usize) -> Result<(), PartitionError>,
    ) -> Result<(), PartitionError> {
        if self.slots.len() == self.slots.capacity() {
            self.thin(lose);
            let held = self.slots.len();
            if held > self.most / 2 && self.slots.capacity() >= self.most {
                self.spill(pace)?;
            } else {
                // An outgrown buffer stays resident for a while, so only a small one is outgrown.
                let room = if 4 * held > self.most / 8 { self.most } else { (4 * held).max(4) };
                self.slots.reserve_exact(room - held);
            }
        }
        let (role, rank) = match role {
            Role::Unread => (UNREAD, 0),
            Role::Tombstone => (TOMBSTONE, 0),
            Role::Rival { rank, keep } => (TOMBSTONE.saturating_add(keep.max(1)), rank),
        };
        let group = self.hasher.hash(group).as_u64().into();
        self.slots.push(Slot { group, rank, offset, role, size_bytes });
        Ok(())
    }

    /// Finds the rest of the losers, among them the tombstones below `purged`. Says whether a
    /// tombstone is left for a later pass to remove. It blocks.
    pub fn finish(
        mut self,
        purged: Offset,
        mut lose: impl Loss,
        pace: &impl Fn(usize) -> Result<(), PartitionError>,
    ) -> Result<bool, PartitionError> {
        let mut referee = Referee { purged, ..Referee::default() };
        self.thin(&mut lose);
        if !self.runs.is_empty() {
            self.spill(pace)?;
            self.slots = Vec::new();
        }
        let mut judge = |slot: &Slot| {
            if !referee.stays(slot) {
                lose(slot.offset, slot.size_bytes);
            }
        };
        self.slots.iter().for_each(&mut judge);

        let read_bytes = (self.most / self.runs.len().max(1)).clamp(1, IO_SLOTS) * SLOT_BYTES;
        let mut next = |run: &mut Run| run.next(&mut self.scratch, read_bytes, pace);
        let mut heads = BinaryHeap::new();
        for (index, run) in self.runs.iter_mut().enumerate() {
            heads.extend(next(run)?.map(|slot| Reverse((slot, index))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((slot, index)) = &mut *head;
            judge(slot);
            match next(&mut self.runs[*index])? {
                Some(following) => *slot = following,
                None => drop(PeekMut::pop(head)),
            }
        }
        Ok(referee.has_young_tombstone)
    }

    /// Sorts the buffer, and drops the slots that lose within it.
    fn thin(&mut self, mut lose: impl Loss) {
        self.slots.sort_unstable();
        let mut referee = Referee::default();
        for lost in self.slots.extract_if(.., |slot| !referee.stays(slot)) {
            lose(lost.offset, lost.size_bytes);
        }
    }

    fn spill(
        &mut self,
        pace: &impl Fn(usize) -> Result<(), PartitionError>,
    ) -> Result<(), PartitionError> {
        let (start, mut crc, mut bytes) = (self.scratch.size_bytes(), 0, Vec::new());
        for slots in self.slots.chunks(IO_SLOTS) {
            bytes.clear();
            slots.iter().for_each(|slot| slot.write(&mut bytes));
            pace(bytes.len())?;
            self.scratch.append(&bytes)?;
            crc = crc32c::crc32c_append(crc, &bytes);
        }
        let unread = start..self.scratch.size_bytes();
        self.runs.push(Run { unread, crcs: (crc, 0), buffer: Vec::new(), at: 0 });
        self.slots.clear();
        Ok(())
    }
}

impl Run {
    fn next(
        &mut self,
        scratch: &mut Scratch,
        read_bytes: usize,
        pace: &impl Fn(usize) -> Result<(), PartitionError>,
    ) -> Result<Option<Slot>, PartitionError> {
        if self.at == self.buffer.len() {
            if self.unread.is_empty() {
                let damaged = "the pass's scratch file does not match its CRC";
                return match self.crcs.0 == self.crcs.1 {
                    true => Ok(None),
                    false => Err(PartitionError::Unavailable(damaged.to_owned())),
                };
            }
            let size_bytes = (self.unread.end - self.unread.start).min(read_bytes as u64);
            self.buffer.resize(size_bytes as usize, 0);
            pace(self.buffer.len())?;
            scratch.read(&mut self.buffer, self.unread.start)?;
            self.crcs.1 = crc32c::crc32c_append(self.crcs.1, &self.buffer);
            (self.unread.start, self.at) = (self.unread.start + size_bytes, 0);
        }
        self.at += SLOT_BYTES;
        Ok(Some(Slot::read(&self.buffer[self.at - SLOT_BYTES..])))
    }
}
