//! Transactions in situations that are brought about on purpose, under the simulation's own checks.

use weirlog_cluster::Command;
use weirlog_cluster::transactions::TRANSACTIONS_TOPIC;
use weirlog_records::{NodeId, PartitionId};
use weirlog_sim::{DEAD_LETTERS, EVENTS, Ending, Kind, Mark, Options, PLAIN, Record, Sim};

const A: NodeId = NodeId(0);
const B: NodeId = NodeId(1);
const TIMEOUT_MS: i32 = 30_000;

fn cluster(compacts: bool) -> Sim {
    Sim::new(1, Options { transacts: true, compacts, ..Options::default() })
}

/// The pipeline puts it on the partition whose index is `key % 3`.
fn identified(key: u32) -> Record {
    Record { kind: Kind::Identified, key }
}

fn run(sim: &mut Sim, transactor: usize, to: PartitionId, records: &[Record], ending: Ending) {
    sim.transact(transactor, &[(to, records.to_vec())], ending);
    sim.run_until("the transaction is over", |sim| sim.unfinished() == 0);
}

/// Leaves a transaction open, with its records acknowledged.
fn open(sim: &mut Sim, transactor: usize, to: PartitionId, records: &[Record]) {
    let before = sim.count(Mark::BatchAcknowledged);
    sim.transact(transactor, &[(to, records.to_vec())], Ending::Undecided);
    sim.run_until("it is acknowledged", |sim| sim.count(Mark::BatchAcknowledged) > before);
}

#[test]
fn an_abort_through_a_failover_frees_its_ids_and_delivers_nothing() {
    for bumps in [false, true] {
        let mut sim = cluster(false);
        let (here, there) = (sim.partition(EVENTS, 0), sim.partition(EVENTS, 1));
        let (letters, invalid) =
            (sim.partition(DEAD_LETTERS, 0), Record { kind: Kind::Invalid, key: 9 });
        let batch = [identified(3), identified(3), identified(4), invalid, identified(6)];
        let transactor = sim.transactor(bumps, TIMEOUT_MS);
        open(&mut sim, transactor, here, &batch);
        sim.kill(A);
        sim.decide(transactor, Ending::Abort);
        sim.run_until("it is aborted", |sim| sim.count(Mark::TransactionAborted) == 1);
        sim.start(A);
        sim.settle();
        assert_eq!([here, there, letters].map(|id| sim.consumed(id)), [[], [], []]);

        run(&mut sim, transactor, here, &batch, Ending::Commit);
        sim.settle();
        assert_eq!(sim.consumed(here), [identified(3), identified(6)]);
        assert_eq!(
            (sim.consumed(there), sim.consumed(letters)),
            (vec![identified(4)], vec![invalid])
        );
        sim.finish();
    }
}

#[test]
fn a_replica_that_was_away_while_an_abort_was_cleaned_does_not_commit_its_records() {
    for bumps in [false, true] {
        let mut sim = cluster(true);
        let id = sim.partition(PLAIN, 0);
        let [secret, kept, last] = [1, 2, 3].map(|key| Record { kind: Kind::Anonymous, key });
        let transactor = sim.transactor(bumps, TIMEOUT_MS);
        open(&mut sim, transactor, id, &[secret]);
        sim.run_for(3000);
        sim.kill(B);
        sim.decide(transactor, Ending::Abort);
        run(&mut sim, transactor, id, &[kept], Ending::Commit);
        run(&mut sim, transactor, id, &[last], Ending::Commit);
        sim.run_until("the marker may go", |sim| sim.assignment(id).cleaning.purged.0 > 1);
        sim.run_for(3000);

        sim.start(B);
        sim.run_until("it is back in sync", |sim| sim.assignment(id).isr.contains(&B));
        sim.commit(Command::Reassign(vec![(id, Some(vec![B]))]));
        sim.run_until("it serves", |sim| sim.served(B, id).is_some());
        assert_eq!(sim.served(B, id).unwrap(), [kept, last]);
        sim.finish();
    }
}

#[test]
fn a_coordinator_that_is_cut_off_acknowledges_no_commit() {
    // It is at risk only if the commit is the first request to reach it, and chance picks the node.
    for seed in 0..20 {
        let mut sim = Sim::new(seed, Options { transacts: true, ..Options::default() });
        let (home, id) = (sim.partition(TRANSACTIONS_TOPIC, 0), sim.partition(EVENTS, 1));
        let transactor = sim.transactor(false, TIMEOUT_MS);
        let [first, second, aborted] = [1, 4, 7].map(identified);
        run(&mut sim, transactor, id, &[first], Ending::Commit);
        sim.settle();
        // Clients still reach it, and to it the next commit looks like a retry of that one.
        sim.isolate(A);
        sim.run_until("it is replaced", |sim| sim.assignment(home).leader == Some(B));
        // By then the other nodes name its successor.
        sim.run_for(1000);
        run(&mut sim, transactor, id, &[second], Ending::Commit);
        run(&mut sim, transactor, id, &[aborted], Ending::Abort);
        sim.heal();
        sim.settle();
        assert_eq!(sim.consumed(id), [first, second]);
        sim.finish();
    }
}

#[test]
fn a_batch_that_its_abort_overtakes_begins_no_transaction() {
    let mut sim = cluster(false);
    // On the older protocol an abort takes no epoch, so the batch is not fenced.
    let (transactor, id) = (sim.transactor(false, TIMEOUT_MS), sim.partition(PLAIN, 0));
    for key in 0..50 {
        run(&mut sim, transactor, id, &[Record { kind: Kind::Anonymous, key }], Ending::AbortEarly);
        sim.settle();
    }
    assert!(sim.count(Mark::VoucherVoid) > 0);
    sim.finish();
}

#[test]
fn a_late_copy_of_a_marker_does_not_end_the_next_transaction() {
    let mut sim = cluster(false);
    // On the older protocol, all of its transactions share an epoch.
    let (transactor, id) = (sim.transactor(false, TIMEOUT_MS), sim.partition(PLAIN, 0));
    sim.disturb_messages(10);
    for key in 0..200 {
        let ending = if key % 2 == 0 { Ending::Commit } else { Ending::Abort };
        run(&mut sim, transactor, id, &[Record { kind: Kind::Anonymous, key }], ending);
    }
    let refused = sim.count(Mark::LateMarkerRefused);
    sim.finish();
    assert!(refused > 0);
}

#[test]
fn transactions_that_wait_for_each_others_ids_end_by_a_timeout() {
    let mut sim = cluster(false);
    let (here, there) = (sim.partition(EVENTS, 0), sim.partition(EVENTS, 1));
    let (short, long) = (sim.transactor(true, 3000), sim.transactor(true, TIMEOUT_MS));
    // Each begins with the id that the other sends last.
    let crossing = |own: PartitionId, other: PartitionId| {
        let filler = (other, vec![Record { kind: Kind::Noise, key: 0 }]);
        let wanted = |id: PartitionId| (id, vec![identified(3 + id.index.0 as u32)]);
        [vec![wanted(own)], vec![filler; 20], vec![wanted(other)]].concat()
    };
    sim.transact(short, &crossing(here, there), Ending::Commit);
    sim.transact(long, &crossing(there, here), Ending::Commit);
    sim.run_until("both are over", |sim| sim.unfinished() == 0);
    assert!(sim.count(Mark::IdContested) > 0);
    assert_eq!(
        [Mark::TransactionTimedOut, Mark::TransactionCommitted].map(|it| sim.count(it)),
        [1, 1]
    );
    sim.finish();
}
