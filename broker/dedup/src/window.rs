//! One partition's window. The index only says where to look: every answer comes from comparing the
//! full id, and its time, in a chunk.

use std::fmt;
use std::ops::Range;

use weirlog_records::{Offset, Position, RecordId, Timestamp, WindowTime};

use crate::Error;
use crate::budget::Charge;
use crate::chunk::{self, Chunk, Sighting};
use crate::disk::Head;
use crate::history::History;
use crate::index::{Fingerprint, Index, Slot};
use crate::store::Lease;

/// The ids that one partition has stored lately, each with its offset and time.
///
/// An id goes through [`screen`](Self::screen) before its record is appended,
/// [`admit`](Self::admit) after, and [`stage`](Self::stage) once the record is committed.
pub struct IdWindow {
    lease: Lease,
    history: History,
    index: Index,
    horizon: WindowTime,
    loaded_stamp: Option<Position>,
    staged_stamp: Option<Position>,
    charge: Charge,
}

impl IdWindow {
    pub(crate) fn load(lease: Lease) -> Result<IdWindow, Error> {
        let head = lease.durable_head()?;
        let stamp = head.as_ref().map(|head| head.stamp);
        let chunks = head.map_or(0..0, |head| head.chunks);
        let mut history = History::starting_at(chunks.start);
        let mut index = Index::default();
        lease.read(&chunks.clone().collect::<Vec<_>>(), |number, bytes| {
            history.restore(bytes, number + 1 == chunks.end);
            let slots: Vec<_> =
                chunk::entries(bytes).map(|(id, _)| Slot::new(id, number)).collect();
            index.insert(&slots, &chunks);
        })?;
        let charge = lease.budget().charge(0);
        let horizon = WindowTime(0);
        let mut window = IdWindow {
            lease,
            history,
            index,
            horizon,
            loaded_stamp: stamp,
            staged_stamp: stamp,
            charge,
        };
        window.update_charge();
        Ok(window)
    }

    /// What was durable when the window was loaded: the ids at offsets below the stamp's, and no other.
    pub fn stamp(&self) -> Option<Position> {
        self.loaded_stamp
    }

    /// Sets `fresh` to say, for each id, that it is neither in the window nor earlier in `ids`. It
    /// remembers nothing. After an error `fresh` is empty.
    pub fn screen(&mut self, ids: &[RecordId], fresh: &mut Vec<bool>) -> Result<(), Error> {
        mark_first_copies(ids, fresh);
        let mut suspects = Vec::new();
        self.index.find(ids, &self.history.chunks(), |number, place| {
            suspects.extend(fresh[place].then_some((number, place)));
        });

        // By chunk, so that none is read twice.
        suspects.sort_unstable();
        let mut numbers: Vec<u64> = suspects.iter().map(|&(number, _)| number).collect();
        numbers.dedup();
        let mut suspects = suspects.into_iter().peekable();
        let confirmed = self.read(&numbers, |number, bytes| {
            while let Some((_, place)) = suspects.next_if(|&(suspected, _)| suspected == number) {
                fresh[place] = fresh[place] && !chunk::contains(bytes, ids[place], self.horizon);
            }
        });
        confirmed.inspect_err(|_| fresh.clear())
    }

    /// Whether to [`screen`](Self::screen) these ids is sure to read no file.
    pub fn has_at_hand(&self, ids: &[RecordId]) -> bool {
        let mut oldest = u64::MAX;
        self.index.find(ids, &self.history.chunks(), |number, _| oldest = oldest.min(number));
        oldest >= self.history.first_held()
    }

    /// Whether the node's budget has room for `count` more ids. Commits and expiry make room.
    pub fn has_room(&self, count: usize) -> bool {
        self.lease.budget().has_room(count)
    }

    /// Remembers ids whose records were appended. Offsets ascend and `at` does not decrease, from call
    /// to call too. It goes over the budget rather than forget. Of two copies of an id, the later counts.
    pub fn admit(
        &mut self,
        ids: impl IntoIterator<Item = (RecordId, Offset)>,
        at: WindowTime,
        wall: Timestamp,
    ) {
        let ids = ids.into_iter();
        let mut slots = Vec::with_capacity(ids.size_hint().0);
        self.history.extend(ids, at, wall, |id, number| slots.push(Slot::new(id, number)));
        self.index.insert(&slots, &self.history.chunks());
        self.update_charge();
    }

    /// Forgets the ids admitted at times below `before`, or below any `before` that came earlier.
    ///
    /// Each call gives back a bounded amount of memory, or all of it if no id is left, so call it now and
    /// then on an idle partition too. The next commit gives back the disk. The horizon is not stored:
    /// window time restarts from the journal, perhaps below it, and new ids would expire at once.
    pub fn expire(&mut self, before: WindowTime) {
        self.horizon = self.horizon.max(before);
        let staged = self.history.staged_chunks();
        self.history.expire(self.horizon);
        if let Some(stamp) = self.staged_stamp
            && staged.start < self.history.chunks().start.min(staged.end)
        {
            self.lease.stage(Head { stamp, chunks: self.history.staged_chunks() }, Vec::new());
        }
        self.shrink_index();
    }

    /// Forgets the ids at `from` and above. Staged ids stay: to go below them, drop the window and
    /// [`remove`](crate::IdStore::remove) it.
    pub fn truncate(&mut self, from: Offset) {
        self.history.truncate(from, |id, number| self.index.remove(Slot::new(id, number)));
        self.shrink_index();
    }

    /// Forgets the ids at these ascending offsets, and keeps those between and after. Staged ids stay.
    /// It takes time for every id since the first of them.
    pub fn forget(&mut self, offsets: &[Range<Offset>]) {
        let Some(from) = offsets.first().map(|first| first.start) else { return };
        let (mut doomed, mut kept) = (offsets.iter().peekable(), Vec::<Chunk>::new());
        for (id, sighting) in self.history.unstaged_from(from) {
            while doomed.next_if(|range| range.end <= sighting.offset).is_some() {}
            if doomed.peek().is_none_or(|range| sighting.offset < range.start) {
                while !kept.last_mut().is_some_and(|last| last.push(id, sighting)) {
                    kept.push(Chunk::default());
                }
            }
        }
        self.truncate(from);
        kept.into_iter().for_each(|chunk| self.admit_page(chunk.bytes()));
    }

    /// Hands the ids at offsets below `upto` to the next commit, with `upto` as the new stamp. A
    /// position below the last one staged is ignored.
    pub fn stage(&mut self, upto: Position) {
        if self.staged_stamp.is_some_and(|staged| upto.offset < staged.offset) {
            return;
        }
        let writes = self.history.stage(upto.offset);
        if !writes.is_empty() || self.staged_stamp != Some(upto) {
            self.staged_stamp = Some(upto);
            self.lease.stage(Head { stamp: upto, chunks: self.history.staged_chunks() }, writes);
        }
        self.update_charge();
    }

    /// How many ids wait in memory for [`stage`](Self::stage).
    pub fn unstaged(&self) -> usize {
        self.history.unstaged_ids()
    }

    /// How many admissions have not expired. It may read the oldest chunk; should that fail, the
    /// chunk's expired ids are counted too.
    pub fn len(&self) -> u64 {
        let mut ids = self.history.ids();
        let oldest: Vec<_> = self.history.chunks_older_than(self.horizon).collect();
        // The count decides nothing, and a screen that needs the chunk will report the error.
        let _ = self.read(&oldest, |_, bytes| {
            ids -= chunk::entries(bytes).filter(|(_, sighting)| sighting.at < self.horizon).count();
        });
        ids as u64
    }

    /// The same with no read, and so with the oldest chunk's expired ids.
    pub fn rough_len(&self) -> u64 {
        self.history.ids() as u64
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where and when the id was last admitted, if it is in the window.
    pub fn lookup(&mut self, id: RecordId) -> Result<Option<Sighting>, Error> {
        let mut numbers = Vec::new();
        self.index.find(&[id], &self.history.chunks(), |number, _| numbers.push(number));
        numbers.sort_unstable();
        numbers.dedup();
        let mut latest = None;
        self.read(&numbers, |_, bytes| {
            let copies = chunk::entries(bytes)
                .filter(|&(other, sighting)| other == id && sighting.at >= self.horizon);
            latest = copies.last().map(|(_, sighting)| sighting).or(latest);
        })?;
        Ok(latest)
    }

    /// Visits the chunks with these ascending numbers, wherever they are.
    fn read(&self, numbers: &[u64], mut visit: impl FnMut(u64, &[u8])) -> Result<(), Error> {
        let (stored, held) =
            numbers.split_at(numbers.partition_point(|&number| number < self.history.first_held()));
        self.lease.read(stored, &mut visit)?;
        held.iter().for_each(|&number| visit(number, self.history.held(number)));
        Ok(())
    }

    fn shrink_index(&mut self) {
        self.index.shrink(
            &self.history.chunks(),
            self.history.ids(),
            self.lease.budget().is_tight(),
        );
        self.update_charge();
    }

    fn update_charge(&mut self) {
        self.charge.set(self.history.heap_bytes() + self.index.heap_bytes());
    }
}

impl fmt::Debug for IdWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdWindow")
            .field("chunks", &self.history.chunks())
            .field("horizon", &self.horizon)
            .field("staged", &self.staged_stamp)
            .finish_non_exhaustive()
    }
}

/// Sets `first` to say, for each id, that no equal one comes before it.
fn mark_first_copies(ids: &[RecordId], first: &mut Vec<bool>) {
    let places = (ids.len() * 4).next_power_of_two();
    let mut seen: Vec<Option<&RecordId>> = vec![None; places];
    first.clear();
    first.extend(ids.iter().map(|id| {
        let mut place = Fingerprint::of(*id).place(places);
        while let Some(other) = seen[place] {
            if other == id {
                return false;
            }
            place = (place + 1) & (places - 1);
        }
        seen[place] = Some(id);
        true
    }));
}
