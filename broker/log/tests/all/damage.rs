//! Files that change after they were safely stored.

use weirlog_log::disk::MemoryDisk;
use weirlog_log::{Log, LogError, Part, Trust};
use weirlog_records::Offset;

use crate::fixture::{History, files, open, replace, sync, verify};

const INDEXES: [&str; 3] = [".index", ".timeindex", ".journalindex"];

fn filled(history: &mut History, writes: usize) -> (MemoryDisk, Log) {
    let disk = MemoryDisk::default();
    let mut log = open(&disk, Trust::Cache).unwrap().log;
    history.fill(&mut log, writes);
    let report = verify(&disk);
    assert!(report.damage.is_empty() && report.unfinished.is_none(), "{report:?}");
    (disk, log)
}

fn assert_reported(disk: &MemoryDisk, name: &str) {
    let report = verify(disk);
    assert!(
        report.damage.iter().any(|damage| damage.to_string().contains(name)),
        "{name}: {report:?}"
    );
}

fn audit(log: &mut Log, part: Part) -> Result<(), LogError> {
    let Part::Segment(base) = part else { return Ok(()) };
    log.audit(base).map_or(Ok(()), |audit| log.conclude(audit.run(|_| true)))
}

fn audit_all(log: &mut Log) -> Result<(), LogError> {
    log.parts().into_iter().try_for_each(|part| audit(log, part))
}

/// Runs `check` with each byte of a file flipped in turn.
fn with_each_flip(disk: &MemoryDisk, name: &str, mask: u8, mut check: impl FnMut(usize)) {
    let mut bytes = files(disk, name).remove(0).1;
    for at in 0..bytes.len() {
        bytes[at] ^= mask;
        replace(disk, name, Some(&bytes));
        check(at);
        bytes[at] ^= mask;
    }
    replace(disk, name, Some(&bytes));
}

#[test]
fn a_short_or_missing_file_below_the_checkpoint_is_an_error_and_nothing_is_cut() {
    let mut history = History::new(1, 8_000);
    let (disk, mut log) = filled(&mut history, 40);
    history.append(&mut log).unwrap();
    for (name, bytes) in
        [".log", ".journal", "checkpoint"].iter().flat_map(|ending| files(&disk, ending))
    {
        for remains in [Some(&bytes[..bytes.len() / 2]), None] {
            replace(&disk, &name, remains);
            let before = files(&disk, "");
            let error = open(&disk, Trust::Cache).unwrap_err();
            assert!(
                matches!(&error, LogError::Damaged { path, .. } if path.ends_with(&name)),
                "{error}"
            );
            assert!(files(&disk, "") == before);
            assert_reported(&disk, &name);
        }
        replace(&disk, &name, Some(&bytes));
    }
    history.check_reads(&open(&disk, Trust::Cache).unwrap().log, 20);
}

#[test]
fn verifying_finds_a_flip_of_any_byte() {
    let mut history = History { value_bytes: 4, ..History::new(2, 500) };
    let (disk, _) = filled(&mut history, 14);
    for ending in [".log", ".journal", ".outbox", "checkpoint"] {
        assert!(!files(&disk, ending).is_empty());
        for (name, _) in files(&disk, ending) {
            with_each_flip(&disk, &name, 1, |_| assert_reported(&disk, &name));
        }
    }
}

#[test]
fn an_audit_finds_a_flip_of_any_byte() {
    let mut history = History { value_bytes: 4, ..History::new(2, 500) };
    let (disk, mut log) = filled(&mut history, 14);
    for (name, _) in [".log", ".journal"].iter().flat_map(|ending| files(&disk, ending)) {
        with_each_flip(&disk, &name, 1, |at| {
            assert!(audit_all(&mut log).is_err_and(|it| it.is_damage()), "{name} at {at}");
        });
    }
    audit_all(&mut log).unwrap();
}

#[test]
fn a_read_that_meets_a_flip_gives_nothing_and_names_the_segment_to_audit() {
    let mut history = History { value_bytes: 4, ..History::new(7, 500) };
    let disk = MemoryDisk::default();
    let mut log = open(&disk, Trust::Cache).unwrap().log;
    (0..14).for_each(|_| history.append(&mut log).unwrap());
    log.commit(log.end());
    let read = |log: &Log, at| log.scan_offset(at)?.unwrap().span_from(at)?.read(usize::MAX);
    for (name, sound) in files(&disk, ".log") {
        let base = Offset(name.trim_end_matches(".log").parse().unwrap());
        for mask in [1, 0x80] {
            with_each_flip(&disk, &name, mask, |at| {
                assert!(read(&log, base).is_err(), "{name} at {at}");
                assert_eq!(Vec::from_iter(log.take_doubts()), [Part::Segment(base)]);
            });
        }
        assert_eq!(read(&log, base).unwrap(), sound);
    }
}

#[test]
fn damage_to_a_synced_write_above_the_checkpoint_is_an_error_and_nothing_is_cut() {
    for journaled in [false, true] {
        let mut history = History { journaled, value_bytes: 4, ..History::new(8, 1 << 20) };
        let disk = MemoryDisk::default();
        let mut log = open(&disk, Trust::Cache).unwrap().log;
        (0..5).for_each(|_| history.append(&mut log).unwrap());
        sync(&mut log).unwrap();
        let assert_refused = |at: usize| {
            let before = files(&disk, "");
            assert!(
                open(&disk, Trust::Cache).is_err_and(|it| it.is_damage()),
                "{journaled} at {at}"
            );
            assert!(files(&disk, "") == before);
        };
        for (name, sound) in [".log", ".journal"].iter().flat_map(|ending| files(&disk, ending)) {
            with_each_flip(&disk, &name, 1, assert_refused);
            for len in 0..sound.len() {
                replace(&disk, &name, Some(&sound[..len]));
                assert_refused(len);
            }
            replace(&disk, &name, Some(&sound));
        }
        assert_eq!(open(&disk, Trust::Cache).unwrap().log.end(), history.end());
    }
}

#[test]
fn a_torn_write_above_the_checkpoint_is_unfinished_and_is_cut() {
    let mut history = History::new(3, 1 << 20);
    let (disk, mut log) = filled(&mut history, 10);
    (0..2).for_each(|_| history.append(&mut log).unwrap());
    let (name, bytes) = files(&disk, ".journal").remove(0);
    replace(&disk, &name, Some(&bytes[..bytes.len() - 1]));
    history.writes.pop();
    let report = verify(&disk);
    assert!(report.damage.is_empty() && report.unfinished.is_some(), "{report:?}");
    assert_eq!(report.end, history.end());
    history.check_reads(&open(&disk, Trust::Cache).unwrap().log, 20);
    assert!(verify(&disk).unfinished.is_none());
}

#[test]
fn indexes_too_large_for_memory_are_searched_in_their_files() {
    let mut history = History { journaled: true, value_bytes: 500, ..History::new(4, 1 << 30) };
    let (disk, log) = filled(&mut history, 6_000);
    for ending in INDEXES {
        let row_bytes = if ending == ".timeindex" { 12 } else { 8 };
        assert!(files(&disk, ending)[0].1.len() / row_bytes > 150);
    }
    history.check_reads(&log, 40);

    // A read that went by no index would start here. From offset 100 on, every index has a row.
    for (name, mut bytes) in [".log", ".journal"].iter().flat_map(|ending| files(&disk, ending)) {
        bytes[..20].fill(0xff);
        replace(&disk, &name, Some(&bytes));
    }
    history.check_reads_from(&open(&disk, Trust::Cache).unwrap().log, Offset(100), 40);
}

#[test]
fn a_lost_index_is_reported_does_not_fail_reads_and_is_rebuilt() {
    let mut history = History::new(5, 60_000);
    let (disk, _) = filled(&mut history, 200);
    let before = files(&disk, "");
    for ending in INDEXES {
        let log = open(&disk, Trust::Cache).unwrap().log;
        assert!(!files(&disk, ending).is_empty());
        for (name, _) in files(&disk, ending) {
            replace(&disk, &name, None);
            assert_reported(&disk, &name);
        }
        history.check_reads(&log, 30);
        open(&disk, Trust::Cache).unwrap();
        assert!(files(&disk, "") == before);
    }
}

#[test]
fn a_wrong_index_is_reported_changes_no_answer_and_is_mended_by_an_audit() {
    let mut history = History::new(6, 60_000);
    let (disk, _) = filled(&mut history, 200);
    for (name, sound) in INDEXES.iter().flat_map(|ending| files(&disk, ending)) {
        for _ in 0..10 {
            let mut bytes = sound.clone();
            let from = history.dice.below(3);
            for word in bytes.chunks_mut(4).skip(from).step_by(1 + history.dice.below(3)) {
                word[2 + history.dice.below(2)] ^= 1 << history.dice.below(8);
            }
            replace(&disk, &name, Some(&bytes));
            if bytes != sound {
                assert_reported(&disk, &name);
            }
            let mut log = open(&disk, Trust::Cache).unwrap().log;
            history.check_reads(&log, 20);
            audit_all(&mut log).unwrap();
            assert!(files(&disk, &name)[0].1 == sound);
        }
    }
}
