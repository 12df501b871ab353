//! Outboxes and cursors.

use weirlog_cluster::{Cursors, Outbox, Pending};
use weirlog_records::{
    LeaderEpoch, Offset, PartitionId, PartitionIndex, Position, ProducerId, Spooled, TopicId,
};

fn partition(index: i32) -> PartitionId {
    PartitionId { topic: TopicId::default(), index: PartitionIndex(index) }
}

fn at(epoch: i32, offset: i64) -> Position {
    Position { epoch: LeaderEpoch(epoch), offset: Offset(offset) }
}

fn parcel(offset: i64) -> Pending {
    let payload = Spooled { at: 0, len: 0, crc: 0 };
    Pending { position: at(1, offset), written: Offset(offset), payload }
}

/// Offsets 0 and 2 are moved to partition 1, and offset 1 is a dead letter for partition 2.
fn outbox() -> Outbox {
    let mut outbox = Outbox::default();
    for (offset, to) in [(0, 1), (1, 2), (2, 1)] {
        outbox.push(partition(to), parcel(offset), to == 1);
    }
    outbox
}

#[test]
fn only_committed_parcels_leave_and_the_oldest_first() {
    let ready = |committed| -> Vec<_> {
        outbox().ready(partition(1), Offset(committed)).map(|parcel| parcel.position).collect()
    };
    assert_eq!(ready(2), [at(1, 0)]);
    assert_eq!(ready(3), [at(1, 0), at(1, 2)]);
}

#[test]
fn an_acknowledgement_waits_for_moved_records_and_not_for_dead_letters() {
    let mut outbox = outbox();
    assert!(!outbox.has_landed(Offset(0)..Offset(2)));
    outbox.confirm(partition(1), at(1, 0));
    assert!(outbox.has_landed(Offset(0)..Offset(2)));
    assert!(!outbox.has_landed(Offset(2)..Offset(3)));
}

#[test]
fn a_cursor_from_an_earlier_epoch_confirms_nothing() {
    let mut confirmed = outbox();
    confirmed.confirm(partition(1), at(0, 99));
    assert_eq!(confirmed, outbox());
}

#[test]
fn even_an_empty_parcel_has_weight_until_it_is_gone() {
    let mut outbox = outbox();
    outbox.abandon(partition(1));
    assert!(outbox.weight_bytes() > 0 && outbox.destinations().eq([partition(2)]));
    outbox.confirm(partition(2), at(1, 1));
    assert_eq!(outbox, Outbox::default());
}

#[test]
fn only_deleted_sources_lose_their_cursors() {
    let mut cursors = Cursors::default();
    cursors.advance(partition(1), at(0, 1));
    cursors.advance(partition(2), at(0, 2));
    cursors.forget(|source| source == partition(1));
    assert_eq!([1, 2].map(|index| cursors.get(partition(index))), [None, Some(at(0, 2))]);
}

#[test]
fn held_parcels_leave_at_their_commit_marker_and_never_after_an_abort() {
    let (commits, aborts, mut outbox) = (ProducerId(1), ProducerId(2), Outbox::default());
    for (producer, offset, to) in
        [(commits, 0, 1), (aborts, 1, 1), (commits, 2, 1), (commits, 3, 2)]
    {
        outbox.hold(producer, partition(to), parcel(offset));
    }
    outbox.push(partition(1), parcel(4), true);
    let ready = |outbox: &Outbox, to, committed| -> Vec<_> {
        let parcels = outbox.ready(partition(to), Offset(committed));
        parcels.map(|parcel| (parcel.written.0, parcel.position)).collect()
    };
    assert_eq!(ready(&outbox, 1, 5), [(4, at(1, 4))]);
    assert_eq!(outbox.positions_needed(commits), 2);

    outbox.discard(aborts);
    outbox.release(commits, at(2, 6), 2);
    assert_eq!(outbox.held_bytes(), 0);
    assert_eq!(ready(&outbox, 1, 6), [(4, at(1, 4))]);
    assert_eq!(ready(&outbox, 1, 8), [(4, at(1, 4)), (0, at(2, 6)), (2, at(2, 7))]);
    assert_eq!(ready(&outbox, 2, 8), [(3, at(2, 7))]);
    assert_eq!(outbox.first_written(), Some(Offset(0)));
}
