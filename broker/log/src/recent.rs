//! A leader's uncommitted writes, packed for its followers, so that one who keeps up costs no read.
//!
//! It is only a cache: a write for which there is no room is left out, and is read from the files.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use weirlog_records::Offset;

use crate::Log;
use crate::transfer::Packing;

/// An allowance for a write's place in the queue.
const OVERHEAD_BYTES: usize = 128;

/// The memory that is left for recent writes. Clones share it.
#[derive(Clone, Debug)]
pub struct Room(Arc<AtomicUsize>);

impl Room {
    /// This much in all.
    pub fn new(bytes: usize) -> Room {
        Room(Arc::new(AtomicUsize::new(bytes)))
    }
}

#[derive(Debug)]
pub(crate) struct Recent {
    room: Room,
    /// By ascending offset.
    writes: VecDeque<(Range<Offset>, Bytes)>,
}

impl Recent {
    pub fn keep(&mut self, offsets: Range<Offset>, write: Packing<'_>) {
        let len = write.size_bytes();
        let take = |left: usize| left.checked_sub(len + OVERHEAD_BYTES);
        if self.room.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
            let mut packed = Vec::with_capacity(len);
            write.put(&mut packed);
            self.writes.push_back((offsets, packed.into()));
        }
    }

    pub fn forget_below(&mut self, end: Offset) {
        while let Some((_, packed)) = self.writes.pop_front_if(|(offsets, ..)| offsets.end <= end) {
            self.room.0.fetch_add(packed.len() + OVERHEAD_BYTES, Ordering::Relaxed);
        }
        if self.writes.is_empty() {
            self.writes.shrink_to(8);
        }
    }
}

impl Drop for Recent {
    fn drop(&mut self) {
        self.forget_below(Offset(i64::MAX));
    }
}

impl Log {
    /// Has later writes stay in memory until they are committed, or with no room, none at all.
    pub fn keep_recent(&mut self, room: Option<&Room>) {
        let kept = self.recent.take();
        self.recent = room.map(|room| {
            kept.unwrap_or_else(|| Recent { room: room.clone(), writes: VecDeque::new() })
        });
    }

    /// The unbroken run of writes in memory that starts at `from`, as [`pack`](crate::transfer::pack)
    /// gives them.
    pub fn recent(&self, from: Offset) -> impl Iterator<Item = &Bytes> {
        let later = self.recent.iter().flat_map(move |Recent { writes, .. }| {
            writes.range(writes.partition_point(|(offsets, ..)| offsets.start < from)..)
        });
        later.scan(from, |next, (offsets, packed)| {
            (std::mem::replace(next, offsets.end) == offsets.start).then_some(packed)
        })
    }
}
