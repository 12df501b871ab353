//! Copying a window to another store.

use weirlog_records::{Offset, WindowTime};

use crate::support::{AMPLE_BYTES, TestDisk, admit, all, id, known, partition, position};

#[test]
fn pages_of_any_size_carry_exactly_the_ids_of_their_offsets_with_their_times() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let mut original = store.window(partition(0)).unwrap();
    (0..300).for_each(|run| admit(&mut original, 10 * run..10 * run + 7, run as u64));
    original.stage(position(3000));
    store.commit().unwrap();

    for (offsets, max_bytes) in [(0..3000, 1), (403..2222, 1), (403..2222, 9000), (8..9, 1)] {
        let mut copy = TestDisk::default().store(AMPLE_BYTES).window(partition(0)).unwrap();
        let (mut from, end) = (Offset(offsets.start), Offset(offsets.end));
        while from < end {
            let page = store.page(partition(0), from..end, max_bytes).unwrap();
            assert!(from < page.end && page.end <= end && !page.is_last);
            page.chunks.iter().for_each(|chunk| copy.admit_page(chunk));
            from = page.end;
        }
        let expected = known(&mut original, offsets);
        assert_eq!(known(&mut copy, 0..3000), expected);
        assert_eq!(copy.len(), expected.len() as u64);
        for number in expected {
            assert_eq!(copy.lookup(id(number)).unwrap(), original.lookup(id(number)).unwrap());
        }
    }
}

#[test]
fn a_page_has_no_id_that_is_not_committed_and_says_that_it_ends_early() {
    let store = TestDisk::default().store(AMPLE_BYTES);
    let mut original = store.window(partition(0)).unwrap();
    admit(&mut original, 0..20, 0);
    original.stage(position(10));
    store.commit().unwrap();
    original.stage(position(20));

    let page = store.page(partition(0), Offset(0)..Offset(20), usize::MAX).unwrap();
    assert_eq!((page.end, page.is_last), (Offset(10), true));
    let mut copy = store.window(partition(1)).unwrap();
    page.chunks.iter().for_each(|chunk| copy.admit_page(chunk));
    assert_eq!(known(&mut copy, 0..20), all(0..10));
    copy.expire(WindowTime(1));
    assert!(copy.is_empty());
}
