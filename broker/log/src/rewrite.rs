//! Replaces a run of old segments with one that holds some of their records.
//!
//! The new segment is a draft under temporary names until the checkpoint lists it. That write is the
//! one step that counts: before it a crash leaves the old segments, and after it recovery finishes the swap.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{Batch, Offset, Timestamp};

use crate::checkpoint::{Head, Manifest};
use crate::disk::Access;
use crate::folder::{Folder, Handle, Trash, numbered};
use crate::segment::{Extent, LOG, SPARSE_EXTENSIONS, Segment};
use crate::{Entry, Log, LogError};

const WRITE_BYTES: usize = 1 << 20;
/// A draft is synced as it grows, so that the sync at its end is short.
const SYNC_BYTES: u64 = 8 << 20;

/// How far one log's own files are compacted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compacted {
    /// No record is left that a record below this offset supersedes.
    pub end: Offset,
    /// No tombstone is left below this offset.
    pub first_tombstone: Offset,
}

impl Compacted {
    /// What holds for a log with records from both.
    pub fn least(self, other: Compacted) -> Compacted {
        let first_tombstone = self.first_tombstone.min(other.first_tombstone);
        Compacted { end: self.end.min(other.end), first_tombstone }
    }
}

/// Names the temporary files of one rewrite. The number keeps a later one's from being taken for them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Draft {
    base: Offset,
    number: u64,
}

impl Draft {
    const MARK: &str = ".draft";

    fn file(self, extension: &str) -> String {
        format!("{}{}{}", self.final_file(extension), Draft::MARK, self.number)
    }

    fn final_file(self, extension: &str) -> String {
        numbered(self.base.0 as u64, extension)
    }

    pub fn is_one(name: &str) -> bool {
        name.contains(Draft::MARK)
    }

    /// Gives its files their real names, if they are among `names`.
    pub fn finish(self, folder: &Folder, names: &[String]) -> Result<(), LogError> {
        for extension in SPARSE_EXTENSIONS.iter().filter(|e| names.contains(&self.file(e))) {
            // The checkpoint that lists it may not be on disk yet.
            folder.sync()?;
            folder.rename(&self.file(extension), &self.final_file(extension))?;
        }
        Ok(())
    }
}

/// A segment that is being written below the floor. It needs no access to the log.
#[derive(Debug)]
pub struct Rewrite {
    folder: Folder,
    draft: Draft,
    segment: Segment,
    file: Option<Handle>,
    unwritten: Vec<u8>,
    /// Whether a checkpoint may list it, so that its files must stay.
    is_listed: bool,
}

/// A rewrite that the checkpoint on disk lists, and the log in memory must follow.
#[derive(Debug)]
pub struct Swap {
    offsets: Range<Offset>,
    head: Head,
    new: Option<Extent>,
}

/// What a swap is to say besides.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// It replaces the segments up to `end`, and the log is then compacted this far.
    Compacted {
        /// The end of the last segment that it replaces.
        end: Offset,
        /// How far the log is compacted.
        compacted: Compacted,
    },
    /// It fills the log's gap up to `end`.
    Copied {
        /// Where the gap begins afterwards.
        end: Offset,
        /// How far the log that it came from was compacted.
        compacted: Compacted,
        /// When that log last took a dead letter.
        last_dead_letter: Timestamp,
        /// The time.
        now: Timestamp,
    },
}

impl Rewrite {
    /// The size of its batches.
    pub fn size_bytes(&self) -> u64 {
        self.segment.extent.log_bytes
    }

    /// Whether its indexes can name this offset.
    pub fn reaches(&self, offset: Offset) -> bool {
        offset - self.draft.base <= i64::from(i32::MAX)
    }

    /// Adds the next batch.
    pub fn push(&mut self, batch: &Batch<'_>) -> Result<(), LogError> {
        let header = batch.header();
        assert!(header.base_offset >= self.segment.extent.end, "a segment's batches ascend");
        self.unwritten.extend(header.encode());
        self.unwritten.extend_from_slice(batch.payload());
        self.segment.note(&self.folder, &Entry::outlined_by(header), 0, Some(header));
        if self.unwritten.len() >= WRITE_BYTES { self.write().map(drop) } else { Ok(()) }
    }

    fn write(&mut self) -> Result<&Handle, LogError> {
        let at = self.size_bytes() - self.unwritten.len() as u64;
        let file =
            self.file.take().map_or_else(|| self.folder.create(&self.draft.file(LOG)), Ok)?;
        let file = self.file.insert(file);
        file.write(&[&self.unwritten], at)?;
        if at / SYNC_BYTES < (at + self.unwritten.len() as u64) / SYNC_BYTES {
            file.sync()?;
        }
        self.unwritten.clear();
        Ok(file)
    }

    /// Puts its files on disk. It blocks.
    pub fn sync(&mut self) -> Result<(), LogError> {
        if self.size_bytes() > 0 {
            self.write()?.sync()?;
            for index in [&mut self.segment.offsets, &mut self.segment.times] {
                if index.rows() == 0 {
                    self.folder.create(index.name())?;
                }
                index.flush(&self.folder)?;
                self.folder.open(index.name(), Access::Read)?.sync()?;
            }
            self.folder.sync()?;
        }
        Ok(())
    }

    /// Lists it in the checkpoint, once it is synced. It is `None` if the segments that it was to
    /// replace have changed. No checkpoint may be in the writing, and [`Log::swap`] must come before
    /// the next. It blocks, and after an error the log must be opened again.
    pub fn commit(mut self, progress: Progress) -> Result<Option<Swap>, LogError> {
        let mut manifest = Manifest::reread(&self.folder)?;
        let (Progress::Compacted { end, .. } | Progress::Copied { end, .. }) = progress;
        let (offsets, head) = (self.draft.base..end, &mut manifest.head);
        let places = within(&manifest.segments, |extent| extent.base, &offsets);
        let mut new = self.segment.extent;
        new.end = end;
        match (progress, &manifest.segments[places.clone()]) {
            (Progress::Compacted { compacted, .. }, old @ [first, ..])
                if first.base == offsets.start && old[old.len() - 1].end == end =>
            {
                let last = &old[old.len() - 1];
                (new.first_append, new.last_append) = (first.first_append, last.last_append);
                new.last_dead_letter =
                    old.iter().fold(Timestamp::NONE, |at, old| at.max(old.last_dead_letter));
                head.pass(last);
                head.compacted = compacted;
            }
            (Progress::Copied { compacted, last_dead_letter, now, .. }, []) => {
                (new.first_append, new.last_append) = (now, now);
                new.last_dead_letter = last_dead_letter;
                head.gap = (end < head.floor.base).then_some(end);
                head.compacted = head.compacted.least(compacted);
            }
            _ => return Ok(None),
        }
        let new = (new.log_bytes > 0).then_some(new);
        head.draft = if new.is_some() { self.draft } else { head.draft };
        let head = *head;
        manifest.segments.splice(places, new);
        if manifest.segments.last().is_none_or(|last| last.base < head.floor.base) {
            manifest.segments.push(head.floor);
        }
        self.is_listed = new.is_some();
        manifest.write(&self.folder)?;
        Ok(Some(Swap { offsets, head, new }))
    }
}

impl Drop for Rewrite {
    fn drop(&mut self) {
        if !self.is_listed && self.size_bytes() > 0 {
            let names = SPARSE_EXTENSIONS.map(|extension| self.draft.file(extension));
            // The next opening removes what this cannot.
            let _ = Trash::new(self.folder.clone(), names.into()).empty();
        }
    }
}

/// Where the segments that begin among these offsets are.
fn within<T>(segments: &[T], base: impl Fn(&T) -> Offset, offsets: &Range<Offset>) -> Range<usize> {
    let place = |offset| segments.partition_point(|segment| base(segment) < offset);
    place(offsets.start)..place(offsets.end)
}

impl Log {
    /// How far its own files are compacted.
    pub fn compacted(&self) -> Compacted {
        self.head.compacted
    }

    /// Notes that there is no segment below `end` to compact. The next checkpoint makes that last.
    pub fn compacted_nothing(&mut self, end: Offset) {
        self.head.compacted = Compacted { end, first_tombstone: end };
    }

    /// Changes whenever a segment is rewritten, after which a walk that was under way means nothing.
    pub fn rewrites(&self) -> u64 {
        self.head.draft.number
    }

    /// When it last took a dead letter that it still holds.
    pub fn last_dead_letter(&self) -> Timestamp {
        self.segments.iter().fold(Timestamp::NONE, |at, s| at.max(s.extent.last_dead_letter))
    }

    /// Begins a segment at `base`. Run one rewrite at a time. One that begins while another is still
    /// being given up needs a higher `generation`, so that they share no file.
    pub fn rewrite(&self, base: Offset, generation: u64) -> Rewrite {
        let draft = Draft { base, number: self.head.draft.number + generation + 1 };
        let mut extent = Extent::empty(base, false);
        extent.sparse = true;
        let segment = Segment::with_names(extent, |extension| draft.file(extension));
        let folder = self.folder.clone();
        Rewrite { folder, draft, segment, file: None, unwritten: Vec::new(), is_listed: false }
    }

    /// Follows a rewrite that was committed. After an error the log must be opened again.
    pub fn swap(&mut self, Swap { offsets, head, new }: Swap) -> Result<Trash, LogError> {
        let mut replaced = None;
        if let Some(new) = new {
            replaced = self.folder.open(&new.file(LOG), Access::Read).ok();
            for extension in SPARSE_EXTENSIONS {
                self.folder.rename(&head.draft.file(extension), &new.file(extension))?;
            }
        }
        // The floor on disk is ahead if a checkpoint failed late, and the next one moves this one too.
        let places = within(&self.segments, |segment| segment.extent.base, &offsets);
        self.head = Head { floor: self.head.floor, sieved: self.head.sieved, ..head };
        self.segments[places.clone()].iter().for_each(|old| self.head.pass(&old.extent));
        let mut trash = self.discard(places, new);
        trash.replaced = replaced;
        Ok(trash)
    }
}
