//! Copying writes from one log to another, and cutting a log where it parts from another.

use weirlog_log::disk::MemoryDisk;
use weirlog_log::{Log, Room, Trust, transfer};
use weirlog_records::{LeaderEpoch, Offset, Position};

use crate::fixture::{History, files, open, sync};

const SEEDS: u64 = 60;

/// A log with a checkpoint or none, and then a tail of several epochs that may gain a journal.
fn written(seed: u64) -> (MemoryDisk, Log, History) {
    let (disk, mut history) =
        (MemoryDisk::default(), History::new(seed, [2_000, 1 << 20][seed as usize % 2]));
    let mut log = open(&disk, Trust::Cache).unwrap().log;
    if history.dice.one_in(2) {
        history.fill(&mut log, 6);
    }
    for _ in 0..16 {
        history.journaled |= history.dice.one_in(8);
        history.epoch.0 += i32::from(history.dice.one_in(4));
        history.append(&mut log).unwrap();
    }
    (disk, log, history)
}

/// Each write, packed by itself.
fn packed(log: &Log) -> Vec<Vec<u8>> {
    let (mut entries, mut writes) = (log.entries(Offset(0)).unwrap(), Vec::new());
    while let Some((entry, batch)) = entries.read().unwrap() {
        let payloads = entry.leaving.iter().map(|parcel| log.payload(parcel.payload).unwrap());
        let mut out = Vec::new();
        transfer::pack(&mut out, &entry, batch.as_ref(), &payloads.collect::<Vec<_>>());
        writes.push(out);
    }
    writes
}

/// The start of a write in the tail.
fn somewhere(log: &Log, history: &mut History) -> Offset {
    let bases = history.writes.iter().map(|write| write.entry.base);
    let bases: Vec<_> = bases.filter(|base| *base >= log.committed()).collect();
    bases[history.dice.below(bases.len())]
}

/// Checks that the log holds the history up to its own end, and forgets the rest.
fn check_prefix(mut log: Log, history: &mut History) -> Log {
    history.writes.retain(|write| write.entry.end() <= log.end());
    log.commit(log.end());
    history.check_entries(&log, Offset(0), usize::MAX);
    history.check_reads(&log, 3);
    for (payload, bytes) in history.payloads(Offset(0)) {
        assert_eq!(&log.payload(payload).unwrap(), bytes);
    }
    log
}

fn after_power_cut(disk: &MemoryDisk, history: &mut History) -> Log {
    let left = disk.after_power_cut(|bound| history.dice.below(bound));
    open(&left, Trust::Cache).unwrap().log
}

#[test]
fn what_was_cut_stays_cut_through_a_power_cut_and_later_writes() {
    for seed in 0..SEEDS {
        let (disk, mut log, mut history) = written(seed);
        if history.dice.one_in(2) {
            sync(&mut log).unwrap();
        }
        let end = somewhere(&log, &mut history);
        let mut log = check_prefix(log.cut(end).unwrap().log, &mut history);
        assert_eq!((log.end(), after_power_cut(&disk, &mut history).end()), (end, end), "{seed}");

        history.epoch.0 += 1;
        (0..8).for_each(|_| history.append(&mut log).unwrap());
        check_prefix(log, &mut history);
        let log = check_prefix(after_power_cut(&disk, &mut history), &mut history);
        assert!(log.end() >= end, "seed {seed}");
    }
}

#[test]
fn a_cut_that_is_interrupted_leaves_a_prefix_with_all_that_was_to_stay() {
    let mut interrupted = 0;
    for seed in 0..SEEDS {
        let (disk, mut log, mut history) = written(seed);
        sync(&mut log).unwrap();
        let (end, mut left) = (somewhere(&log, &mut history), history.dice.below(12));
        disk.fail_when(move |_, _| left.checked_sub(1).map(|fewer| left = fewer).is_none());
        interrupted += u64::from(log.cut(end).is_err());
        let log = check_prefix(after_power_cut(&disk, &mut history), &mut history);
        assert!(log.end() >= end, "seed {seed}");
    }
    assert!(interrupted > SEEDS / 2);
}

#[test]
fn an_epoch_ends_where_the_next_that_wrote_begins() {
    let mut log = open(&MemoryDisk::default(), Trust::Cache).unwrap().log;
    let mut history = History::new(0, 1 << 20);
    let mut ends = vec![log.position()];
    for epoch in [2, 5].map(LeaderEpoch) {
        history.epoch = epoch;
        (0..2).for_each(|_| history.append(&mut log).unwrap());
        ends.push(Position { epoch, offset: log.end() });
    }
    for (epoch, index) in [(1, 0), (2, 1), (4, 1), (5, 2), (9, 2)] {
        assert_eq!(log.end_of_epoch(LeaderEpoch(epoch)), ends[index]);
    }
    assert_eq!(log.cut(ends[1].offset).unwrap().log.position(), ends[1]);
}

#[test]
fn a_copy_has_the_same_batches_entries_and_payloads() {
    for seed in 0..SEEDS / 4 {
        let (disk, log, history) = written(seed);
        let other = MemoryDisk::default();
        let mut copy = open(&other, Trust::Cache).unwrap().log;
        let stream = packed(&log).concat();
        let mut rest = &stream[..];
        for write in &history.writes {
            let (base, append, context) = transfer::unpack(&mut rest).unwrap();
            let entry = copy.append(append, context, history.roll).unwrap();
            assert_eq!((base, entry.context), (write.entry.base, write.entry.context));
            assert_eq!((&entry.ids, entry.tally), (&write.entry.ids, write.entry.tally));
            let payloads = |log: &Log, entry: &weirlog_log::Entry| -> Vec<_> {
                let parcels = entry.leaving.iter();
                parcels
                    .map(|it| (it.last_offset, it.awaited, log.payload(it.payload).unwrap()))
                    .collect()
            };
            assert_eq!(payloads(&copy, &entry), payloads(&log, &write.entry));
        }
        assert!(rest.is_empty() && files(&other, ".log") == files(&disk, ".log"), "seed {seed}");
    }
}

#[test]
fn a_write_that_is_cut_short_or_damaged_on_its_way_is_refused() {
    for seed in 0..4 {
        for mut write in packed(&written(seed).1) {
            for len in (0..write.len()).step_by(7).chain([write.len() - 1]) {
                assert!(transfer::unpack(&mut &write[..len]).is_none());
            }
            *write.last_mut().unwrap() ^= 1;
            assert!(transfer::unpack(&mut &write[..]).is_none());
        }
    }
}

#[test]
fn writes_in_memory_are_those_in_the_files_until_they_are_committed() {
    for seed in 0..SEEDS / 4 {
        let (_, mut log, mut history) = written(seed);
        let (from, earlier) = (log.end(), history.writes.len());
        log.keep_recent(Some(&Room::new(1 << 20)));
        (0..6).for_each(|_| history.append(&mut log).unwrap());
        let in_files = packed(&log).split_off(earlier);
        assert_eq!(Vec::from_iter(log.recent(from)), Vec::from_iter(&in_files), "seed {seed}");

        let middle = history.writes[earlier + 2].entry.base;
        log.commit(middle);
        assert_eq!((log.recent(from).count(), log.recent(middle).count()), (0, 4));
        log.keep_recent(None);
        assert_eq!(log.recent(middle).count(), 0);
    }
}

#[test]
fn a_write_with_no_room_in_memory_ends_the_run_and_commits_make_room() {
    let (_, mut log, mut history) = written(1);
    log.keep_recent(Some(&Room::new(20_000)));
    for _ in 0..3 {
        let (from, earlier) = (log.end(), history.writes.len());
        (0..200).for_each(|_| history.append(&mut log).unwrap());
        let (kept, in_files) = (Vec::from_iter(log.recent(from)), packed(&log).split_off(earlier));
        assert!((1..200).contains(&kept.len()));
        assert_eq!(kept, Vec::from_iter(&in_files[..kept.len()]));
        log.commit(log.end());
    }
}
