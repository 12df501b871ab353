//! Reads a partition's folder without changing it, for `weirlog log dump` and `verify`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weirlog_records::{Batch, Offset};

use crate::audit::Recount;
use crate::checkpoint::{self, Manifest};
use crate::disk::Disk;
use crate::folder::{Folder, parse_numbered};
use crate::recovery::read_manifest;
use crate::segment::{Extent, JOURNAL, LOG, Segment};
use crate::spool::Spool;
use crate::walk::{Place, Walk};
use crate::{Entry, LogError, Synced};

/// What a walk over a partition found.
#[derive(Debug, Default)]
pub struct Report {
    /// How many segments were read.
    pub segments: usize,
    /// How many whole batches they hold.
    pub batches: u64,
    /// How many records those hold.
    pub records: u64,
    /// The offset after the last whole write.
    pub end: Offset,
    /// Damage: data that was safely stored, and is not as it was. An index
    /// that is wrong or missing counts too.
    pub damage: Vec<LogError>,
    /// An unsynced write that is not whole. A crash leaves one, and the broker cuts it
    /// and all after it when it starts. It does not occur after a clean stop.
    pub unfinished: Option<LogError>,
}

/// The partition folders that `path` stands for: itself, or those of a data folder or its `logs`.
pub fn partitions(disk: &dyn Disk, path: &Path) -> Vec<PathBuf> {
    let is_partition = |dir: &Path| {
        let is_ours = |name: &String| {
            name == checkpoint::NAME || matches!(parse_numbered(name), Some((_, LOG)))
        };
        disk.list(dir).is_ok_and(|names| names.iter().any(is_ours))
    };
    let children = |dir: PathBuf| {
        disk.list(&dir).unwrap_or_default().into_iter().map(move |name| dir.join(name))
    };
    let candidates = [path.to_owned()]
        .into_iter()
        .chain(children(path.to_owned()))
        .chain(children(path.join("logs")));
    let mut found: Vec<PathBuf> = candidates.filter(|dir| is_partition(dir)).collect();
    found.sort();
    found
}

/// Checks every write of a partition, its indexes and its undelivered payloads, and shows each
/// write to `visit`. `path` is a partition's folder, or one segment's file for that segment alone.
pub fn walk(
    disk: Arc<dyn Disk>,
    path: &Path,
    mut visit: impl FnMut(&Entry, Option<&Batch<'_>>) -> ControlFlow<()>,
) -> Result<Report, LogError> {
    let only = path
        .file_name()
        .and_then(|name| parse_numbered(name.to_str()?))
        .map(|(base, _)| Offset(base as i64));
    let dir = path.parent().filter(|_| only.is_some()).unwrap_or(path);
    let folder = Folder::new(disk, if dir.as_os_str().is_empty() { Path::new(".") } else { dir });
    let synced = Synced::read(&folder);
    let names = folder.list()?;
    let mut report = Report::default();
    let manifest = read_manifest(&folder).unwrap_or_else(|damage| {
        report.damage.push(damage);
        None
    });
    let spool = Spool::find(&folder, &names, 0)?;
    let clean_end = manifest.as_ref().map(|manifest| manifest.last().end.max(synced.end));
    let undelivered = manifest.iter().flat_map(|manifest| &manifest.undelivered);
    report.damage.extend(undelivered.filter_map(|payload| spool.read(*payload).err()));

    let mut segments = segments(manifest.as_ref(), &names);
    segments.retain(|(extent, _)| only.is_none_or(|base| base == extent.base));
    if segments.is_empty() && only.is_some() {
        return Err(LogError::Io {
            action: "open",
            path: path.to_owned(),
            cause: std::io::ErrorKind::NotFound.into(),
        });
    }
    let mut last_file = String::new();
    for (extent, is_sealed) in segments {
        // As in recovery, a segment above the checkpoint counts only if it starts where the last ended.
        let is_listed = manifest.as_ref().is_some_and(|listed| extent.base <= listed.last().base);
        let is_above = !is_listed && report.segments > 0;
        if is_above && report.damage.is_empty() && extent.base != report.end {
            if extent.base > report.end {
                let what = format!("the writes from offset {} up to it are missing", report.end);
                report.unfinished.get_or_insert(folder.damaged(&extent.file(LOG), 0, what));
            }
            continue;
        }
        report.unfinished = None;
        report.segments += 1;
        last_file = extent.file(LOG);
        report.end = extent.base;
        let mut recount = Recount::of(&extent);
        let mut check = || {
            extent.check_sizes(&folder)?;
            if is_listed && extent.is_empty() && !names.contains(&extent.file(LOG)) {
                return Ok(ControlFlow::Continue(()));
            }
            let end = is_sealed.then(|| Place::end_of(&extent));
            let mut walk = Walk::open(&folder, &extent, Place::start_of(&extent), end)?;
            while !walk.is_done() {
                let step = walk.step()?;
                let header = step.batch.as_ref().map(Batch::header);
                if let Some(manifest) = manifest.as_ref().filter(|_| step.entry.base < extent.end) {
                    // The checkpoint knows no epoch of a later write.
                    let epoch = header.map_or(Ok(()), |header| manifest.epochs.check(header));
                    let at = recount.seen.log_bytes;
                    epoch.map_err(|what| folder.damaged(&extent.file(LOG), at, what))?;
                    recount.note(&step);
                } else if clean_end.is_some() {
                    step.entry
                        .leaving
                        .iter()
                        .try_for_each(|leaving| spool.read(leaving.payload).map(drop))?;
                }
                if let Some(header) = header {
                    report.batches += 1;
                    report.records += header.record_count as u64;
                }
                report.end = step.entry.end();
                if visit(&step.entry, step.batch.as_ref()).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        match check() {
            Ok(ControlFlow::Break(())) => return Ok(report),
            Ok(ControlFlow::Continue(())) => {
                report.damage.extend(extent.check_places(&folder, &recount.seen).err());
            }
            Err(error) if clean_end.is_some_and(|end| report.end >= end) => {
                report.unfinished = Some(error)
            }
            Err(error) => report.damage.push(error),
        }
        for (index, rows) in Segment::new(extent).indexes().into_iter().zip(recount.rows) {
            report.damage.extend(index.verify(&folder, &rows).err());
        }
    }
    let checkpoint_end = manifest.map_or(synced.end, |manifest| manifest.last().end);
    if only.is_none() && report.damage.is_empty() && report.end.max(checkpoint_end) < synced.end {
        let size = folder.size(&last_file)?.unwrap_or(0);
        report.damage.push(synced.missed(&folder, &last_file, size));
    }
    Ok(report)
}

/// The segments that the checkpoint lists and those after them, and whether each one's end is known.
fn segments(manifest: Option<&Manifest>, names: &[String]) -> Vec<(Extent, bool)> {
    let mut extents = manifest.map(|manifest| manifest.segments.clone()).unwrap_or_default();
    let sealed = extents.len().saturating_sub(1);
    for name in names {
        if let Some((base, LOG)) = parse_numbered(name)
            && let Ok(base) = i64::try_from(base).map(Offset)
            && extents.last().is_none_or(|last| base > last.base)
        {
            let journaled = extents.last().is_some_and(|last| last.journaled);
            extents.push(Extent::empty(base, journaled));
        }
    }
    for extent in extents.iter_mut().filter(|extent| extent.is_empty()) {
        extent.journaled |= names.contains(&extent.file(JOURNAL));
    }
    extents.into_iter().enumerate().map(|(index, extent)| (extent, index < sealed)).collect()
}
