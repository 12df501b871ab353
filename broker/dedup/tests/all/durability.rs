//! What reaches the file, and what happens when the file fails.

use std::sync::Arc;

use parking_lot::Mutex;
use weirlog_dedup::{Error, IdStore, Options};

use crate::support::{AMPLE_BYTES, TestDisk, admit, all, id, known, partition, position};

const OPTIONS: Options = Options { memory_budget_bytes: AMPLE_BYTES };

/// Commits the ids `0..count` to a partition.
fn fill(store: &IdStore, index: i32, count: i64) {
    let mut window = store.window(partition(index)).unwrap();
    admit(&mut window, 0..count, 0);
    window.stage(position(count));
    store.commit().unwrap();
}

#[test]
fn a_reopened_file_has_exactly_the_ids_below_the_stamp() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ids.redb");
    {
        let store = IdStore::open(&path, OPTIONS).unwrap();
        let error = IdStore::open(&path, OPTIONS).unwrap_err().to_string();
        assert!(error.contains("ids.redb") && error.contains("in use"), "{error}");
        let mut window = store.window(partition(0)).unwrap();
        admit(&mut window, 0..1000, 0);
        window.stage(position(600));
        store.commit().unwrap();
        window.stage(position(900));
        assert_eq!(window.unstaged(), 100);
    }
    let mut window = IdStore::open(&path, OPTIONS).unwrap().window(partition(0)).unwrap();
    assert_eq!(window.stamp(), Some(position(600)));
    assert_eq!(known(&mut window, 0..1000), all(0..600));
}

#[test]
fn a_file_of_another_kind_is_set_aside_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("ids.redb"), "not a database\n".repeat(1000));
    std::fs::write(&path, &text).unwrap();
    assert_eq!(IdStore::open(&path, OPTIONS).unwrap().partitions().unwrap(), []);
    assert_eq!(std::fs::read_to_string(path.with_added_extension("damaged")).unwrap(), text);
}

#[test]
fn after_damage_to_any_page_each_window_is_whole_or_absent() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ids.redb");
    let store = IdStore::open(&path, OPTIONS).unwrap();
    (0..3).for_each(|index| fill(&store, index, 600));
    drop(store);

    let (sound, mut salvages) = (std::fs::read(&path).unwrap(), 0);
    let used = (0..).step_by(4096).zip(sound.chunks(4096)).filter(|it| it.1 != [0; 4096]);
    for at in used.flat_map(|(page, _)| [0, 2, 9, 70, 1000].map(|within| page + within)) {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x10;
        std::fs::write(&path, bytes).unwrap();
        let store = IdStore::open(&path, OPTIONS).unwrap_or_else(|error| panic!("{at}: {error}"));
        let kept = store.partitions().unwrap();
        for partition in &kept {
            assert_eq!(known(&mut store.window(*partition).unwrap(), 0..700), all(0..600), "{at}");
        }
        salvages += usize::from(matches!(kept.len(), 1 | 2));
    }
    assert_ne!(salvages, 0);
}

#[test]
fn idle_windows_write_nothing() {
    let disk = TestDisk::default();
    let store = disk.store(AMPLE_BYTES);
    fill(&store, 0, 10);
    let changes = disk.changes();
    let _unused = store.window(partition(1)).unwrap();
    let mut window = store.window(partition(0)).unwrap();
    window.stage(position(10));
    store.remove(partition(2)).unwrap();
    store.commit().unwrap();
    assert_eq!(disk.changes(), changes);
    assert_eq!(store.partitions().unwrap(), [partition(0)]);
}

#[test]
fn a_commit_that_fails_at_any_point_is_whole_or_absent_and_the_next_makes_it_good() {
    for passing in 0.. {
        let disk = TestDisk::default();
        let store = disk.store(AMPLE_BYTES);
        fill(&store, 0, 300);
        let mut window = store.window(partition(0)).unwrap();
        admit(&mut window, 300..900, 0);
        window.stage(position(900));
        disk.fail(passing, u64::MAX);
        if store.commit().is_ok() {
            assert!(passing > 5, "the commit met too few faults to show anything");
            break;
        }
        for restarted in [disk.after_kill(), disk.after_power_cut()] {
            let mut window = restarted.store(AMPLE_BYTES).window(partition(0)).unwrap();
            let end = window.stamp().unwrap().offset.0;
            assert!(end == 300 || end == 900);
            assert_eq!(known(&mut window, 0..900), all(0..end));
        }
        store.commit().unwrap_err();

        disk.heal();
        assert_eq!(known(&mut window, 0..900), all(0..900));
        store.commit().unwrap();
        let mut window = disk.after_power_cut().store(AMPLE_BYTES).window(partition(0)).unwrap();
        assert_eq!(known(&mut window, 0..900), all(0..900));
    }
}

#[test]
fn what_is_staged_during_a_commit_waits_for_the_next() {
    let disk = TestDisk::default();
    let store = disk.store(AMPLE_BYTES);
    let window = Arc::new(Mutex::new(store.window(partition(0)).unwrap()));
    admit(&mut window.lock(), 0..20, 0);
    window.lock().stage(position(10));
    let meanwhile = Arc::clone(&window);
    disk.during_next_sync(move || meanwhile.lock().stage(position(20)));
    for end in [10, 20] {
        store.commit().unwrap();
        let mut restarted = disk.after_power_cut().store(AMPLE_BYTES).window(partition(0)).unwrap();
        assert_eq!(known(&mut restarted, 0..30), all(0..end));
    }
}

#[test]
fn a_read_error_is_reported_and_the_next_screen_succeeds() {
    let disk = TestDisk::default();
    let store = disk.store(0);
    fill(&store, 0, 1000);
    let mut window = store.window(partition(0)).unwrap();
    disk.fail(0, 1);
    let mut fresh = Vec::new();
    assert!(matches!(window.screen(&[id(0)], &mut fresh), Err(Error::Storage(_))));
    assert!(fresh.is_empty());
    assert_eq!(known(&mut window, 0..1), [0]);
}

#[test]
fn a_flipped_bit_is_an_error_of_that_partition_alone() {
    let disk = TestDisk::default();
    let store = disk.store(0);
    fill(&store, 0, 1000);
    fill(&store, 1, 100);
    let mut window = store.window(partition(0)).unwrap();
    assert_ne!(disk.damage(&id(400).0.to_le_bytes()), 0);

    let error = window.screen(&[id(400)], &mut Vec::new()).unwrap_err();
    assert!(error.to_string().contains("chunk 1 fails its checksum"), "{error}");
    drop(window);
    assert!(matches!(store.window(partition(0)), Err(Error::DamagedWindow { .. })));
    assert_eq!(known(&mut store.window(partition(1)).unwrap(), 0..200), all(0..100));

    store.remove(partition(0)).unwrap();
    assert!(store.window(partition(0)).unwrap().is_empty());
}

#[test]
fn a_lost_stamp_is_an_error_and_not_an_empty_window() {
    let disk = TestDisk::default();
    let store = disk.store(0);
    fill(&store, 0, 10);
    // The head's key, which unlike a chunk's is followed by the stamp.
    let head = [&partition(0).topic.0[..], &[0; 4], &position(10).epoch.0.to_le_bytes()].concat();
    assert_ne!(disk.damage(&head), 0);
    let error = store.window(partition(0)).unwrap_err();
    assert!(error.to_string().contains("its stamp is missing"), "{error}");
}

#[test]
fn removal_takes_what_is_staged_too_and_spares_other_partitions() {
    let disk = TestDisk::default();
    let store = disk.store(AMPLE_BYTES);
    let unused_bytes = store.memory_bytes();
    (0..3).for_each(|index| fill(&store, index, 600));
    let mut window = store.window(partition(1)).unwrap();
    admit(&mut window, 600..1200, 0);
    window.stage(position(1200));
    drop(window);
    store.remove(partition(1)).unwrap();
    assert_eq!(store.memory_bytes(), unused_bytes);
    store.commit().unwrap();

    let store = disk.after_power_cut().store(AMPLE_BYTES);
    assert_eq!(store.partitions().unwrap(), [partition(0), partition(2)]);
    for (index, end) in [(0, 600), (1, 0), (2, 600)] {
        assert_eq!(known(&mut store.window(partition(index)).unwrap(), 0..1200), all(0..end));
    }
}
