//! A partition's open and aborted transactions.

use proptest::prelude::*;
use weirlog_cluster::{Isolation, Voided};
use weirlog_records::{
    BatchBuilder, BatchHeader, Codec, Incarnation, LeaderEpoch, Marker, Offset, ProducerEpoch,
    ProducerId, ProducerStamp, Timestamp,
};

#[derive(Clone, Copy, Debug)]
enum Write {
    /// A record of this producer's transaction.
    Stored(i64),
    /// The same, dropped or moved by a pipeline.
    Gone(i64),
    Commit(i64),
    Abort(i64),
}
use Write::*;

fn producer(id: i64) -> Incarnation {
    Incarnation { id: ProducerId(id), epoch: ProducerEpoch(0) }
}

fn header(id: i64, offset: i64) -> BatchHeader {
    let mut builder = BatchBuilder::default();
    builder.push(Offset(offset), Timestamp(0), &[1, 1, 0]);
    let batch = builder.finish(Codec::None, Some(ProducerStamp::unnumbered(producer(id))));
    *batch.unwrap().into_transactional().header()
}

/// Each write takes one offset.
fn follow(isolation: &mut Isolation, from: i64, writes: &[Write]) {
    for (offset, write) in (from..).zip(writes) {
        let (Stored(id) | Gone(id) | Commit(id) | Abort(id)) = *write;
        let is_shown = match write {
            Stored(_) => true,
            Gone(_) => false,
            _ => isolation.has_records(ProducerId(id)),
        };
        let batch = is_shown.then(|| header(id, offset));
        if let Stored(_) | Gone(_) = write {
            isolation.wrote(ProducerId(id), Offset(offset), batch.as_ref());
        } else {
            let commits = matches!(write, Commit(_));
            let marker =
                Marker { producer: producer(id), commits, coordinator_epoch: LeaderEpoch(0) };
            isolation.ended(marker, Offset(offset));
        }
        batch.inspect(|batch| isolation.stored(batch));
    }
}

fn after(writes: &[Write]) -> Isolation {
    let mut isolation = Isolation::default();
    follow(&mut isolation, 0, writes);
    isolation
}

#[test]
fn a_transaction_holds_readers_up_from_its_first_record_until_its_marker_is_committed() {
    let isolation = after(&[Stored(1), Commit(1), Gone(2), Stored(2), Stored(1), Commit(2)]);
    let stable_end =
        |committed| isolation.stable_end(Offset(committed)).map(|it| it.start.0..it.end.0);
    assert_eq!(stable_end(1), Some(0..0));
    assert_eq!(stable_end(3), None);
    assert_eq!(stable_end(5), Some(2..3));
    assert_eq!(stable_end(6), Some(4..4));
    assert_eq!(isolation.first_undecided(Offset(5)), Some(Offset(2)));
}

#[test]
fn a_transaction_with_no_survivor_holds_no_reader_up_and_is_not_listed() {
    let mut isolation = after(&[Gone(1), Stored(2), Commit(2)]);
    assert_eq!(isolation.stable_end(Offset(3)), None);
    assert_eq!(isolation.first_undecided(Offset(3)), Some(Offset(0)));
    follow(&mut isolation, 3, &[Abort(1)]);
    assert_eq!(isolation.aborts(), []);
}

#[test]
fn a_fetch_ends_early_among_very_many_aborts_and_still_names_all_that_it_touches() {
    let writes = [&[Stored(1)], &[Stored(2), Abort(2)].repeat(1500)[..], &[Abort(1)]].concat();
    let (aborts, end) = after(&writes).aborts_among(Offset(0)..Offset(writes.len() as i64));
    assert_eq!((aborts.len(), end), (1001, Offset(2001)));
    assert_eq!(aborts[1000].producer, ProducerId(1));
}

#[test]
fn a_replica_that_skips_ahead_keeps_the_aborts_that_its_leader_has_forgotten() {
    let writes = [Stored(1), Abort(1), Stored(1), Abort(1), Stored(1), Abort(1)];
    let mut leader = after(&writes);
    leader.forget_below(Offset(2));
    assert_eq!(leader.aborts().len(), 2);
    leader.inherit(&after(&writes[..4]));
    assert_eq!(leader.aborts(), after(&writes).aborts());
}

fn writes() -> impl Strategy<Value = Vec<Write>> {
    let write = |(kind, id): (usize, i64)| [Stored, Stored, Gone, Commit, Abort][kind](id);
    prop::collection::vec((0..5_usize, 0..3_i64).prop_map(write), 1..40)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_aborts_of_any_stretch_void_exactly_its_aborted_records(writes in writes(), from in 0..40_i64, length in 1..20_i64) {
        let (aborts, _) = after(&writes).aborts_among(Offset(from)..Offset(from + length));
        let voided = Voided::from(aborts);
        for (offset, write) in (0..).zip(&writes).skip(from as usize).take(length as usize) {
            let Stored(id) = *write else { continue };
            let is_marker = |it: &&Write| matches!(it, Commit(own) | Abort(own) if *own == id);
            let is_aborted = matches!(writes[offset as usize..].iter().find(is_marker), Some(Abort(_)));
            prop_assert_eq!(voided.contains(&header(id, offset)), is_aborted, "at {}", offset);
        }
    }

    #[test]
    fn following_again_from_any_floor_lists_the_same_records_as_aborted(writes in writes(), floor in 0..40_usize) {
        let whole = after(&writes);
        // A floor is below every transaction that is still open.
        let first_open = whole.first_undecided(Offset(i64::MAX));
        let floor = floor.min(first_open.map_or(writes.len(), |first| first.0 as usize));
        let mut again = whole.clone();
        again.rewind(Offset(floor as i64), Offset(floor as i64));
        follow(&mut again, floor as i64, &writes[floor..]);
        let firsts = |it: &Isolation| it.aborts().iter().map(|it| (it.producer, it.first)).collect::<Vec<_>>();
        prop_assert_eq!(firsts(&again), firsts(&whole));
    }
}
