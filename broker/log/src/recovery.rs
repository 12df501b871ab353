//! Creates and opens logs.
//!
//! Below the checkpoint, a file that is missing or short is an error, and nothing is cut. Above it,
//! the files are cut to the longest run of whole writes on which they all agree, unless that would
//! drop a write that was [synced](Synced).

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use weirlog_records::{Offset, PartitionId};

use crate::checkpoint::{self, Head, Manifest};
use crate::disk::{Access, Disk};
use crate::epochs::Epochs;
use crate::folder::{Folder, failed, parse_numbered};
use crate::rewrite::Draft;
use crate::segment::{EXTENSIONS, Extent, JOURNAL, LOG, SPARSE_EXTENSIONS, Segment};
use crate::spool::Spool;
use crate::walk::{Place, Walk};
use crate::{Log, LogError, Synced};

/// How far the operating system is believed about writes above the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// What can be read will reach the disk when it is synced.
    Cache,
    /// A sync has failed, and may have marked pages clean that the disk lacks. They are written again.
    Nothing,
}

/// A log that has been opened. All that it holds is on disk.
#[derive(Debug)]
pub struct Recovered {
    /// The log. It is committed as far as its checkpoint.
    pub log: Log,
    /// The caller's state at the checkpoint. It is empty for a log that has had none.
    pub state: Bytes,
}

impl Log {
    /// Whose log a folder holds. It is `None` for a folder that never got as far as holding one.
    pub fn owner(disk: Arc<dyn Disk>, dir: &Path) -> Result<Option<PartitionId>, LogError> {
        Ok(read_manifest(&Folder::new(disk, dir))?.map(|manifest| manifest.partition))
    }

    /// How far a folder's log was committed at its checkpoint, if that can be read.
    pub fn checkpointed_end(disk: Arc<dyn Disk>, dir: &Path) -> Option<Offset> {
        Some(Manifest::read(&Folder::new(disk, dir)).ok()??.last().end)
    }

    /// Opens a partition's log, or creates it. It blocks.
    pub fn open(
        disk: Arc<dyn Disk>,
        dir: &Path,
        partition: PartitionId,
        trust: Trust,
    ) -> Result<Recovered, LogError> {
        let folder = Folder::new(disk, dir);
        folder.disk.create_dir(dir).map_err(failed("create", dir))?;
        let manifest = read_manifest(&folder)?.map_or_else(|| create(&folder, partition), Ok)?;
        if manifest.partition != partition {
            let what =
                format!("it belongs to partition {}, and not to {partition}", manifest.partition);
            return Err(folder.damaged(checkpoint::NAME, 0, what));
        }

        manifest.head.draft.finish(&folder, &folder.list()?)?;
        let names = folder.list()?;
        let mut segments = manifest
            .segments
            .iter()
            .map(|extent| reopen(&folder, extent, &manifest.epochs))
            .collect::<Result<Vec<_>, _>>()?;
        let active = &mut segments.last_mut().expect("a manifest has a segment").extent;
        active.journaled |= active.is_empty() && names.contains(&active.file(JOURNAL));
        let active = *active;
        let mut log = Log {
            log_file: folder.open(&active.file(LOG), Access::Write)?,
            journal_file: active
                .journaled
                .then(|| folder.open(&active.file(JOURNAL), Access::Write))
                .transpose()?,
            spool: Spool::find(&folder, &names, manifest.spool_end)?,
            folder,
            partition,
            head: manifest.head,
            segments,
            epochs: manifest.epochs,
            committed: active,
            uncommitted: VecDeque::new(),
            recent: None,
            checkpointed: active,
            synced: active.end,
            unsynced_files: Vec::new(),
            unsynced_names: false,
            wants_journal: active.journaled,
        };
        log.take_in_tail(&names)?;
        log.settle(&names, manifest.spool_end, trust)?;
        log.synced_to(log.written());
        log.take_doubts();
        Ok(Recovered { log, state: manifest.state })
    }

    /// Follows the writes above the checkpoint, from segment to segment, for as long as they are whole.
    fn take_in_tail(&mut self, names: &[String]) -> Result<(), LogError> {
        let synced = Synced::read(&self.folder);
        let missed =
            |log: &Log| synced.missed(&log.folder, &log.active().file(LOG), log.active().log_bytes);
        loop {
            let extent = *self.active();
            let mut walk = Walk::open(&self.folder, &extent, Place::end_of(&extent), None)?;
            let mut flaw = None;
            while !walk.is_done() {
                let step = walk.step().and_then(|step| {
                    if step.entry.context.epoch < self.position().epoch {
                        return Err(self
                            .log_file
                            .damaged(self.active().log_bytes, "the leader epoch goes back"));
                    }
                    step.entry
                        .leaving
                        .iter()
                        .try_for_each(|leaving| self.spool.read(leaving.payload).map(drop))?;
                    Ok(step)
                });
                match step {
                    Ok(step) => self.note(
                        &step.entry,
                        step.entry_bytes,
                        step.batch.as_ref().map(|batch| batch.header()),
                    ),
                    // It may be the remains of a failed append, after which a later segment goes on.
                    Err(damage @ LogError::Damaged { .. }) => {
                        flaw = Some(damage);
                        break;
                    }
                    Err(error) => return Err(error),
                }
                if self.end() == synced.end && self.written() != synced {
                    return Err(missed(self));
                }
            }

            let last = *self.active();
            let mut next = last.next();
            next.journaled |= names.contains(&next.file(JOURNAL));
            if last.is_empty()
                || !(names.contains(&next.file(LOG)) || names.contains(&next.file(JOURNAL)))
            {
                if self.end() < synced.end {
                    return Err(flaw.unwrap_or_else(|| missed(self)));
                }
                if let Some(flaw) = flaw {
                    tracing::warn!("cutting an unfinished write at offset {}: {flaw}", self.end());
                }
                return Ok(());
            }
            self.log_file = self.folder.open(&next.file(LOG), Access::Write)?;
            self.journal_file = next
                .journaled
                .then(|| self.folder.open(&next.file(JOURNAL), Access::Write))
                .transpose()?;
            self.wants_journal = next.journaled;
            self.segments.push(Segment::new(next));
        }
    }

    /// Makes the files hold exactly what was taken in, durably: a process that was killed leaves
    /// writes that can be read and yet are not on disk.
    fn settle(&mut self, names: &[String], spool_from: u64, trust: Trust) -> Result<(), LogError> {
        let mut files: Vec<(String, u64, u64)> = Vec::new();
        for extent in self
            .segments
            .iter()
            .map(|segment| &segment.extent)
            .filter(|e| e.base >= self.checkpointed.base)
        {
            let from = if extent.base == self.checkpointed.base {
                Place::end_of(&self.checkpointed)
            } else {
                Place::default()
            };
            files.push((extent.file(LOG), from.log_at, extent.log_bytes));
            files.extend(
                extent
                    .journaled
                    .then(|| (extent.file(JOURNAL), from.journal_at, extent.journal_bytes)),
            );
        }
        let (spooled, unused): (Vec<_>, Vec<_>) =
            self.spool.files_after(spool_from).partition(|(_, size)| *size > 0);
        files.extend(spooled.into_iter().map(|(name, size)| (name, 0, size)));
        self.spool.trim();

        let is_kept = |base: u64, extension: &str| {
            let place = self.segments.binary_search_by_key(&Offset(base as i64), |s| s.extent.base);
            place.is_ok_and(|at| {
                !self.segments[at].extent.sparse || SPARSE_EXTENSIONS.contains(&extension)
            })
        };
        let is_stray = |name: &&String| {
            parse_numbered(name).is_some_and(|(base, extension)| {
                Draft::is_one(name) || EXTENSIONS.contains(&extension) && !is_kept(base, extension)
            })
        };
        if names.iter().any(|name| is_stray(&name)) {
            // The checkpoint that does without them may not be on disk yet.
            self.folder.sync()?;
        }
        for name in names.iter().filter(is_stray).chain(unused.iter().map(|(name, _)| name)) {
            self.folder.remove(name)?;
        }
        // What looks settled may be the unsynced work of an opening that was killed, so all is synced.
        for (name, clean_bytes, size) in files {
            let file = self.folder.open(&name, Access::Write)?;
            if file.size()? > size {
                file.truncate(size)?;
            }
            if trust == Trust::Nothing {
                file.rewrite(clean_bytes..size)?;
            }
            file.sync()?;
        }
        self.folder.sync()?;
        if let Some(parent) = self.folder.dir.parent().filter(|_| self.checkpointed.is_empty()) {
            self.folder.disk.sync_dir(parent).map_err(failed("sync", parent))?;
        }
        Ok(())
    }
}

/// The checkpoint is the first thing that a log gets, so data without one is damage.
pub(crate) fn read_manifest(folder: &Folder) -> Result<Option<Manifest>, LogError> {
    let manifest = Manifest::read(folder)?;
    if manifest.is_none() {
        for name in folder.list()?.iter().filter(|name| parse_numbered(name).is_some()) {
            if folder.size(name)? > Some(0) {
                return Err(folder.damaged(
                    checkpoint::NAME,
                    0,
                    "it is missing, though the folder holds data",
                ));
            }
        }
    }
    Ok(manifest)
}

fn create(folder: &Folder, partition: PartitionId) -> Result<Manifest, LogError> {
    let first = Extent::empty(Offset(0), false);
    let manifest = Manifest::empty(partition, Head::at(first));
    folder.create(&first.file(LOG))?;
    manifest.write(folder)?;
    Ok(manifest)
}

/// Takes up a segment of the checkpoint, and builds its indexes again if they are lost.
fn reopen(folder: &Folder, extent: &Extent, epochs: &Epochs) -> Result<Segment, LogError> {
    extent.check_sizes(folder)?;
    let (mut segment, mut rows) = (Segment::new(*extent), None);
    for (at, index) in segment.indexes().into_iter().enumerate() {
        if !index.is_whole(folder)? {
            if rows.is_none() {
                rows = extent.reread(folder, epochs, |_| true)?;
            }
            rows.iter().try_for_each(|rows| index.mend(folder, &rows[at]))?;
        }
    }
    Ok(segment)
}
