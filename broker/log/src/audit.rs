//! Reads a segment of an open log from end to end, to find damage that no other read has met.
//!
//! The reading needs no access to the log, and its outcome counts only if the segment has stayed.

use std::collections::BTreeSet;

use weirlog_records::{Batch, Offset};

use crate::checkpoint::Manifest;
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::index::Row;
use crate::segment::{Extent, Segment};
use crate::walk::{Place, Step, Walk};
use crate::{Log, LogError, Part};

/// One segment, waiting to be read.
#[derive(Debug)]
pub struct Audit {
    folder: Folder,
    extent: Extent,
    epochs: Epochs,
    /// How many rows each index has in its file.
    written_rows: [usize; 3],
    rewrites: u64,
}

/// What an audit found, for [`Log::conclude`].
#[derive(Debug)]
pub struct Audited {
    base: Offset,
    rewrites: u64,
    /// For each index that is wrong, the rows that its file should have.
    outcome: Result<[Option<Vec<Row>>; 3], LogError>,
}

impl Audit {
    /// It blocks. `goes_on` is told the size of each write, and may wait or call the audit off.
    pub fn run(self, goes_on: impl Fn(usize) -> bool) -> Audited {
        let outcome = self.extent.reread(&self.folder, &self.epochs, goes_on).map(|rows| {
            let Some(mut rows) = rows else { return Default::default() };
            let mut segment = Segment::new(self.extent);
            let indexes = segment.indexes();
            std::array::from_fn(|at| {
                let mut rows = std::mem::take(&mut rows[at]);
                rows.truncate(self.written_rows[at]);
                indexes[at].verify(&self.folder, &rows).is_err().then_some(rows)
            })
        });
        Audited { base: self.extent.base, rewrites: self.rewrites, outcome }
    }
}

/// A segment as its writes show it, to compare with its checkpoint and its indexes.
pub(crate) struct Recount {
    pub seen: Extent,
    pub rows: [Vec<Row>; 3],
}

impl Recount {
    pub fn of(extent: &Extent) -> Recount {
        Recount { seen: Extent::empty(extent.base, extent.journaled), rows: Default::default() }
    }

    pub fn note(&mut self, step: &Step<'_>) {
        let header = step.batch.as_ref().map(Batch::header);
        let added = self.seen.note(&step.entry, step.entry_bytes, header);
        self.rows.iter_mut().zip(added).for_each(|(rows, row)| rows.extend(row));
    }
}

impl Extent {
    /// Checks every write, and gives the rows of the three indexes unless it is called off.
    pub fn reread(
        &self,
        folder: &Folder,
        epochs: &Epochs,
        goes_on: impl Fn(usize) -> bool,
    ) -> Result<Option<[Vec<Row>; 3]>, LogError> {
        self.check_sizes(folder)?;
        let mut recount = Recount::of(self);
        let mut walk = Walk::open(folder, self, Place::start_of(self), Some(Place::end_of(self)))?
            .under(epochs);
        while !walk.is_done() {
            let step = walk.step()?;
            recount.note(&step);
            let batch_bytes = step.batch.map_or(0, |batch| batch.header().size_bytes);
            if !goes_on(step.entry_bytes as usize + batch_bytes) {
                return Ok(None);
            }
        }
        self.check_places(folder, &recount.seen).map(|()| Some(recount.rows))
    }
}

impl Log {
    /// All its parts.
    pub fn parts(&self) -> Vec<Part> {
        let segments = self.segments.iter().map(|segment| Part::Segment(segment.extent.base));
        [Part::Checkpoint, Part::Payloads].into_iter().chain(segments).collect()
    }

    /// The parts in which a read has met something wrong since the last call.
    pub fn take_doubts(&self) -> BTreeSet<Part> {
        self.folder.doubts.take()
    }

    /// Reads the checkpoint file again. The next checkpoint replaces one that is damaged.
    pub fn audit_checkpoint(&self) -> Result<(), LogError> {
        Manifest::reread(&self.folder.undoubting()).map(drop)
    }

    /// The audit of the segment that begins at `base`, if there is one with a write in it.
    pub fn audit(&mut self, base: Offset) -> Option<Audit> {
        let (folder, epochs, rewrites) =
            (self.folder.undoubting(), self.epochs.clone(), self.rewrites());
        let segment = self.segment_at(base).filter(|segment| !segment.extent.is_empty())?;
        let written_rows = segment.indexes().map(|index| index.written_rows());
        Some(Audit { folder, extent: segment.extent, epochs, written_rows, rewrites })
    }

    /// Mends the indexes that an audit found wrong, and fails if it found anything else. The log must
    /// not have been cut since the audit began.
    pub fn conclude(&mut self, audited: Audited) -> Result<(), LogError> {
        let (folder, is_same) = (self.folder.clone(), self.rewrites() == audited.rewrites);
        let Some(segment) = self.segment_at(audited.base).filter(|_| is_same) else {
            return Ok(());
        };
        let mut indexes = segment.indexes().into_iter().zip(audited.outcome?);
        indexes.try_for_each(|(index, rows)| rows.map_or(Ok(()), |rows| index.mend(&folder, &rows)))
    }

    fn segment_at(&mut self, base: Offset) -> Option<&mut Segment> {
        let at = self.segments.binary_search_by_key(&base, |segment| segment.extent.base).ok()?;
        Some(&mut self.segments[at])
    }
}
