//! Sequences, epochs, and the batches that wait behind a refused one.

use weirlog_cluster::{Admission, Producers, Refusals, SequenceError};
use weirlog_records::{Offset, ProducerEpoch, ProducerId, ProducerStamp, Sequence, Timestamp};

fn stamp(id: i64, epoch: i16, sequence: i32) -> ProducerStamp {
    ProducerStamp { id: ProducerId(id), epoch: ProducerEpoch(epoch), sequence: Sequence(sequence) }
}

fn out_of_order(sent: i32, expected: i32) -> Result<Admission, SequenceError> {
    Err(SequenceError::OutOfOrder { sent: Sequence(sent), expected: Sequence(expected) })
}

#[test]
fn the_last_five_batches_are_known_as_retries() {
    let mut producers = Producers::default();
    for n in 0..6 {
        assert_eq!(producers.check(stamp(1, 0, 2 * n), 2), Ok(Admission::Append));
        producers.appended(stamp(1, 0, 2 * n), 2, Offset((10 * n).into()), Timestamp(0));
    }
    assert_eq!(producers.check(stamp(1, 0, 2), 2), Ok(Admission::Retry(Offset(10))));
    assert_eq!(producers.check(stamp(1, 0, 2), 1), out_of_order(2, 12));
    assert_eq!(producers.check(stamp(1, 0, 0), 2), out_of_order(0, 12));
    assert_eq!(producers.check(stamp(1, 0, 13), 2), out_of_order(13, 12));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let mut producers = Producers::default();
    producers.appended(stamp(1, 0, 0), 1, Offset(0), Timestamp(0));
    assert_eq!(producers.check(stamp(1, 1, 1), 1), out_of_order(1, 0));
    assert_eq!(producers.check(stamp(1, 1, 0), 1), Ok(Admission::Append));
    producers.appended(stamp(1, 1, 0), 1, Offset(1), Timestamp(0));
    assert_eq!(producers.check(stamp(1, 1, 0), 1), Ok(Admission::Retry(Offset(1))));
    assert!(matches!(producers.check(stamp(1, 0, 0), 1), Err(SequenceError::Fenced { .. })));
}

#[test]
fn only_a_known_producers_earlier_batches_are_vouched_for() {
    let mut producers = Producers::default();
    assert!(!producers.has_all_before(stamp(1, 0, 2), 1));
    producers.appended(stamp(1, 0, 0), 2, Offset(0), Timestamp(0));
    assert!(producers.has_all_before(stamp(1, 0, 0), 2));
    assert!(producers.has_all_before(stamp(1, 0, 2), 1));
    assert!(!producers.has_all_before(stamp(1, 0, 3), 1));
}

#[test]
fn sequences_wrap_to_zero() {
    let mut producers = Producers::default();
    producers.appended(stamp(1, 0, i32::MAX), 2, Offset(0), Timestamp(0));
    assert_eq!(producers.check(stamp(1, 0, 1), 1), Ok(Admission::Append));
}

#[test]
fn at_the_limit_a_new_producer_waits_for_one_to_expire() {
    let mut producers = Producers::default();
    for id in 0..100_000 {
        producers.appended(stamp(id, 0, 0), 1, Offset(id), Timestamp(id));
    }
    producers.expire(Timestamp(99), 100, |_| false);
    assert_eq!(producers.check(stamp(100_000, 0, 0), 1), Err(SequenceError::TooManyProducers));
    assert_eq!(producers.check(stamp(0, 0, 1), 1), Ok(Admission::Append));
    producers.expire(Timestamp(100), 100, |_| false);
    assert_eq!(producers.check(stamp(100_000, 0, 0), 1), Ok(Admission::Append));
}

#[test]
fn a_refusal_blocks_only_later_batches_of_its_producer_and_not_for_ever() {
    let mut refusals = Refusals::default();
    refusals.refused("p", stamp(1, 0, 5), 0);
    assert!(refusals.blocks(&"p", stamp(1, 0, 6), 59_999));
    assert!(!refusals.blocks(&"p", stamp(1, 0, 6), 60_000));
    assert!(!refusals.blocks(&"q", stamp(1, 0, 6), 0));
    for free in [stamp(1, 0, 4), stamp(1, 0, 5), stamp(1, 1, 6), stamp(2, 0, 6)] {
        assert!(!refusals.blocks(&"p", free, 0));
    }
}

#[test]
fn a_refusal_ends_with_its_own_batch_or_a_new_epoch() {
    for (settled, left) in [(stamp(1, 0, 4), 1), (stamp(1, 0, 5), 0), (stamp(1, 1, 0), 0)] {
        let mut refusals = Refusals::default();
        refusals.refused("p", stamp(1, 0, 5), 0);
        refusals.settled("p", settled);
        assert_eq!(refusals.count(), left);
    }
}

#[test]
fn of_two_refused_batches_the_earlier_keeps_its_place() {
    for order in [[5, 6], [6, 5]] {
        let mut refusals = Refusals::default();
        for sequence in order {
            refusals.refused("p", stamp(1, 0, sequence), 0);
        }
        assert!(refusals.blocks(&"p", stamp(1, 0, 6), 0));
    }
}
