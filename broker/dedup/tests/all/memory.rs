//! The budget, and the giving back of memory and disk.

use weirlog_dedup::IdWindow;
use weirlog_records::WindowTime;

use crate::support::{AMPLE_BYTES, TestDisk, admit, all, known, partition, position};

const BUDGET_BYTES: u64 = 256 << 10;

/// Admits batches of 100, each at the time of its first offset, until there is no room.
fn admit_until_full(window: &mut IdWindow, mut end: i64) -> i64 {
    while window.has_room(100) {
        admit(window, end..end + 100, end as u64);
        end += 100;
        assert!(end < 100_000, "the budget never ran out");
    }
    end
}

#[test]
fn the_budget_is_shared_and_commits_and_expiry_make_room() {
    let store = TestDisk::default().store(BUDGET_BYTES);
    let mut window = store.window(partition(0)).unwrap();
    let other = store.window(partition(1)).unwrap();
    let mut end = admit_until_full(&mut window, 0);
    assert!(store.memory_bytes().abs_diff(BUDGET_BYTES) < BUDGET_BYTES / 10);
    assert!(!other.has_room(100));
    assert!(other.has_room(0));

    window.stage(position(end));
    assert!(store.memory_bytes() > BUDGET_BYTES * 9 / 10);
    store.commit().unwrap();
    assert!(other.has_room(100));

    while window.has_room(100) {
        end = admit_until_full(&mut window, end);
        window.stage(position(end));
        store.commit().unwrap();
    }
    let horizon = end / 1000 * 200;
    window.expire(WindowTime(horizon as u64));
    assert!(other.has_room(100));
    assert_eq!(known(&mut window, 0..end), all(horizon..end));
}

#[test]
fn admitting_goes_over_the_budget_and_forgets_nothing() {
    let store = TestDisk::default().store(BUDGET_BYTES);
    let mut window = store.window(partition(0)).unwrap();
    assert!(window.has_room(usize::MAX));
    admit(&mut window, 0..20_000, 0);
    assert!(store.memory_bytes() > BUDGET_BYTES);
    assert_eq!(known(&mut window, 0..20_000), all(0..20_000));
}

#[test]
fn a_window_gives_back_memory_as_it_drains() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let unused_bytes = store.memory_bytes();
    let mut window = store.window(partition(0)).unwrap();
    assert_eq!(store.memory_bytes(), unused_bytes);
    admit(&mut window, 0..45_000, 0);
    admit(&mut window, 45_000..50_000, 1);
    window.stage(position(50_000));
    store.commit().unwrap();
    assert!(store.memory_bytes() - unused_bytes < 50_000 * 13);

    window.expire(WindowTime(1));
    assert!(store.memory_bytes() - unused_bytes < 5000 * 20);
    window.expire(WindowTime(2));
    assert_eq!(store.memory_bytes(), unused_bytes);
}

#[test]
fn the_file_stops_growing_when_ids_expire_as_fast_as_they_come() {
    let disk = TestDisk::default();
    let store = disk.store(AMPLE_BYTES);
    let mut window = store.window(partition(0)).unwrap();
    for time in 0..60 {
        window.expire(WindowTime((time as u64).saturating_sub(1)));
        admit(&mut window, time * 2000..(time + 1) * 2000, time as u64);
        window.stage(position((time + 1) * 2000));
        store.commit().unwrap();
    }
    assert!(disk.size_bytes() < 120_000 * 16 / 3, "{} bytes", disk.size_bytes());
}

#[test]
fn expiry_alone_deletes_ids_from_the_file_and_keeps_the_stamp() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let mut window = store.window(partition(0)).unwrap();
    admit(&mut window, 0..1000, 0);
    window.stage(position(1000));
    store.commit().unwrap();
    window.expire(WindowTime(1));
    store.commit().unwrap();
    drop(window);

    let window = store.window(partition(0)).unwrap();
    assert_eq!((window.len(), window.stamp()), (0, Some(position(1000))));
}

#[test]
fn many_small_stages_share_chunks() {
    let disk = TestDisk::default();
    let store = disk.store(AMPLE_BYTES);
    let unused_bytes = store.memory_bytes();
    let mut window = store.window(partition(0)).unwrap();
    for end in 1..=600 {
        admit(&mut window, end - 1..end, end as u64 * 30_000);
        window.stage(position(end));
        if end % 2 == 0 {
            store.commit().unwrap();
        }
    }
    assert!(store.memory_bytes() - unused_bytes < 600 * 12 + 5000);
    assert!(disk.size_bytes() < 300 << 10, "{} bytes", disk.size_bytes());
    assert_eq!(known(&mut window, 0..700), all(0..600));
}
