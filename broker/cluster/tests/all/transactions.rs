//! The transaction coordinator, on a clock and a log that the test drives.

use std::collections::BTreeMap;

use weirlog_cluster::coordination::*;
use weirlog_cluster::settings::NodeConfig;
use weirlog_cluster::transactions::TransactionError::*;
use weirlog_cluster::transactions::*;
use weirlog_records::{
    Batch, Incarnation, LeaderEpoch, PartitionIndex, ProducerEpoch, ProducerId, Timestamp,
};

const TIMEOUT_MS: i32 = 10_000;
const EXPIRATION_MS: u64 = 100_000;

type Answer = Result<Incarnation, TransactionError>;

/// The coordinator of the id `a`.
struct Scene {
    machine: Transactions,
    now_ms: u64,
    /// Whether every write is committed at once.
    is_prompt: bool,
    log: Vec<Vec<u8>>,
    serial: u64,
    answers: BTreeMap<Ticket, Answer>,
    /// The decisions whose markers are not written yet.
    orders: Vec<Order>,
}

fn machine(epoch: LeaderEpoch) -> Transactions {
    let settings = [("transactional.id.expiration.ms".into(), EXPIRATION_MS.to_string())];
    Transactions::new(NodeConfig::resolve(&settings.into()).unwrap(), epoch)
}

fn partition(index: i32) -> TopicPartition {
    TopicPartition { topic: "t".into(), index: PartitionIndex(index) }
}

fn adding(producer: Incarnation, index: i32) -> Request {
    Request::Add { producer, partitions: vec![partition(index)] }
}

fn next(producer: Incarnation) -> Incarnation {
    Incarnation { epoch: ProducerEpoch(producer.epoch.0 + 1), ..producer }
}

impl Scene {
    /// With a producer that has begun no transaction.
    fn new() -> (Scene, Incarnation) {
        let (log, answers, orders) = Default::default();
        let machine = machine(LeaderEpoch(0));
        let mut scene =
            Scene { machine, now_ms: 0, is_prompt: true, log, serial: 0, answers, orders };
        let producer = scene.init(None).unwrap();
        (scene, producer)
    }

    /// With one that has a transaction open on partition 0.
    fn open() -> (Scene, Incarnation) {
        let (mut scene, producer) = Scene::new();
        scene.ask(adding(producer, 0)).unwrap();
        (scene, producer)
    }

    fn now(&self) -> Time {
        Time { wall: Timestamp(self.now_ms as i64), monotonic_ms: self.now_ms }
    }

    fn send(&mut self, request: Request) -> Result<Ticket, TransactionError> {
        self.serial += 1;
        let (ticket, now) = (Ticket(self.serial), self.now());
        self.machine.supply(ProducerId(self.serial as i64));
        let taken = self.machine.ask("a", &request, ticket, now);
        self.settle();
        taken.map(|()| ticket)
    }

    fn ask(&mut self, request: Request) -> Answer {
        self.send(request).and_then(|ticket| self.answers.remove(&ticket).unwrap())
    }

    fn init(&mut self, held: Option<Incarnation>) -> Answer {
        self.ask(Request::Init { timeout_ms: TIMEOUT_MS, held })
    }

    fn end(&mut self, producer: Incarnation, commits: bool, bumps: bool) -> Answer {
        self.ask(Request::End { producer, commits, bumps })
    }

    fn write(&mut self, outcome: Result<(), Setback>) {
        let Some(Outgoing::Batch(batch, _)) = self.machine.next_write(self.now().wall) else {
            panic!("no batch waits to be written")
        };
        self.log.extend(outcome.map(|()| batch));
        self.machine.written(outcome, self.now());
        self.settle();
    }

    fn settle(&mut self) {
        if self.is_prompt && self.machine.has_write() {
            self.write(Ok(()));
        }
        for output in self.machine.take_outputs() {
            match output {
                Output::Answer(ticket, answer) => {
                    assert!(self.answers.insert(ticket, answer).is_none())
                }
                Output::Decided(order) => self.orders.push(order),
                Output::TimedOut(_) => {}
            }
        }
    }

    /// Writes the markers of the one decision that there is.
    fn mark(&mut self) -> Order {
        let [order] = std::mem::take(&mut self.orders).try_into().unwrap();
        self.machine.marked("a", order.decision, self.now());
        self.settle();
        order
    }

    fn pass(&mut self, ms: u64) {
        self.now_ms += ms;
        if self.machine.next_tick_ms().is_some_and(|ms| ms <= self.now_ms) {
            self.machine.tick(self.now());
        }
        self.settle();
    }

    fn fail_over(&mut self) {
        let (mut successor, mut scratch) =
            (machine(LeaderEpoch(self.machine.epoch().0 + 1)), Vec::new());
        for batch in &self.log {
            for record in Batch::parse(batch).unwrap().records(&mut scratch, usize::MAX).unwrap() {
                successor.replay(&record.unwrap().body, None).unwrap();
            }
        }
        assert_eq!(successor.get("a"), self.machine.get("a"));
        successor.resume(self.now());
        (self.machine, self.orders) = (successor, Vec::new());
        self.settle();
    }

    fn state(&self) -> Option<State> {
        self.machine.get("a").map(|stored| stored.state)
    }
}

#[test]
fn no_marker_goes_before_its_decision_is_stored_and_no_transaction_begins_before_the_markers() {
    let (mut scene, producer) = Scene::open();
    scene.is_prompt = false;
    let ticket = scene.send(Request::End { producer, commits: true, bumps: true }).unwrap();
    assert!(scene.orders.is_empty() && scene.answers.is_empty());
    scene.is_prompt = true;
    scene.settle();
    assert_eq!(scene.answers[&ticket], Ok(next(producer)));
    assert_eq!(scene.ask(adding(next(producer), 1)), Err(Concurrent));

    let Order { decision: Decision { marker, .. }, partitions, .. } = scene.mark();
    assert_eq!(
        (marker.producer, marker.commits, partitions),
        (next(producer), true, vec![partition(0)])
    );
    assert_eq!(scene.state(), Some(State::Complete { commits: true }));
    scene.ask(adding(next(producer), 1)).unwrap();
    assert_eq!(scene.machine.get("a").unwrap().partitions, [partition(1)].into());
}

#[test]
fn a_new_coordinator_finishes_a_decision_and_knows_its_retry() {
    for bumps in [false, true] {
        let (mut scene, producer) = Scene::open();
        let answer = scene.end(producer, true, bumps);
        let first = scene.orders[0].decision.marker;
        scene.fail_over();
        assert_eq!(scene.end(producer, true, bumps), if bumps { answer } else { Err(Concurrent) });
        let again = scene.mark().decision.marker;
        assert_eq!((again.producer, again.commits), (first.producer, true));
        assert!(again.coordinator_epoch > first.coordinator_epoch);
        scene.fail_over();
        assert_eq!(scene.end(producer, true, bumps), answer);
        assert_eq!(scene.end(producer, false, bumps), Err(InvalidState));
        assert!(scene.orders.is_empty());
    }
}

#[test]
fn a_coordinator_that_cannot_write_does_not_say_how_a_transaction_ended() {
    let (mut scene, producer) = Scene::open();
    scene.end(producer, true, false).unwrap();
    scene.mark();
    scene.is_prompt = false;
    for (producer, commits) in [(producer, true), (producer, false), (next(producer), true)] {
        let ticket = scene.send(Request::End { producer, commits, bumps: false }).unwrap();
        scene.write(Err(Setback::NotCoordinator));
        assert_eq!(scene.answers[&ticket], Err(NotCoordinator));
    }
}

#[test]
fn on_the_newer_protocol_nothing_late_touches_the_next_transaction() {
    let (mut scene, old) = Scene::open();
    let new = scene.end(old, false, true).unwrap();
    scene.mark();
    assert_eq!(scene.ask(adding(old, 0)), Err(Fenced));
    scene.ask(adding(new, 1)).unwrap();
    for commits in [false, true] {
        assert_eq!(scene.end(old, commits, true), Err(Fenced));
    }
    assert_eq!(scene.init(Some(old)), Err(Fenced));
    assert_eq!(scene.state(), Some(State::Ongoing));
}

#[test]
fn only_a_partition_of_an_open_transaction_is_vouched_for() {
    let (mut scene, producer) = Scene::open();
    let verify = |index| Request::Verify { producer, partition: partition(index) };
    assert_eq!((scene.ask(verify(0)), scene.ask(verify(1))), (Ok(producer), Err(NotAdded)));
    scene.end(producer, true, false).unwrap();
    assert_eq!(scene.ask(verify(0)), Err(Concurrent));
    scene.mark();
    assert_eq!(scene.ask(verify(0)), Err(NotAdded));
}

#[test]
fn a_new_producer_waits_until_the_last_ones_transaction_is_aborted() {
    let (mut scene, old) = Scene::open();
    assert_eq!(scene.init(None), Err(Concurrent));
    let marker = scene.mark().decision.marker;
    assert_eq!(scene.end(old, true, false), Err(Fenced));
    assert_eq!((marker.producer, marker.commits), (next(old), false));
    assert_eq!(scene.init(None), Ok(next(next(old))));
    assert_eq!(scene.init(Some(old)), Err(Fenced));
}

#[test]
fn a_timeout_counts_from_the_first_partition_through_a_failover() {
    let (mut scene, producer) = Scene::open();
    scene.pass(4000);
    scene.ask(adding(producer, 1)).unwrap();
    scene.fail_over();
    scene.pass(TIMEOUT_MS as u64 - 4001);
    assert_eq!(scene.state(), Some(State::Ongoing));
    scene.pass(1);
    assert!(!scene.mark().decision.marker.commits);
    assert_eq!(scene.end(producer, true, false), Err(Fenced));
    assert_eq!(scene.end(producer, true, true), Err(Fenced));
    assert!(scene.init(Some(producer)).is_ok_and(|again| again.epoch > producer.epoch));
}

#[test]
fn a_write_that_fails_changes_nothing_and_the_coordinator_tries_its_own_again() {
    let (mut scene, producer) = Scene::open();
    scene.is_prompt = false;
    let ticket = scene.send(Request::End { producer, commits: true, bumps: true }).unwrap();
    scene.write(Err(Setback::Unavailable));
    assert_eq!((scene.answers[&ticket], scene.state()), (Err(Unavailable), Some(State::Ongoing)));

    scene.pass(TIMEOUT_MS as u64);
    scene.write(Err(Setback::Unavailable));
    assert!(scene.orders.is_empty());
    scene.pass(1000);
    scene.write(Ok(()));
    assert_eq!(scene.state(), Some(State::Prepared { commits: false }));
}

#[test]
fn partitions_that_are_added_at_once_share_a_write() {
    let (mut scene, producer) = Scene::new();
    scene.is_prompt = false;
    let tickets = [0, 1, 1, 2].map(|index| scene.send(adding(producer, index)).unwrap());
    scene.write(Ok(()));
    assert_eq!(tickets.map(|ticket| scene.answers[&ticket]), [Ok(producer); 4]);
    assert_eq!(scene.machine.get("a").unwrap().partitions.len(), 3);
}

fn open_at_the_last_epoch() -> (Scene, Incarnation) {
    let (mut scene, mut producer) = Scene::new();
    while producer.epoch.0 < i16::MAX - 1 {
        scene.log.clear();
        producer = scene.init(None).unwrap();
    }
    scene.ask(adding(producer, 0)).unwrap();
    (scene, producer)
}

#[test]
fn a_producer_at_the_last_epoch_is_fenced_by_one_with_a_new_id() {
    let (mut scene, producer) = open_at_the_last_epoch();
    assert_eq!(scene.init(None), Err(Concurrent));
    assert_eq!(scene.mark().decision.marker.producer, next(producer));
    let successor = scene.init(None).unwrap();
    assert!(successor.id != producer.id && successor.epoch.0 == 1);
}

#[test]
fn a_producer_whose_epochs_run_out_goes_on_under_a_new_id() {
    let (mut scene, producer) = open_at_the_last_epoch();
    let successor = scene.end(producer, true, true).unwrap();
    assert!(successor.id != producer.id && successor.epoch.0 == 0);
    scene.fail_over();
    assert_eq!(scene.ask(adding(successor, 0)), Err(Concurrent));
    assert_eq!(scene.mark().decision.marker.producer, next(producer));
    assert_eq!(scene.end(producer, true, true), Ok(successor));
    assert_eq!(scene.ask(adding(producer, 0)), Err(UnknownProducer));
    assert_eq!(scene.ask(adding(successor, 0)), Ok(successor));
}

#[test]
fn an_idle_id_expires_and_one_whose_markers_are_stuck_does_not() {
    let (mut scene, producer) = Scene::open();
    scene.end(producer, true, false).unwrap();
    scene.pass(2 * EXPIRATION_MS);
    scene.mark();
    scene.pass(EXPIRATION_MS - 1);
    assert!(scene.state().is_some());
    scene.pass(1);
    scene.fail_over();
    assert_eq!((scene.state(), scene.machine.weight_bytes()), (None, 0));
    assert_eq!(scene.ask(adding(producer, 0)), Err(UnknownProducer));
}

#[test]
fn a_transaction_that_cannot_grow_can_still_end() {
    let (mut scene, producer) = Scene::open();
    scene.machine.set_max_batch_bytes(100);
    assert_eq!(scene.ask(adding(producer, 1)), Err(TooLarge));
    scene.machine.set_room_bytes(0);
    assert_eq!(scene.ask(adding(producer, 1)), Err(OutOfMemory));
    scene.end(producer, true, true).unwrap();
    scene.mark();
    assert_eq!(scene.state(), Some(State::Complete { commits: true }));
}

#[test]
fn new_ids_leave_room_for_the_transactions_of_the_others() {
    let (mut scene, producer) = Scene::new();
    scene.machine.set_room_bytes(1 << 20);
    scene.machine.supply(ProducerId(99));
    let init = Request::Init { timeout_ms: TIMEOUT_MS, held: None };
    assert_eq!(scene.machine.ask("b", &init, Ticket(99), scene.now()), Err(OutOfMemory));
    assert_eq!(scene.ask(adding(producer, 0)), Ok(producer));
}

#[test]
fn a_record_that_is_cut_short_is_refused_whole() {
    let (mut scene, producer) = Scene::open();
    scene.end(producer, true, true).unwrap();
    let (batch, mut scratch) = (Batch::parse(scene.log.last().unwrap()).unwrap(), Vec::new());
    let mut body = batch.records(&mut scratch, usize::MAX).unwrap().next().unwrap().unwrap().body;
    let (value, mut machine) = (body.value.unwrap(), machine(LeaderEpoch(1)));
    for length in 0..value.len() {
        body.value = Some(&value[..length]);
        assert_eq!(machine.replay(&body, None), Err(Unreadable));
    }
    assert_eq!(machine.get("a"), None);
}
