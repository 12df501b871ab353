//! The index from an id's fingerprint to the chunks that may hold it. It can name a wrong chunk, but
//! never leaves out a right one.
//!
//! The low bits of a fingerprint choose a segment, by linear hashing, and the high bits a home in it.
//! A segment keeps its slots in order, each at its home or in an unbroken row after it. Each segment
//! is resized alone, in one pass, so no step costs more than a few thousand slots.

use std::ops::Range;

use allocator_api2::alloc::System;
use weirlog_records::RecordId;

/// A slot is a 40-bit fingerprint above the low 24 bits of a chunk's number.
const CHUNK_BITS: u32 = 24;
const CHUNK_MASK: u64 = (1 << CHUNK_BITS) - 1;
/// Sorts after every slot, so a search needs no other test to stop at a gap.
const EMPTY: u64 = u64::MAX;

/// The mean number of slots in a segment above which one is split, and below which two are merged.
const SPLIT_SLOTS: usize = 4096;
const MERGE_SLOTS: usize = 1024;
/// The most segments that one call of [`Index::shrink`] rebuilds.
const SHRINK_STEPS: usize = 32;
/// How many ids ahead the cache lines of a batch are fetched.
const LOOKAHEAD_IDS: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    #[inline]
    pub(crate) fn of(id: RecordId) -> Fingerprint {
        // Ids are uniform already. Mixing costs one multiplication, and keeps ids that are not
        // (a counter, in a test or a simulation) from sharing one home.
        let mixed = ((id.0 >> 64) as u64 ^ id.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Fingerprint((mixed >> CHUNK_BITS).min((EMPTY >> CHUNK_BITS) - 1))
    }

    /// Its place among `places`, of which there are at most 2^32. It keeps fingerprints in order.
    pub(crate) fn place(self, places: usize) -> usize {
        (((self.0 >> 8) * places as u64) >> 32) as usize
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Slot(u64);

impl Slot {
    #[inline]
    pub(crate) fn new(id: RecordId, chunk: u64) -> Slot {
        Slot((Fingerprint::of(id).0 << CHUNK_BITS) | (chunk & CHUNK_MASK))
    }
}

fn fingerprint(slot: u64) -> Fingerprint {
    Fingerprint(slot >> CHUNK_BITS)
}

/// The first chunk from `start` on that the slot can mean.
fn chunk_from(start: u64, slot: u64) -> u64 {
    start + (slot.wrapping_sub(start) & CHUNK_MASK)
}

/// A large index is mostly outside the processor's caches. A plain load would fetch the line too, but
/// would hold up the work on earlier ids until it came.
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "stable Rust has no safe prefetch")]
fn prefetch(slot: *const u64) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is only a hint.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(slot.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_slot: *const u64) {}

struct Segment {
    /// One for each home, and a few more for the last row to run into. Segments grow through every
    /// size, so an allocator that keeps sizes apart, as mimalloc does, would hold twice their memory.
    slots: allocator_api2::vec::Vec<u64, System>,
    homes: usize,
    used: usize,
}

impl Default for Segment {
    fn default() -> Segment {
        Segment { slots: allocator_api2::vec::Vec::new_in(System), homes: 0, used: 0 }
    }
}

impl Segment {
    /// Builds a segment that is two thirds full, or has `max_homes` if that is less.
    fn build(sorted: &[u64], max_homes: usize) -> Segment {
        let homes = (sorted.len() * 3 / 2 + 8).min(max_homes);
        let slots = allocator_api2::vec![in System; EMPTY; homes + (homes / 8).min(32)];
        let mut segment = Segment { slots, homes, used: sorted.len() };
        let mut next = 0;
        for &slot in sorted {
            let place = fingerprint(slot).place(homes).max(next);
            match segment.slots.get_mut(place) {
                Some(empty) => *empty = slot,
                None => segment.extend(slot),
            }
            next = place + 1;
        }
        segment
    }

    #[cold]
    fn extend(&mut self, slot: u64) {
        self.slots.reserve_exact(8);
        self.slots.push(slot);
        self.slots.extend([EMPTY; 7]);
    }

    fn is_full(&self) -> bool {
        self.used * 6 >= self.homes * 5
    }

    /// The place of the first slot that is not less than this one.
    fn seek(&self, slot: u64) -> usize {
        let mut place = fingerprint(slot).place(self.homes);
        // The lesser slots come first, so counting finds their end with no branch to mispredict.
        while let Some(line) = self.slots[place..].first_chunk::<8>() {
            let lesser = line.iter().filter(|&&other| other < slot).count();
            place += lesser;
            if lesser < line.len() {
                return place;
            }
        }
        place + self.slots[place..].iter().take_while(|&&other| other < slot).count()
    }

    fn insert(&mut self, mut slot: u64) {
        self.used += 1;
        // Carrying the greater of each pair along sorts the row without a branch to mispredict.
        for other in &mut self.slots[fingerprint(slot).place(self.homes)..] {
            (*other, slot) = (slot.min(*other), slot.max(*other));
            if slot == EMPTY {
                return;
            }
        }
        self.extend(slot);
    }

    fn remove(&mut self, slot: u64) {
        let mut gap = self.seek(slot);
        if self.slots.get(gap) != Some(&slot) {
            return;
        }
        self.used -= 1;
        while let Some(&next) = self.slots.get(gap + 1)
            && next != EMPTY
            && fingerprint(next).place(self.homes) <= gap
        {
            self.slots[gap] = next;
            gap += 1;
        }
        self.slots[gap] = EMPTY;
    }

    /// The slots that name one of `chunks` and that `keep` wants, in order.
    fn live(&self, chunks: &Range<u64>, keep: impl Fn(u64) -> bool) -> Vec<u64> {
        let mut live = vec![0; self.used + 1];
        let mut len = 0;
        for &slot in &self.slots {
            live[len] = slot;
            len += usize::from(
                (slot != EMPTY) & (chunk_from(chunks.start, slot) < chunks.end) & keep(slot),
            );
        }
        live.truncate(len);
        live
    }
}

/// Methods take `chunks`, the numbers of the chunks that the window still has. A slot that names
/// another is dead: searches pass over it, and it goes when its segment is next rebuilt.
#[derive(Default)]
pub(crate) struct Index {
    segments: Vec<Segment>,
    /// Slots in use, dead ones too.
    used: usize,
    /// Slots allocated.
    capacity: usize,
    next_to_shrink: usize,
}

impl Index {
    pub(crate) fn heap_bytes(&self) -> usize {
        self.capacity * size_of::<u64>() + self.segments.capacity() * size_of::<Segment>()
    }

    fn segment_of(&self, print: Fingerprint) -> usize {
        let mask = self.segments.len().next_power_of_two() - 1;
        let split = print.0 as usize & mask;
        std::hint::select_unpredictable(split < self.segments.len(), split, split & (mask >> 1))
    }

    /// Starts to fetch the cache lines that a search for this fingerprint, or its insertion, will need.
    fn prefetch(&self, print: Fingerprint) {
        let segment = &self.segments[self.segment_of(print)];
        let home = segment.slots.as_ptr().wrapping_add(print.place(segment.homes));
        prefetch(home);
        prefetch(home.wrapping_add(8));
    }

    /// Calls `found` with each of `chunks` that may hold one of the ids, and that id's place.
    pub(crate) fn find(
        &self,
        ids: &[RecordId],
        chunks: &Range<u64>,
        mut found: impl FnMut(u64, usize),
    ) {
        if self.segments.is_empty() {
            return;
        }
        ids.iter().take(LOOKAHEAD_IDS).for_each(|&id| self.prefetch(Fingerprint::of(id)));
        for (place, &id) in ids.iter().enumerate() {
            if let Some(&later) = ids.get(place + LOOKAHEAD_IDS) {
                self.prefetch(Fingerprint::of(later));
            }
            let print = Fingerprint::of(id);
            let segment = &self.segments[self.segment_of(print)];
            let row = &segment.slots[segment.seek(print.0 << CHUNK_BITS)..];
            for &slot in row.iter().take_while(|&&slot| fingerprint(slot).0 == print.0) {
                let named = (chunk_from(chunks.start, slot)..chunks.end).step_by(1 << CHUNK_BITS);
                named.for_each(|number| found(number, place));
            }
        }
    }

    pub(crate) fn insert(&mut self, slots: &[Slot], chunks: &Range<u64>) {
        if self.segments.is_empty() && !slots.is_empty() {
            self.segments = vec![Segment::default()];
        }
        slots.iter().take(LOOKAHEAD_IDS).for_each(|slot| self.prefetch(fingerprint(slot.0)));
        for (place, &Slot(slot)) in slots.iter().enumerate() {
            if let Some(later) = slots.get(place + LOOKAHEAD_IDS) {
                self.prefetch(fingerprint(later.0));
            }
            let number = self.segment_of(fingerprint(slot));
            if self.segments[number].is_full() {
                self.rebuild(number, chunks, usize::MAX);
            }
            self.edit(number, |segment| segment.insert(slot));
            if self.used > self.segments.len() * SPLIT_SLOTS {
                self.split(chunks);
            }
        }
    }

    pub(crate) fn remove(&mut self, slot: Slot) {
        self.edit(self.segment_of(fingerprint(slot.0)), |segment| segment.remove(slot.0));
    }

    /// Gives back memory, a bounded amount at each call, given that `chunks` hold `ids` ids. While ids
    /// keep coming, insertion clears dead slots and this does nothing, unless memory is `tight`.
    pub(crate) fn shrink(&mut self, chunks: &Range<u64>, ids: usize, tight: bool) {
        if ids == 0 {
            *self = Index::default();
            return;
        }
        for _ in 0..SHRINK_STEPS {
            if self.segments.len() > 1 && self.used < self.segments.len() * MERGE_SLOTS {
                self.merge(chunks);
            } else if self.used.saturating_sub(ids) > self.used / if tight { 64 } else { 4 } {
                let number = self.next_to_shrink % self.segments.len();
                self.rebuild(number, chunks, self.segments[number].homes);
                self.next_to_shrink = number + 1;
            } else {
                return;
            }
        }
    }

    /// Changes a segment and keeps the totals right.
    fn edit(&mut self, number: usize, change: impl FnOnce(&mut Segment)) {
        let segment = &mut self.segments[number];
        let (used, capacity) = (segment.used, segment.slots.capacity());
        change(segment);
        self.used = self.used + segment.used - used;
        self.capacity = self.capacity + segment.slots.capacity() - capacity;
    }

    fn replace(&mut self, number: usize, sorted: &[u64], max_homes: usize) {
        self.edit(number, |segment| {
            // Freed first, so that the allocator can use the space again.
            *segment = Segment::default();
            *segment = Segment::build(sorted, max_homes);
        });
    }

    fn rebuild(&mut self, number: usize, chunks: &Range<u64>, max_homes: usize) {
        let live = self.segments[number].live(chunks, |_| true);
        self.replace(number, &live, max_homes);
    }

    fn split(&mut self, chunks: &Range<u64>) {
        let new = self.segments.len();
        let bit = 1 << new.ilog2();
        let moves = |slot| fingerprint(slot).0 as usize & bit != 0;
        let old = &self.segments[new - bit];
        let (staying, moving) = (old.live(chunks, |slot| !moves(slot)), old.live(chunks, moves));
        self.segments.push(Segment::default());
        self.replace(new - bit, &staying, usize::MAX);
        self.replace(new, &moving, usize::MAX);
    }

    fn merge(&mut self, chunks: &Range<u64>) {
        let last = self.segments.len() - 1;
        let kept = last - (1 << last.ilog2());
        let mut live = self.segments[kept].live(chunks, |_| true);
        live.extend(self.segments[last].live(chunks, |_| true));
        // The stable sort finds the two runs and merges them in one pass.
        live.sort();
        self.edit(last, |segment| *segment = Segment::default());
        self.segments.pop();
        self.segments.shrink_to(last.next_power_of_two() * 2);
        self.replace(kept, &live, usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_found_when_their_numbers_pass_what_a_slot_can_hold() {
        let wrap = 1 << CHUNK_BITS;
        let ids = [RecordId(1), RecordId(2)];
        let mut index = Index::default();
        index.insert(
            &[Slot::new(ids[0], wrap - 1), Slot::new(ids[1], wrap + 1)],
            &(wrap - 1..wrap + 2),
        );
        let find = |chunks| {
            let mut found = Vec::new();
            index.find(&ids, &chunks, |number, place| found.push((place, number)));
            found
        };
        assert_eq!(find(wrap - 1..wrap + 2), [(0, wrap - 1), (1, wrap + 1)]);
        assert_eq!(find(wrap..wrap + 2), [(1, wrap + 1)]);
        assert_eq!(find(0..wrap + 2), [(0, wrap - 1), (1, 1), (1, wrap + 1)]);
    }
}
