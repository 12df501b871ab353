//! The last clean point of a log: what its files held at one offset, and the caller's state there.
//! It is replaced atomically, and only when everything below that offset is committed and on disk.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, PartitionId, Spooled};

use crate::disk::Access;
use crate::epochs::Epochs;
use crate::folder::Folder;
use crate::rewrite::Draft;
use crate::segment::Extent;
use crate::{Compacted, LogError};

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
    pub(crate) folder: Folder,
    pub(crate) manifest: Manifest,
    /// The index files that have grown since the last checkpoint.
    pub(crate) indexes: Vec<String>,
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
