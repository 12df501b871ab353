//! Opens the store's file, and replaces one that is damaged by a copy of its whole windows.
//!
//! Every row has a checksum of its own, so a window that can be read to its end is as it was written.
//! The others are left out, and their partitions build them again. The old file is kept beside the new.

use std::fs;
use std::path::Path;

use weirlog_records::PartitionId;

use crate::disk::{Disk, Head, Writer};
use crate::{Error, backend};

/// So many chunks are in memory at once.
const STEP_CHUNKS: u64 = 1024;

pub(crate) fn open(path: &Path, cache_bytes: usize) -> Result<Disk, Error> {
    let open = |path: &Path| Disk::open(backend::open_file(path)?, cache_bytes);
    match open(path).and_then(|disk| disk.check().map(|()| disk)) {
        Err(damage) if damage.is_damage() => {
            tracing::error!("{path:?}: {damage}; keeping the windows that are whole");
        }
        outcome => return outcome,
    }
    let draft = path.with_added_extension("new");
    fs::File::create(&draft).map_err(Error::storage)?;
    let new = open(&draft)?;
    if let Some(old) = unless_damaged(open(path))? {
        let partitions = unless_damaged(old.read(|reader| reader.partitions()))?;
        for partition in partitions.unwrap_or_default() {
            unless_damaged(new.write(|writer| copy(&old, writer, partition)))?;
        }
    }
    drop(new);
    let aside = path.with_added_extension("damaged");
    // An earlier one makes way. A link leaves no moment without a file at `path`.
    let _ = fs::remove_file(&aside);
    fs::hard_link(path, &aside).map_err(Error::storage)?;
    fs::rename(&draft, path).map_err(Error::storage)?;
    open(path)
}

fn unless_damaged<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.is_damage() => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn copy(old: &Disk, writer: &mut Writer<'_>, partition: PartitionId) -> Result<(), Error> {
    old.read(|reader| {
        let Some(Head { stamp, chunks }) = reader.head(partition)? else { return Ok(()) };
        let mut copied = Head { stamp, chunks: chunks.start..chunks.start };
        loop {
            let step = copied.chunks.end..chunks.end.min(copied.chunks.end + STEP_CHUNKS);
            let mut rows = Vec::new();
            for number in step.clone() {
                reader.chunk(partition, number, |bytes| rows.push(bytes.to_vec()))?;
            }
            copied.chunks.end = step.end;
            writer.put(partition, &copied, rows.iter().map(Vec::as_slice))?;
            if step.end == chunks.end {
                return Ok(());
            }
        }
    })
}
