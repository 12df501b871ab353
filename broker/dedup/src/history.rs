//! A window's chunks, numbered in order of arrival without a gap. Each has a summary here. The newest
//! are here whole: the last one, which takes new ids, and all that have ids not yet staged.

use std::collections::VecDeque;
use std::ops::Range;

use weirlog_records::{Offset, RecordId, Timestamp, WindowTime};

use crate::chunk::{self, Chunk, MAX_CHUNK_BYTES, Sighting};

/// Enough to expire a chunk without reading it.
#[derive(Clone, Copy)]
struct Summary {
    ids: usize,
    earliest: WindowTime,
    latest: WindowTime,
}

impl Summary {
    const EMPTY: Summary =
        Summary { ids: 0, earliest: WindowTime(u64::MAX), latest: WindowTime(0) };

    fn with(self, ids: usize, at: WindowTime) -> Summary {
        Summary {
            ids: self.ids + ids,
            earliest: self.earliest.min(at),
            latest: self.latest.max(at),
        }
    }

    fn of(bytes: &[u8]) -> Summary {
        chunk::entries(bytes)
            .fold(Summary::EMPTY, |summary, (_, sighting)| summary.with(1, sighting.at))
    }
}

#[derive(Default)]
pub(crate) struct History {
    first: u64,
    summaries: VecDeque<Summary>,
    /// The newest chunks. None is empty.
    held: VecDeque<Chunk>,
    /// How many ids of the first held chunk are staged. No later one has any that is.
    staged_ids: usize,
    ids: usize,
    unstaged_ids: usize,
}

impl History {
    pub(crate) fn starting_at(first: u64) -> History {
        History { first, ..History::default() }
    }

    /// Adds the next chunk that was found on disk. The last is held, so that new ids fill it up.
    pub(crate) fn restore(&mut self, bytes: &[u8], is_last: bool) {
        let summary = Summary::of(bytes);
        self.summaries.push_back(summary);
        self.ids += summary.ids;
        if is_last {
            self.held.push_back(Chunk::prefix(bytes, summary.ids));
            self.staged_ids = summary.ids;
        }
    }

    pub(crate) fn chunks(&self) -> Range<u64> {
        self.first..self.first + self.summaries.len() as u64
    }

    /// The chunks that have a staged id.
    pub(crate) fn staged_chunks(&self) -> Range<u64> {
        self.first..self.first_held() + u64::from(self.staged_ids > 0)
    }

    /// The chunks with ids from before `horizon`. Once expiry has run, that is one at most.
    pub(crate) fn chunks_older_than(&self, horizon: WindowTime) -> Range<u64> {
        self.first
            ..self.first
                + self.summaries.iter().take_while(|summary| summary.earliest < horizon).count()
                    as u64
    }

    pub(crate) fn first_held(&self) -> u64 {
        self.chunks().end - self.held.len() as u64
    }

    pub(crate) fn held(&self, number: u64) -> &[u8] {
        self.held[(number - self.first_held()) as usize].bytes()
    }

    /// The ids in all chunks, with those of the oldest that have expired.
    pub(crate) fn ids(&self) -> usize {
        self.ids
    }

    pub(crate) fn unstaged_ids(&self) -> usize {
        self.unstaged_ids
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.summaries.capacity() * size_of::<Summary>()
            + self.held.capacity() * size_of::<Chunk>()
            + self
                .held
                .back()
                .map_or(0, |last| (self.held.len() - 1) * MAX_CHUNK_BYTES + last.heap_bytes())
    }

    /// Adds ids that share their times, and tells `added` of each and of its chunk.
    pub(crate) fn extend(
        &mut self,
        ids: impl Iterator<Item = (RecordId, Offset)>,
        at: WindowTime,
        wall: Timestamp,
        mut added: impl FnMut(RecordId, u64),
    ) {
        let mut ids = ids.peekable();
        while ids.peek().is_some() {
            let end = self.chunks().end;
            if let (Some(last), Some(summary)) = (self.held.back_mut(), self.summaries.back_mut()) {
                while let Some((id, _)) =
                    ids.next_if(|&(id, offset)| last.push(id, Sighting { offset, at, wall }))
                {
                    added(id, end - 1);
                }
                let count = last.len() - summary.ids;
                if count > 0 {
                    *summary = summary.with(count, at);
                    self.ids += count;
                    self.unstaged_ids += count;
                }
            }
            if ids.peek().is_some() {
                // Most windows that have filled no chunk lately are slow ones, and there may be thousands.
                self.held.push_back(if self.held.len() > 1 {
                    Chunk::preallocated()
                } else {
                    Chunk::default()
                });
                self.summaries.push_back(Summary::EMPTY);
            }
        }
    }

    /// Drops the oldest chunks, as far as all their ids are from before `horizon`.
    pub(crate) fn expire(&mut self, horizon: WindowTime) {
        while let Some(summary) = self.summaries.pop_front_if(|summary| summary.latest < horizon) {
            if self.held.len() > self.summaries.len() {
                self.held.pop_front();
                self.unstaged_ids -= summary.ids - std::mem::take(&mut self.staged_ids);
            }
            self.first += 1;
            self.ids -= summary.ids;
        }
        self.release_spare_room();
    }

    /// Removes the unstaged ids at `from` and above, and tells `removed` of each and of its chunk.
    pub(crate) fn truncate(&mut self, from: Offset, mut removed: impl FnMut(RecordId, u64)) {
        while let Some(last) = self.held.pop_back() {
            self.summaries.pop_back();
            let kept =
                ids_below(&last, if self.held.is_empty() { self.staged_ids } else { 0 }, from);
            chunk::entries(last.bytes())
                .skip(kept)
                .for_each(|(id, _)| removed(id, self.chunks().end));
            self.ids -= last.len() - kept;
            self.unstaged_ids -= last.len() - kept;
            if kept > 0 {
                let rest = Chunk::prefix(last.bytes(), kept);
                self.summaries.push_back(Summary::of(rest.bytes()));
                self.held.push_back(rest);
                break;
            }
        }
        self.release_spare_room();
    }

    /// The unstaged ids at `from` and above, oldest first.
    pub(crate) fn unstaged_from(&self, from: Offset) -> impl Iterator<Item = (RecordId, Sighting)> {
        let first = self.held.partition_point(|chunk| chunk.last_offset() < from);
        let ids = self.held.range(first..).flat_map(|chunk| chunk::entries(chunk.bytes()));
        let unstaged = ids.skip(if first == 0 { self.staged_ids } else { 0 });
        unstaged.skip_while(move |(_, sighting)| sighting.offset < from)
    }

    /// Marks the ids below `upto` as staged, and returns the chunks to write for them. A chunk that has
    /// other ids too, or may get more, is copied as far as it is staged, and written again later.
    pub(crate) fn stage(&mut self, upto: Offset) -> Vec<(u64, Chunk)> {
        let mut writes = Vec::new();
        while let Some(oldest) = self.held.front() {
            let number = self.first_held();
            let staged = ids_below(oldest, self.staged_ids, upto);
            let added = staged - self.staged_ids;
            self.unstaged_ids -= added;
            if staged < oldest.len() || self.held.len() == 1 {
                writes.extend((added > 0).then(|| (number, Chunk::prefix(oldest.bytes(), staged))));
                self.staged_ids = staged;
                break;
            }
            writes.extend(self.held.pop_front().filter(|_| added > 0).map(|whole| (number, whole)));
            self.staged_ids = 0;
        }
        self.release_spare_room();
        writes
    }

    fn release_spare_room(&mut self) {
        if self.summaries.len() * 4 < self.summaries.capacity() {
            self.summaries.shrink_to(self.summaries.len() * 2);
        }
        if self.held.len() * 4 < self.held.capacity() {
            self.held.shrink_to(self.held.len() * 2);
        }
    }
}

/// How many of the chunk's ids lie below `offset`, given that the first `known` count as doing so.
fn ids_below(chunk: &Chunk, known: usize, offset: Offset) -> usize {
    if chunk.last_offset() < offset {
        return chunk.len();
    }
    known
        + chunk::entries(chunk.bytes())
            .skip(known)
            .take_while(|(_, sighting)| sighting.offset < offset)
            .count()
}
