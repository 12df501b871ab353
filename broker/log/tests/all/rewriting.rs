//! Removing and rewriting old segments, with a failure at every step.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use weirlog_log::disk::MemoryDisk;
use weirlog_log::{Compacted, Log, LogError, Progress, Trust};
use weirlog_records::Offset;

use crate::fixture::{History, files, open, verify};

fn offsets(log: &Log) -> Vec<i64> {
    let (mut entries, mut found) = (log.entries(Offset(0)).unwrap(), Vec::new());
    while let Some((_, batch)) = entries.read().unwrap() {
        let (Some(batch), mut scratch) = (batch, Vec::new()) else { continue };
        let records = batch.records(&mut scratch, usize::MAX).unwrap();
        found.extend(
            records.map(|one| batch.header().base_offset.0 + i64::from(one.unwrap().offset_delta)),
        );
    }
    found
}

/// Keeps the records at even offsets, up to `end`.
fn thin_out(log: &mut Log, end: Offset) -> Result<(), LogError> {
    log.seal_below(end)?;
    let (mut rewrite, mut entries) =
        (log.rewrite(Offset(0), 0), log.entries_within(Offset(0)..end)?);
    while let Some((_, batch)) = entries.read()? {
        let Some(batch) = batch else { continue };
        let kept = batch.retain(&mut Vec::new(), |offset, _| offset.0 % 2 == 0).unwrap();
        kept.map_or(Ok(()), |kept| rewrite.push(&kept))?;
    }
    rewrite.sync()?;
    let compacted = Compacted { end, first_tombstone: end };
    let swap = rewrite.commit(Progress::Compacted { end, compacted })?.unwrap();
    log.swap(swap)?.empty()
}

fn drop_below(log: &mut Log, end: Offset) -> Result<(), LogError> {
    let checkpoint = log.checkpoint(Bytes::new(), Vec::new(), end)?;
    checkpoint.write()?;
    log.checkpointed(&checkpoint)?.empty()
}

/// Lets `change` die at each of its operations in turn, until it gets through. Whether the process is
/// then killed or the power cut, the log has its old records or those that `stays` accepts.
fn dies_at_every_step(
    change: fn(&mut Log, Offset) -> Result<(), LogError>,
    stays: fn(i64, Offset) -> bool,
) {
    for seed in 0..6 {
        for steps in 0.. {
            let (disk, mut history) = (MemoryDisk::default(), History::new(seed, 12_000));
            let mut log = open(&disk, Trust::Cache).unwrap().log;
            history.fill(&mut log, 30);
            let ends: Vec<_> = log.segments().map(|segment| segment.offsets.end).collect();
            let end = ends[[1, ends.len() - 1][seed as usize % 2]];
            let (before, tally) = (offsets(&log), log.tally());
            let after: Vec<_> = before.iter().copied().filter(|at| stays(*at, end)).collect();

            let done = Arc::new(AtomicUsize::new(0));
            disk.fail_when(move |_, _| done.fetch_add(1, Relaxed) >= steps);
            let is_through = change(&mut log, end).is_ok();
            assert!(!is_through || offsets(&log) == after);
            drop(log);
            disk.fail_when(|_, _| false);
            if history.dice.one_in(2) {
                drop(open(&disk, Trust::Nothing).unwrap());
            }
            let left = disk.after_power_cut(|bound| history.dice.below(bound));
            let mut log = open(&left, Trust::Nothing).unwrap().log;
            let is_changed = log.floor() == end;
            assert_eq!(
                &offsets(&log),
                if is_changed { &after } else { &before },
                "seed {seed}, step {steps}"
            );
            assert!(is_changed || !is_through);
            assert_eq!((log.end(), log.tally()), (history.end(), tally));
            assert_eq!(
                files(&left, ".log").len(),
                log.segments().count()
                    + usize::from(log.segments().last().is_none_or(|last| last.is_sealed))
            );
            assert!(files(&left, "").iter().all(|(name, _)| !name.contains("draft")));

            history.append(&mut log).unwrap();
            history.check_entries(&log, end, usize::MAX);
            if is_through {
                assert!(steps > 4, "the change has too few steps to have been tested");
                break;
            }
        }
    }
}

#[test]
fn a_rewrite_that_dies_at_any_step_leaves_the_old_records_or_the_new() {
    dies_at_every_step(thin_out, |offset, end| offset >= end.0 || offset % 2 == 0);
}

#[test]
fn a_removal_that_dies_at_any_step_leaves_the_old_records_or_the_new() {
    dies_at_every_step(drop_below, |offset, end| offset >= end.0);
}

#[test]
fn a_rewritten_log_verifies_and_is_read_from_every_offset_even_with_its_indexes_lost() {
    let (disk, mut history) = (MemoryDisk::default(), History::new(1, 40_000));
    let mut log = open(&disk, Trust::Cache).unwrap().log;
    history.fill(&mut log, 120);
    let end = log.segments().nth(2).unwrap().offsets.end;
    thin_out(&mut log, end).unwrap();
    let (kept, report) = (offsets(&log), verify(&disk));
    assert!(report.damage.is_empty() && report.unfinished.is_none(), "{report:?}");
    assert_eq!((report.records, report.end), (kept.len() as u64, history.end()));

    for (name, _) in files(&disk, "index") {
        crate::fixture::replace(&disk, &name, None);
    }
    for log in [log, open(&disk, Trust::Cache).unwrap().log] {
        for offset in 0..=*kept.last().unwrap() {
            let span = log
                .scan_offset(Offset(offset))
                .unwrap()
                .unwrap()
                .span_from(Offset(offset))
                .unwrap();
            let bytes = span.read(0).unwrap();
            let header = *weirlog_records::Batch::parse(&bytes).unwrap().header();
            let next = kept.iter().find(|kept| **kept >= offset).unwrap();
            assert!((header.base_offset.0..=header.last_offset().0).contains(next));
        }
    }
}
