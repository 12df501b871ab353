//! What a window answers.

use weirlog_dedup::{Error, IdWindow, Sighting};
use weirlog_records::{Offset, Timestamp, WindowTime};

use crate::support::{AMPLE_BYTES, TestDisk, admit, all, id, known, partition, position};

fn window() -> IdWindow {
    TestDisk::default().store(AMPLE_BYTES).window(partition(0)).unwrap()
}

#[test]
fn screening_catches_copies_within_a_batch_and_remembers_nothing() {
    let mut window = window();
    let mut fresh = Vec::new();
    for _ in 0..2 {
        window.screen(&[id(1), id(2), id(1), id(3), id(2)], &mut fresh).unwrap();
        assert_eq!(fresh, [true, true, false, true, false]);
    }
    assert!(window.is_empty());
}

#[test]
fn an_id_expires_exactly_at_its_time_and_does_not_come_back() {
    let mut window = window();
    (0..10).for_each(|number| admit(&mut window, number..number + 1, number as u64));
    window.expire(WindowTime(4));
    window.expire(WindowTime(2));
    assert_eq!(known(&mut window, 0..12), all(4..10));
    assert_eq!(window.len(), 6);
}

#[test]
fn the_later_copy_of_an_id_counts_until_it_is_truncated() {
    let mut window = window();
    let first = Sighting { offset: Offset(5), at: WindowTime(1), wall: Timestamp::NONE };
    let second =
        Sighting { offset: Offset(i64::MAX), at: WindowTime(u64::MAX), wall: Timestamp(i64::MIN) };
    for copy in [first, second] {
        window.admit([(id(0), copy.offset)], copy.at, copy.wall);
    }
    assert_eq!(window.lookup(id(0)).unwrap(), Some(second));
    window.truncate(Offset(6));
    assert_eq!(window.lookup(id(0)).unwrap(), Some(first));
}

#[test]
fn no_id_is_lost_while_the_index_splits_and_merges() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let mut window = store.window(partition(0)).unwrap();
    for time in 0..50 {
        admit(&mut window, time * 1000..(time + 1) * 1000, time as u64);
    }
    window.stage(position(45_500));
    store.commit().unwrap();
    assert_eq!(known(&mut window, 0..51_000), all(0..50_000));

    window.truncate(Offset(47_000));
    window.expire(WindowTime(44));
    assert_eq!(known(&mut window, 0..51_000), all(44_000..47_000));

    admit(&mut window, 47_000..70_000, 50);
    assert_eq!(known(&mut window, 40_000..71_000), all(44_000..70_000));
}

#[test]
fn a_partition_has_one_window_at_a_time() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let window = store.window(partition(0)).unwrap();
    assert!(matches!(store.window(partition(0)), Err(Error::InUse(_))));
    assert!(matches!(store.remove(partition(0)), Err(Error::InUse(_))));
    drop(window);
    store.window(partition(0)).unwrap();
}

#[test]
fn windows_stay_exact_while_another_thread_commits() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let mut window = store.window(partition(0)).unwrap();
    let producer = std::thread::spawn(move || {
        for end in (100..=20_000).step_by(100) {
            admit(&mut window, end - 100..end, 0);
            window.stage(position(end - 30));
            let start = (end - 600).max(0);
            assert_eq!(known(&mut window, start..end + 10), all(start..end));
        }
    });
    while !producer.is_finished() {
        store.commit().unwrap();
        std::thread::yield_now();
    }
    producer.join().unwrap();
    store.commit().unwrap();
    assert_eq!(known(&mut store.window(partition(0)).unwrap(), 0..20_000), all(0..19_970));
}

#[test]
fn only_ids_that_are_in_the_file_are_not_at_hand() {
    let store = TestDisk::default().store(1 << 30);
    let mut window = store.window(partition(0)).unwrap();
    admit(&mut window, 0..1000, 0);
    assert!(window.has_at_hand(&[id(0), id(999), id(5000)]));
    window.stage(position(1000));
    store.commit().unwrap();
    admit(&mut window, 1000..2000, 0);
    assert!(window.has_at_hand(&[id(1999), id(5000)]));
    assert!(!window.has_at_hand(&[id(1999), id(0)]));
}
