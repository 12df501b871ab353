//! Reads writes back in order, and checks on the way that each is whole and follows the last.

use std::collections::VecDeque;

use weirlog_records::{Batch, BatchHeader, Offset};

use crate::disk::Access;
use crate::entry::{FRAME_BYTES, digest};
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::reader::Reader;
use crate::segment::{Extent, JOURNAL, LOG, with_place};
use crate::{Entry, LogError, Origin};

pub(crate) const READ_AHEAD_BYTES: usize = 128 << 10;

/// A write, as it was read.
pub(crate) struct Step<'a> {
    pub entry: Entry,
    /// The entry's size in the journal.
    pub entry_bytes: u64,
    pub batch: Option<Batch<'a>>,
}

/// Walks one segment.
#[derive(Debug)]
pub(crate) struct Walk {
    log: Reader,
    journal: Option<Reader>,
    next: Offset,
    sparse: Option<Sparse>,
    epochs: Option<Epochs>,
}

/// What vouches for the offsets in a compacted segment, which has holes and no journal.
#[derive(Debug)]
struct Sparse {
    extent: Extent,
    /// The CRC of the places so far, if the walk began at the first.
    places_crc: Option<u32>,
}

impl Sparse {
    /// Checks the batch that `log` stands at against the next one, or against the segment's end.
    fn check(&mut self, log: &mut Reader, header: &BatchHeader) -> Result<(), LogError> {
        let (size, end) = (header.size_bytes, header.last_offset() + 1);
        self.places_crc = self.places_crc.map(|crc| with_place(crc, header));
        let fits = if log.at + size as u64 >= log.end {
            end == self.extent.records_end
                && self.places_crc.is_none_or(|crc| crc == self.extent.places_crc)
        } else {
            let next = BatchHeader::parse(&log.peek(size + BatchHeader::BYTES)?[size..]);
            end < self.extent.records_end && next.is_ok_and(|next| end <= next.base_offset)
        };
        if fits { Ok(()) } else { Err(log.damaged("a batch's offset has changed")) }
    }
}

/// A place between two writes of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub offset: Offset,
    pub log_at: u64,
    pub journal_at: u64,
}

impl Place {
    pub fn start_of(extent: &Extent) -> Place {
        Place { offset: extent.base, log_at: 0, journal_at: 0 }
    }

    pub fn end_of(extent: &Extent) -> Place {
        Place { offset: extent.end, log_at: extent.log_bytes, journal_at: extent.journal_bytes }
    }
}

impl Walk {
    /// Walks a segment from `from`, as far as `to` or else to the end of its files.
    pub fn open(
        folder: &Folder,
        extent: &Extent,
        from: Place,
        to: Option<Place>,
    ) -> Result<Walk, LogError> {
        let reader = |extension: &str, at: u64, end: Option<u64>| {
            let file = folder.open(&extent.file(extension), Access::Read)?;
            let end = end.map_or_else(|| file.size(), Ok)?;
            Ok::<_, LogError>(Reader::new(file, at..end, READ_AHEAD_BYTES))
        };
        let journal =
            extent.journaled.then(|| reader(JOURNAL, from.journal_at, to.map(|to| to.journal_at)));
        Ok(Walk {
            log: reader(LOG, from.log_at, to.map(|to| to.log_at))?,
            journal: journal.transpose()?,
            next: from.offset,
            sparse: extent
                .sparse
                .then(|| Sparse { extent: *extent, places_crc: (from.log_at == 0).then_some(0) }),
            epochs: None,
        })
    }

    /// Has each batch's leader epoch checked too.
    pub fn under(self, epochs: &Epochs) -> Walk {
        Walk { epochs: Some(epochs.clone()), ..self }
    }

    pub fn is_done(&self) -> bool {
        self.journal.as_ref().unwrap_or(&self.log).is_done()
    }

    /// Reads the next write. There must be one.
    pub fn step(&mut self) -> Result<Step<'_>, LogError> {
        let (mut entry, entry_bytes) = match &mut self.journal {
            Some(journal) => read_entry(journal)?,
            None => {
                let header = read_header(&mut self.log)?;
                self.sparse.iter_mut().try_for_each(|it| it.check(&mut self.log, &header))?;
                (Entry::outlined_by(&header), 0)
            }
        };
        let follows = entry.base == self.next || self.sparse.is_some() && entry.base > self.next;
        if !follows || entry.reserved == 0 {
            let found = format!("offset {} should come next, and {} does", self.next, entry.base);
            return Err(self.journal.as_ref().unwrap_or(&self.log).damaged(found));
        }
        let (file, at) = (self.log.file.clone(), self.log.at);
        let batch = match entry.batch {
            None => None,
            Some((bytes, crc)) => {
                let batch = Batch::parse(self.log.take(bytes as usize)?)
                    .map_err(|cause| file.damaged(at, cause))?;
                let header = batch.header();
                let agrees =
                    digest(header) == (bytes, crc) && header.leader_epoch == entry.context.epoch;
                if !agrees
                    || !(entry.base..entry.end()).contains(&header.base_offset)
                    || header.last_offset() >= entry.end()
                {
                    return Err(
                        file.damaged(at, "the batch is not the one that the journal describes")
                    );
                }
                let epoch = self.epochs.as_ref().map_or(Ok(()), |epochs| epochs.check(header));
                epoch.map_err(|cause| file.damaged(at, cause))?;
                if !entry.context.journaled {
                    entry.context.origin = Origin::of(&batch);
                }
                Some(batch)
            }
        };
        if let Some(journal) = &mut self.journal {
            journal.at += entry_bytes;
        }
        self.next = entry.end();
        Ok(Step { entry, entry_bytes, batch })
    }
}

/// The header at a reader's position, which stays where it is.
pub(crate) fn read_header(log: &mut Reader) -> Result<BatchHeader, LogError> {
    BatchHeader::parse(log.peek(BatchHeader::BYTES)?).map_err(|cause| log.damaged(cause))
}

/// The entry at a reader's position, which stays where it is, and its size.
pub(crate) fn read_entry(journal: &mut Reader) -> Result<(Entry, u64), LogError> {
    let size = Entry::framed_size(journal.peek(FRAME_BYTES)?);
    let entry = Entry::decode(journal.peek(size)?).map_err(|cause| journal.damaged(cause))?;
    Ok((entry, size as u64))
}

/// A run of writes, up to where the log ended when it was asked for. It needs no access to the log.
#[derive(Debug)]
pub struct Entries {
    pub(crate) folder: Folder,
    pub(crate) epochs: Epochs,
    /// The segments still to walk, and where to start in each.
    pub(crate) segments: VecDeque<(Extent, Place)>,
    pub(crate) walk: Option<Walk>,
}

impl Entries {
    /// The next write, with its batch if it has one.
    pub fn read(&mut self) -> Result<Option<(Entry, Option<Batch<'_>>)>, LogError> {
        while self.walk.as_ref().is_none_or(Walk::is_done) {
            let Some((extent, from)) = self.segments.pop_front() else { return Ok(None) };
            let walk = Walk::open(&self.folder, &extent, from, Some(Place::end_of(&extent)))?;
            self.walk = Some(walk.under(&self.epochs));
        }
        self.walk.as_mut().map(|walk| walk.step().map(|step| (step.entry, step.batch))).transpose()
    }
}
