//! The last clean point of a log: what its files held at one offset, and the caller's state there.
//! It is replaced atomically, and only when everything below that offset is committed and on disk.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, PartitionId, Spooled};

use crate::disk::Access;
use crate::epochs::Epochs;
use crate::folder::{Folder, Trash};
use crate::rewrite::Draft;
use crate::segment::{EXTENSIONS, Extent, SPARSE_EXTENSIONS, Segment};
use crate::{Compacted, Log, LogError};

pub(crate) const NAME: &str = "checkpoint";
const TEMPORARY_NAME: &str = "checkpoint.new";

/// What a log knows of its past, before the writes that it has whole.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The segment at the floor as it was when it was empty, which sums up all before it.
    pub floor: Extent,
    pub compacted: Compacted,
    /// The sieves below this offset have been carried out. So have those below the floor.
    pub sieved: Offset,
    /// The records from here to the floor are yet to be copied from another log.
    pub gap: Option<Offset>,
    /// The last rewritten segment. Its files may still have their temporary names.
    pub draft: Draft,
}

impl Head {
    pub fn at(floor: Extent) -> Head {
        let (compacted, sieved, gap, draft) = Default::default();
        Head { floor, compacted, sieved, gap, draft }
    }

    /// Notes that a segment is removed or rewritten.
    pub fn pass(&mut self, extent: &Extent) {
        if extent.end > self.floor.base {
            self.floor = extent.next();
        }
    }
}

/// The contents of the checkpoint file, after its CRC.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub partition: PartitionId,
    pub head: Head,
    /// There is at least one.
    pub segments: Vec<Extent>,
    pub epochs: Epochs,
    pub spool_end: u64,
    /// The payloads that `state` has yet to deliver.
    pub undelivered: Vec<Spooled>,
    pub state: Bytes,
}

impl Manifest {
    /// The manifest of a log with no write in it.
    pub fn empty(partition: PartitionId, head: Head) -> Manifest {
        let (epochs, undelivered, state) = Default::default();
        Manifest {
            partition,
            head,
            segments: vec![head.floor],
            epochs,
            spool_end: 0,
            undelivered,
            state,
        }
    }

    pub fn last(&self) -> &Extent {
        self.segments.last().expect("a manifest has a segment")
    }

    /// The folder's manifest, or `None` if it has none.
    pub fn read(folder: &Folder) -> Result<Option<Manifest>, LogError> {
        // It may be replaced at any moment, so it is measured and read through one handle.
        let file = match folder.open(NAME, Access::Read) {
            Err(error) if error.is_not_found() => return Ok(None),
            file => file?,
        };
        let mut bytes = vec![0; file.size()? as usize];
        file.read(&mut bytes, 0)?;
        let sound = bytes
            .split_first_chunk()
            .filter(|(crc, body)| u32::from_le_bytes(**crc) == crc32c::crc32c(body));
        let (_, body) =
            sound.ok_or_else(|| folder.damaged(NAME, 0, "it does not match its CRC"))?;
        let manifest: Manifest =
            rmp_serde::from_slice(body).map_err(|cause| folder.damaged(NAME, 4, cause))?;
        if manifest.segments.is_empty() {
            return Err(folder.damaged(NAME, 4, "it lists no segment"));
        }
        Ok(Some(manifest))
    }

    /// The manifest of a log that is open.
    pub fn reread(folder: &Folder) -> Result<Manifest, LogError> {
        Manifest::read(folder)?.ok_or_else(|| folder.damaged(NAME, 0, "it is missing"))
    }

    pub fn write(&self, folder: &Folder) -> Result<(), LogError> {
        let body = rmp_serde::to_vec_named(self).expect("a manifest is plain data");
        let file = folder.create(TEMPORARY_NAME)?;
        file.write(&[&crc32c::crc32c(&body).to_le_bytes(), &body], 0)?;
        file.sync()?;
        folder.rename(TEMPORARY_NAME, NAME)?;
        folder.sync()
    }
}

/// A log's state at one offset, waiting to be written.
#[derive(Debug)]
pub struct Checkpoint {
    folder: Folder,
    manifest: Manifest,
    /// The index files that have rows, from the last checkpoint's last segment on.
    indexes: Vec<String>,
}

impl Checkpoint {
    /// The offset that it stands at.
    pub fn end(&self) -> Offset {
        self.manifest.last().end
    }

    /// Writes it. Everything below [`Checkpoint::end`] must be committed and synced. It blocks, and
    /// needs no access to the log.
    pub fn write(&self) -> Result<(), LogError> {
        for name in &self.indexes {
            self.folder.open(name, Access::Read)?.sync()?;
        }
        self.manifest.write(&self.folder)
    }
}

impl Log {
    /// How much recovery would have to check if the node stopped now.
    pub fn bytes_since_checkpoint(&self) -> u64 {
        let since = self.segments.iter().rev().map(|segment| &segment.extent);
        let since = since.take_while(|extent| extent.base >= self.checkpointed.base);
        since.map(|extent| extent.log_bytes + extent.journal_bytes).sum::<u64>()
            - (self.checkpointed.log_bytes + self.checkpointed.journal_bytes)
    }

    /// Whether any payload is on disk, delivered or not.
    pub fn holds_payloads(&self) -> bool {
        !self.spool.is_empty()
    }

    /// Whether a checkpoint would remove a segment, if it were to drop the writes `below` this offset.
    pub fn has_segment_below(&self, below: Offset) -> bool {
        let first = &self.segments[0].extent;
        !first.is_empty() && first.end <= below
    }

    /// Captures the log at its end, with the caller's `state` and the payloads that this still needs.
    /// It leaves out the segments that lie wholly `below` an offset, which must be committed.
    pub fn checkpoint(
        &mut self,
        state: Bytes,
        undelivered: Vec<Spooled>,
        below: Offset,
    ) -> Result<Checkpoint, LogError> {
        if self.end() <= below {
            self.seal_below(below)?;
        }
        let mut indexes = Vec::new();
        let (since, active) = (self.checkpointed.base, self.active().base);
        for segment in self.segments.iter_mut().filter(|segment| segment.extent.base >= since) {
            let is_sealed = segment.extent.base != active;
            for index in segment.indexes().into_iter().filter(|index| index.rows() > 0) {
                index.flush(&self.folder)?;
                indexes.push(index.name().to_owned());
                if is_sealed {
                    index.retire();
                }
            }
        }
        self.spool.close();
        let dropped =
            self.segments.partition_point(|s| !s.extent.is_empty() && s.extent.end <= below);
        let mut head = self.head;
        self.segments[..dropped].iter().for_each(|segment| head.pass(&segment.extent));
        let mut segments: Vec<Extent> =
            self.segments[dropped..].iter().map(|segment| segment.extent).collect();
        // The files of a segment with no write in it may never be synced, so it is listed only if no
        // other could take the next write.
        segments.pop_if(|extent| extent.is_empty() && extent.base > head.floor.base);
        let (partition, epochs, spool_end) = (self.partition, self.epochs.clone(), self.spool.end);
        let manifest =
            Manifest { partition, head, segments, epochs, spool_end, undelivered, state };
        Ok(Checkpoint { folder: self.folder.clone(), manifest, indexes })
    }

    /// Notes a checkpoint that was written, and gives up the segments and payloads that it does not need.
    pub fn checkpointed(&mut self, checkpoint: &Checkpoint) -> Result<Trash, LogError> {
        let manifest = &checkpoint.manifest;
        (self.head.floor, self.checkpointed) = (manifest.head.floor, *manifest.last());
        let dropped = self.segments.partition_point(|s| s.extent.base < manifest.segments[0].base);
        let trash = self.discard(0..dropped, None);
        self.spool.release(manifest.spool_end, &manifest.undelivered)?;
        Ok(trash)
    }

    /// Takes out segments that the floor has passed, and puts a rewritten one in their place.
    pub(crate) fn discard(&mut self, old: Range<usize>, new: Option<Extent>) -> Trash {
        for extent in [&mut self.committed, &mut self.checkpointed] {
            if extent.base < self.head.floor.base {
                *extent = self.head.floor;
            }
        }
        let old = self.segments.splice(old, new.map(Segment::new));
        let mut names: Vec<String> =
            old.flat_map(|old| EXTENSIONS.map(|extension| old.extent.file(extension))).collect();
        names.retain(|name| {
            new.is_none_or(|new| SPARSE_EXTENSIONS.iter().all(|e| new.file(e) != *name))
        });
        Trash::new(self.folder.clone(), names)
    }
}
