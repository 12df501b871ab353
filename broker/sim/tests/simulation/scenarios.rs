//! Failures that other brokers have had, each brought about on purpose. The simulation's own checks
//! run throughout, and each test also asserts that its situation arose.

use std::ops::Range;

use weirlog_cluster::Command;
use weirlog_cluster::settings::Fsync;
use weirlog_log::disk::Operation;
use weirlog_records::{NodeId, Offset, PartitionId};
use weirlog_sim::{DEAD_LETTERS, EVENTS, Kind, Mark, Options, PLAIN, Record, Sim};

const A: NodeId = NodeId(0);
const B: NodeId = NodeId(1);
const C: NodeId = NodeId(2);
const D: NodeId = NodeId(3);

/// A cluster, and the pipeline's partition on A, B and C, which A leads.
fn cluster(options: Options) -> (Sim, PartitionId) {
    let sim = Sim::new(1, options);
    let id = sim.partition(EVENTS, 0);
    (sim, id)
}

/// Records with ids, which the pipeline keeps on that partition.
fn records(numbers: Range<u32>) -> Vec<Record> {
    numbers.map(|number| Record { kind: Kind::Identified, key: 3 * number }).collect()
}

/// Sends one batch, from a new producer.
fn send(sim: &mut Sim, id: PartitionId, numbers: Range<u32>) {
    let producer = sim.producer(id);
    sim.produce(producer, &records(numbers));
}

fn store(sim: &mut Sim, id: PartitionId, numbers: Range<u32>) {
    send(sim, id, numbers);
    sim.run_until("all is acknowledged", |sim| sim.unacknowledged() == 0);
}

fn end(sim: &Sim, node: NodeId, id: PartitionId) -> Option<Offset> {
    sim.status(node, id).map(|status| status.reserved_end)
}

fn await_leader(sim: &mut Sim, id: PartitionId, node: NodeId) {
    sim.run_until("the expected node leads", |sim| sim.assignment(id).leader == Some(node));
}

/// Lets the cluster recover, and checks that it holds these records, once each.
fn finish_with(mut sim: Sim, id: PartitionId, numbers: Range<u32>) {
    sim.node_ids().for_each(|node| sim.start(node));
    sim.settle();
    let mut consumed = sim.consumed(id);
    consumed.sort_by_key(|record| record.key);
    assert_eq!(consumed, records(numbers));
    sim.finish();
}

#[test]
fn a_retry_is_stored_once_when_the_leader_dies_before_the_commit() {
    for is_replicated in [false, true] {
        let (mut sim, id) = cluster(Options::default());
        send(&mut sim, id, 0..3);
        let holder = if is_replicated { B } else { A };
        sim.run_until("it is appended", |sim| end(sim, holder, id) == Some(Offset(3)));
        sim.kill(A);
        assert_eq!(sim.consumed(id), []);

        sim.run_until("the retry is acknowledged", |sim| sim.unacknowledged() == 0);
        assert_eq!(sim.count(Mark::RetryRecognisedAfterFailover) > 0, is_replicated);
        sim.start(A);
        sim.settle();
        assert_eq!(sim.count(Mark::Truncation) == 0, is_replicated);
        finish_with(sim, id, 0..3);
    }
}

#[test]
fn a_follower_that_is_away_for_longer_than_the_window_ends_up_identical() {
    let (mut sim, id) = cluster(Options { window_ms: 2000, ..Options::default() });
    store(&mut sim, id, 0..2);
    sim.kill(B);
    store(&mut sim, id, 2..4);
    store(&mut sim, id, 2..4);
    sim.run_for(6000);
    store(&mut sim, id, 0..4);
    assert_eq!(sim.consumed(id), [records(0..4), records(0..4)].concat(), "the window ran out");

    sim.start(B);
    sim.run_until("it is back in sync", |sim| sim.assignment(id).isr.contains(&B));
    sim.finish();
}

#[test]
fn a_wiped_replica_gets_the_ids_of_deleted_records_by_snapshot_through_any_crash() {
    for crash_after in [None, Some(Mark::SnapshotTaken), Some(Mark::IdsCopied)] {
        let (mut sim, id) = cluster(Options::default());
        // These fill several chunks of the window.
        (0..6).for_each(|batch| store(&mut sim, id, 100 * batch..100 * (batch + 1)));
        sim.delete_records(id, 0);
        sim.run_until("the files have gone", |sim| sim.status(A, id).unwrap().size_bytes == 0);
        store(&mut sim, id, 600..603);
        sim.wipe(B);
        sim.start(B);
        if let Some(mark) = crash_after {
            sim.run_until("the copy is under way", |sim| sim.count(mark) > 0);
            sim.cut_power(B, false);
            sim.start(B);
        }
        sim.settle();
        assert_eq!(sim.count(Mark::SnapshotTaken), 1);

        sim.kill(A);
        await_leader(&mut sim, id, B);
        store(&mut sim, id, 0..605);
        assert_eq!(sim.status(B, id).unwrap().tally.duplicates, 603);
        finish_with(sim, id, 0..605);
    }
}

#[test]
fn a_replica_that_was_away_while_a_tombstone_was_purged_does_not_bring_its_record_back() {
    // The replica leaves either before the tombstone is written, or after.
    for has_tombstone in [false, true] {
        let mut sim = Sim::new(1, Options { compacts: true, ..Options::default() });
        let id = sim.partition(PLAIN, 0);
        let producer = sim.producer(id);
        let write = |sim: &mut Sim, kind, key| {
            sim.produce(producer, &[Record { kind, key }]);
            sim.run_until("it is acknowledged", |sim| sim.unacknowledged() == 0);
        };
        write(&mut sim, Kind::Anonymous, 1);
        write(&mut sim, Kind::Anonymous, 2);
        sim.run_for(3000);
        if !has_tombstone {
            sim.kill(A);
        }
        write(&mut sim, Kind::Noise, 1);
        write(&mut sim, Kind::Anonymous, 3);
        sim.kill(A);
        sim.run_until("the tombstone has gone", |sim| sim.count(Mark::TombstonePurged) > 0);

        sim.start(A);
        sim.run_until("it is back in sync", |sim| sim.assignment(id).isr.contains(&A));
        sim.commit(Command::Reassign(vec![(id, Some(vec![A]))]));
        sim.run_until("it serves", |sim| sim.served(A, id).is_some());
        let kept = [2, 3].map(|key| Record { kind: Kind::Anonymous, key });
        assert_eq!(sim.served(A, id).unwrap(), kept);
        assert_eq!(sim.count(Mark::CompactedRecordsCopied) > 0, !has_tombstone);
        sim.finish();
    }
}

/// A cluster with the compaction stage, in which C leads a partition with a record that it drops.
fn with_a_doomed_record() -> (Sim, PartitionId, [Record; 2]) {
    let mut sim = Sim::new(1, Options { compacts: true, has_cleaners: true, ..Options::default() });
    let id = sim.partition(PLAIN, 0);
    let [first, doomed, last] = [1, 12, 2].map(|key| Record { kind: Kind::Anonymous, key });
    let producer = sim.producer(id);
    sim.produce(producer, &[first, doomed, last]);
    sim.run_until("it is acknowledged", |sim| sim.unacknowledged() == 0);
    (sim, id, [first, last])
}

#[test]
fn a_replica_that_skips_a_sieve_copies_its_records_afresh() {
    let (mut sim, id, kept) = with_a_doomed_record();
    sim.hold_compaction(A, true);
    sim.run_for(2000);
    sim.kill(A);
    sim.hold_compaction(A, false);
    sim.run_until("it has gone", |sim| sim.count(Mark::StageRemovedRecord) > 0);
    // Compaction by key rewrites the sieve's segment. A second sieve would make up for the first.
    sim.swap_cleaners(false);
    let (producer, later) = (sim.producer(id), Record { kind: Kind::Anonymous, key: 3 });
    sim.produce(producer, &[later]);
    sim.run_until("compaction by key", |sim| sim.assignment(id).cleaning.compacted > Offset(4));
    sim.run_for(3000);

    sim.start(A);
    sim.run_until("it is back in sync", |sim| sim.assignment(id).isr.contains(&A));
    assert!(sim.count(Mark::SnapshotTaken) > 0);
    sim.commit(Command::Reassign(vec![(id, Some(vec![A]))]));
    sim.run_until("it serves", |sim| sim.served(A, id).is_some());
    assert_eq!(sim.served(A, id).unwrap(), [kept[0], kept[1], later]);
    sim.finish();
}

#[test]
fn a_new_leader_serves_nothing_that_the_last_had_sieved() {
    let (mut sim, id, kept) = with_a_doomed_record();
    [A, B].into_iter().for_each(|node| sim.hold_compaction(node, true));
    sim.run_until("it has gone", |sim| sim.served(C, id).is_some_and(|served| served == kept));
    sim.kill(C);
    await_leader(&mut sim, id, A);
    sim.run_for(1000);
    assert_eq!(sim.served(A, id), None);
    [A, B].into_iter().for_each(|node| sim.hold_compaction(node, false));
    sim.run_until("it serves", |sim| sim.served(A, id).is_some());
    assert_eq!(sim.served(A, id).unwrap(), kept);
    sim.finish();
}

#[test]
fn a_copy_that_began_above_a_sieve_waits_for_a_leader_that_has_yet_to_carry_it_out() {
    let options = Options { nodes: 4, compacts: true, has_cleaners: true, ..Options::default() };
    let mut sim = Sim::new(1, options);
    let (id, record) = (sim.partition(PLAIN, 0), |key| Record { kind: Kind::Anonymous, key });
    [A, D].into_iter().for_each(|node| sim.hold_compaction(node, true));
    let producer = sim.producer(id);
    for (passes, keys) in [(1, [1, 12]), (2, [2, 25])] {
        sim.produce(producer, &keys.map(record));
        sim.run_until("the pass", |sim| sim.count(Mark::SieveWritten) == passes);
    }
    sim.run_for(3000);
    sim.commit(Command::Reassign(vec![(id, Some(vec![C, D, A, B]))]));
    sim.run_until("it takes a snapshot", |sim| sim.count(Mark::SnapshotTaken) > 0);
    sim.stall_fetches(true);
    sim.kill(C);
    await_leader(&mut sim, id, D);
    sim.stall_fetches(false);
    sim.run_for(2000);
    assert!(!sim.assignment(id).isr.contains(&B));
    [A, D].into_iter().for_each(|node| sim.hold_compaction(node, false));
    sim.finish();
}

#[test]
fn a_replica_that_is_half_way_through_a_snapshot_loses_an_election_by_logs() {
    let mut sim = Sim::new(1, Options { compacts: true, ..Options::default() });
    let id = sim.partition(PLAIN, 0);
    // C would win a tie, and stays eligible because too few are in sync without it.
    sim.commit(Command::Reassign(vec![(id, Some(vec![C, A, B]))]));
    sim.settle();
    sim.kill(B);
    sim.hold_syncs(C);
    let (producer, kept) =
        (sim.producer(id), [1, 2].map(|key| Record { kind: Kind::Anonymous, key }));
    sim.produce(producer, &kept);
    sim.run_until("it is acknowledged", |sim| sim.unacknowledged() == 0);
    sim.run_for(600);
    sim.cut_power(C, false);
    sim.run_for(5000);
    sim.start(C);
    sim.run_until("it takes a snapshot", |sim| sim.count(Mark::SnapshotTaken) > 0);
    sim.stall_fetches(true);
    sim.start(B);
    sim.kill(A);
    sim.run_until("it is active before A is", |sim| sim.is_active(C) && !sim.is_active(A));
    sim.start(A);
    sim.run_until("both stand", |sim| sim.assignment(id).last_eligible.keys().eq(&[A, C]));
    sim.run_until("there is an election", |sim| sim.assignment(id).leader.is_some());
    assert_eq!(sim.assignment(id).leader, Some(A));
    sim.stall_fetches(false);
    sim.finish();
}

#[test]
fn no_resend_gets_through_during_an_election_or_a_swap() {
    let (mut sim, id) = cluster(Options::default());
    store(&mut sim, id, 0..3);
    for round in 0..30 {
        let elsewhere = sim.partition(EVENTS, round % 3);
        send(&mut sim, elsewhere, 0..3);
        match round {
            5 => sim.kill(A),
            8 | 20 => sim.swap_pipeline(),
            _ => {}
        }
        sim.run_for(40);
    }
    sim.run_until("every resend is acknowledged", |sim| sim.unacknowledged() == 0);
    assert_eq!(sim.assignment(id).leader, Some(B));
    assert_eq!(sim.status(B, id).unwrap().tally.duplicates, 90);
    finish_with(sim, id, 0..3);
}

#[test]
fn producers_are_pushed_back_while_the_dead_letter_topic_is_offline() {
    let (mut sim, id) = cluster(Options { nodes: 4, outbox_max_bytes: 2000, ..Options::default() });
    let dead_letters = sim.partition(DEAD_LETTERS, 0);
    sim.commit(Command::Reassign(vec![(dead_letters, Some(vec![D]))]));
    sim.settle();
    sim.kill(D);
    let producer = sim.producer(id);
    (0..40).for_each(|key| sim.produce(producer, &[Record { kind: Kind::Invalid, key }]));
    sim.run_for(10_000);

    assert_eq!(sim.assignment(dead_letters).leader, None);
    assert!(sim.count(Mark::OutboxFull) > 0);
    let held = sim.status(A, id).unwrap().undelivered_parcels;
    assert!((1..8).contains(&held), "the outbox holds {held} parcels");
    assert_eq!(sim.unacknowledged(), 40 - held);

    sim.start(D);
    sim.settle();
    assert_eq!(sim.consumed(dead_letters).len(), 40);
    sim.finish();
}

#[test]
fn an_offset_never_holds_two_records_after_elections_in_quick_succession() {
    let (mut sim, id) = cluster(Options::default());
    store(&mut sim, id, 0..2);
    for (leader, next, numbers) in [(A, B, 2..5), (B, C, 5..6)] {
        let before = end(&sim, leader, id);
        send(&mut sim, id, numbers);
        sim.run_until("the leader appends", |sim| end(sim, leader, id) > before);
        assert_eq!(end(&sim, next, id), Some(Offset(2)), "only the leader has the write");
        sim.kill(leader);
        sim.start(leader);
        await_leader(&mut sim, id, next);
    }
    sim.settle();
    assert!(sim.count(Mark::Truncation) >= 2);
    finish_with(sim, id, 0..6);
}

#[test]
fn a_late_isr_change_cannot_admit_a_node_that_was_wiped_since() {
    let (mut sim, id) = cluster(Options::default());
    sim.kill(C);
    store(&mut sim, id, 0..3);
    sim.hold_isr_changes();
    sim.start(C);
    sim.run_until("it has caught up", |sim| end(sim, C, id) == Some(Offset(3)));
    sim.run_for(1000);
    assert!(sim.held_isr_changes() > 0);

    sim.wipe(C);
    sim.run_until("it is fenced", |sim| !sim.is_active(C));
    sim.start(C);
    sim.run_until("it is let back in", |sim| sim.is_active(C));
    let version = sim.assignment(id).version;
    sim.release_isr_changes();
    assert!(sim.assignment(id).version > version, "only the wipe stands in the change's way");
    assert_eq!(sim.assignment(id).isr, [A, B]);
    finish_with(sim, id, 0..3);
}

#[test]
fn nothing_is_lost_when_the_last_in_sync_replica_loses_its_unsynced_writes() {
    let (mut sim, id) = cluster(Options::default());
    sim.hold_syncs(A);
    store(&mut sim, id, 0..3);
    sim.stall_fetches(true);
    send(&mut sim, id, 3..4);
    sim.run_until("the leader alone is in sync", |sim| sim.assignment(id).isr == [A]);

    sim.cut_power(A, false);
    sim.start(A);
    sim.run_until("it has recovered", |sim| end(sim, A, id).is_some());
    assert_eq!(end(&sim, A, id), Some(Offset(0)), "it lost acknowledged records");
    assert_eq!(sim.assignment(id).leader, Some(B));
    assert!(sim.count(Mark::ElectionFromElr) > 0);
    sim.stall_fetches(false);
    finish_with(sim, id, 0..4);
}

#[test]
fn with_fsync_always_acknowledged_records_survive_a_power_cut_on_every_node() {
    let (mut sim, id) = cluster(Options { fsync: Fsync::Always, ..Options::default() });
    store(&mut sim, id, 0..3);
    send(&mut sim, id, 3..5);
    sim.run_until("more is appended", |sim| end(sim, A, id) == Some(Offset(5)));
    sim.node_ids().for_each(|node| sim.cut_power(node, false));
    assert!(sim.count(Mark::PowerCutLostWrites) > 0);

    sim.node_ids().for_each(|node| sim.start(node));
    store(&mut sim, id, 0..3);
    assert!(sim.count(Mark::ElectionByReportedLogs) > 0);
    finish_with(sim, id, 0..5);
}

#[test]
fn crashes_during_a_move_or_a_decommission_lose_nothing() {
    for victim in [A, B, D] {
        for is_decommission in [false, true] {
            let (mut sim, id) = cluster(Options { nodes: 4, ..Options::default() });
            (0..5).for_each(|number| store(&mut sim, id, number..number + 1));
            sim.commit(match is_decommission {
                true => Command::Decommission { node: A },
                false => Command::Reassign(vec![(id, Some(vec![D, B, C]))]),
            });
            send(&mut sim, id, 3..8);
            sim.run_until("the copy has begun", |sim| end(sim, D, id) > Some(Offset(0)));
            assert!(sim.assignment(id).reassignment.is_some());
            sim.cut_power(victim, true);
            sim.run_for(1000);

            sim.start(victim);
            sim.settle();
            assert!(!sim.assignment(id).replicas.contains(&A));
            finish_with(sim, id, 0..8);
        }
    }
}

#[test]
fn a_leader_that_was_elected_by_its_log_can_lose_its_disk_before_the_others_rejoin() {
    let (mut sim, id) = cluster(Options::default());
    store(&mut sim, id, 0..3);
    sim.stall_fetches(true);
    sim.node_ids().for_each(|node| sim.kill(node));
    sim.node_ids().for_each(|node| sim.start(node));
    sim.run_for(3000);
    assert!(sim.count(Mark::ElectionByReportedLogs) > 0);
    let [leader] = sim.assignment(id).isr[..] else { panic!("another replica has rejoined") };

    sim.wipe(leader);
    sim.stall_fetches(false);
    finish_with(sim, id, 0..3);
}

#[test]
fn a_failed_sync_leaves_no_hole_when_the_process_dies_before_it_recovers() {
    let (mut sim, id) = cluster(Options { fsync: Fsync::Always, ..Options::default() });
    store(&mut sim, id, 0..3);
    sim.settle();
    send(&mut sim, id, 3..6);
    sim.run_until("a follower appends", |sim| end(sim, B, id) == Some(Offset(6)));
    sim.fail_once(B, Operation::Sync, 0);
    sim.run_until("its sync fails", |sim| end(sim, B, id).is_none());
    sim.kill(B);
    sim.start(B);
    store(&mut sim, id, 6..9);
    sim.run_for(5000);

    sim.cut_power(B, false);
    finish_with(sim, id, 0..9);
}
