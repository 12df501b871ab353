//! Transactional producers, on Kafka's older protocol or on KIP-890's. Each runs its transactions one
//! after another, and starts afresh when it is fenced, as a restarted application would.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use weirlog_cluster::coordination::{TopicPartition, Voucher};
use weirlog_cluster::transactions::{Request, TransactionError};
use weirlog_records::{Incarnation, PartitionId, Position};

use crate::events::Life;
use crate::outcomes::Fate;
use crate::{Mark, Record, Sim};

const RETRY_MS: u64 = 60;
const SLOW_LEADER_MS: u64 = 400;

/// What a producer does once it has sent a transaction's batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It waits for their acknowledgements, and commits.
    Commit,
    /// It waits for them, and aborts.
    Abort,
    /// It aborts while they are on their way.
    AbortEarly,
    /// It dies while they are on their way.
    Vanish,
    /// It waits for [`Sim::decide`].
    Undecided,
}

pub(crate) struct Transactor {
    id: Rc<str>,
    /// Whether each of its transactions has an epoch of its own.
    bumps: bool,
    timeout_ms: i32,
    held: Option<Incarnation>,
    /// Whether it needs a new epoch before it writes.
    is_stale: bool,
    /// For each partition, the producer that sends its batches under that epoch.
    lanes: BTreeMap<PartitionId, usize>,
    /// From the one that it is at.
    work: VecDeque<Work>,
    /// Counts those that it has done with, so that an answer can tell whether it still matters.
    done: u64,
}

struct Work {
    batches: Vec<(PartitionId, Vec<Record>)>,
    ending: Ending,
}

/// One transaction of one transactor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    transactor: usize,
    number: u64,
}

fn is_lasting(error: TransactionError) -> bool {
    use TransactionError::{Concurrent, Loading, NotCoordinator, Unavailable};
    !matches!(error, NotCoordinator | Loading | Unavailable | Concurrent)
}

impl Sim {
    /// A new transactional producer. If it `bumps` its epoch with each transaction, it follows KIP-890.
    pub fn transactor(&mut self, bumps: bool, timeout_ms: i32) -> usize {
        self.transactors.push(Transactor {
            id: format!("app-{}", self.transactors.len()).into(),
            bumps,
            timeout_ms,
            held: None,
            is_stale: true,
            lanes: BTreeMap::new(),
            work: VecDeque::new(),
            done: 0,
        });
        self.transactors.len() - 1
    }

    /// Gives a transactor a transaction, which it tries once.
    pub fn transact(
        &mut self,
        transactor: usize,
        batches: &[(PartitionId, Vec<Record>)],
        ending: Ending,
    ) {
        let work = &mut self.transactors[transactor].work;
        work.push_back(Work { batches: batches.to_vec(), ending });
        if work.len() == 1 {
            self.begin(transactor);
        }
    }

    /// Settles how a transactor ends the transaction that it is at.
    pub fn decide(&mut self, transactor: usize, ending: Ending) {
        self.transactors[transactor].work.front_mut().expect("it is at one").ending = ending;
    }

    /// How many transactions the transactors have yet to finish or give up.
    pub fn unfinished(&self) -> usize {
        self.transactors.iter().map(|transactor| transactor.work.len()).sum()
    }

    fn is_at(&self, turn: Turn) -> bool {
        self.transactors[turn.transactor].done == turn.number
    }

    fn named(&self, id: PartitionId) -> TopicPartition {
        let topic = self.quorum.latest().topic_by_id(id.topic).expect("the topic exists");
        TopicPartition { topic: topic.name.clone(), index: id.index }
    }

    fn begin(&mut self, transactor: usize) {
        let it = &self.transactors[transactor];
        let Some(work) = it.work.front() else { return };
        let turn = Turn { transactor, number: it.done };
        match it.held {
            Some(producer) if !it.is_stale && it.bumps => self.send_batches(turn, producer),
            Some(producer) if !it.is_stale => {
                let partitions = work.batches.iter().map(|(id, _)| self.named(*id)).collect();
                self.insist(turn, Request::Add { producer, partitions }, move |sim, _| {
                    sim.send_batches(turn, producer)
                });
            }
            held => {
                let request = Request::Init { timeout_ms: it.timeout_ms, held };
                self.insist(turn, request, move |sim, producer| {
                    let it = &mut sim.transactors[transactor];
                    (it.held, it.is_stale) = (Some(producer), false);
                    sim.begin(transactor);
                });
            }
        }
    }

    /// Asks until it is answered, or refused for good.
    fn insist(
        &mut self,
        turn: Turn,
        request: Request,
        then: impl FnOnce(&mut Sim, Incarnation) + 'static,
    ) {
        // On the older protocol a late EndTxn ends the next transaction, in Kafka too.
        let may_be_late = !matches!(request, Request::End { bumps: false, .. });
        let is_wanted = move |sim: &Sim| may_be_late || sim.is_at(turn);
        let question = (self.transactors[turn.transactor].id.clone(), request.clone());
        self.ask_coordinator(None, question, is_wanted, move |sim, answer| match answer {
            _ if !sim.is_at(turn) => {}
            Ok((producer, _)) => then(sim, producer),
            Err(error) if is_lasting(error) => {
                sim.transactors[turn.transactor].held = None;
                sim.give_up_turn(turn);
            }
            Err(_) => sim.after(RETRY_MS, None, move |sim| sim.insist(turn, request, then)),
        });
    }

    fn send_batches(&mut self, turn: Turn, producer: Incarnation) {
        for (to, records) in std::mem::take(&mut self.transactors[turn.transactor].work[0].batches)
        {
            let known = self.transactors[turn.transactor].lanes.get(&to).copied();
            let lane = known.unwrap_or_else(|| self.producer_as(producer, to));
            self.transactors[turn.transactor].lanes.insert(to, lane);
            self.produce_in(Some(turn), lane, &records);
        }
        self.end_later(turn, producer);
    }

    fn end_later(&mut self, turn: Turn, producer: Incarnation) {
        let delay_ms = 1 + self.random.below(2 * RETRY_MS);
        self.after(delay_ms, None, move |sim| {
            if sim.is_at(turn) {
                sim.end(turn, producer);
            }
        });
    }

    fn end(&mut self, turn: Turn, producer: Incarnation) {
        let it = &self.transactors[turn.transactor];
        let (ending, bumps) = (it.work[0].ending, it.bumps);
        let is_acknowledged = it.lanes.values().all(|lane| self.producers[*lane].is_idle());
        match ending {
            Ending::Vanish => {
                self.transactors[turn.transactor].held = None;
                return self.give_up_turn(turn);
            }
            Ending::AbortEarly => {
                // On the older protocol only a new epoch keeps a late batch out of the next transaction.
                self.transactors[turn.transactor].is_stale |= !bumps;
                self.close_lanes(turn);
            }
            Ending::Commit | Ending::Abort if is_acknowledged => {}
            _ => return self.end_later(turn, producer),
        }
        let commits = ending == Ending::Commit;
        if commits {
            self.oracle.fates.insert(turn, Fate::MayCommit);
        }
        self.insist(turn, Request::End { producer, commits, bumps }, move |sim, successor| {
            sim.note(format_args!("{turn:?} has ended by {ending:?}"));
            sim.mark(if commits { Mark::TransactionCommitted } else { Mark::TransactionAborted });
            if commits {
                sim.oracle.fates.insert(turn, Fate::Committed);
            }
            if sim.transactors[turn.transactor].held.replace(successor) != Some(successor) {
                sim.close_lanes(turn);
            }
            sim.move_on(turn);
        });
    }

    /// Leaves a transaction for the next epoch, or its timeout, to abort.
    pub(crate) fn give_up_turn(&mut self, turn: Turn) {
        if self.is_at(turn) {
            self.note(format_args!("{turn:?} is given up"));
            self.transactors[turn.transactor].is_stale = true;
            self.close_lanes(turn);
            self.move_on(turn);
        }
    }

    fn close_lanes(&mut self, turn: Turn) {
        for lane in std::mem::take(&mut self.transactors[turn.transactor].lanes).into_values() {
            self.producers[lane].close();
        }
    }

    fn move_on(&mut self, turn: Turn) {
        let it = &mut self.transactors[turn.transactor];
        it.work.pop_front();
        it.done += 1;
        self.begin(turn.transactor);
    }

    /// Has a partition's leader ask for a voucher. With none, `then` is told whether that is for good.
    pub(crate) fn vouch(
        &mut self,
        (leader, asked_at): (Life, Position),
        (turn, producer): (Turn, Incarnation),
        partition: PartitionId,
        then: impl FnOnce(&mut Sim, Result<Voucher, bool>) + 'static,
    ) {
        let (it, partition) = (&self.transactors[turn.transactor], self.named(partition));
        let has_own_epoch = it.bumps;
        let request = match has_own_epoch {
            true => Request::Add { producer, partitions: vec![partition] },
            false => Request::Verify { producer, partition },
        };
        let question = (it.id.clone(), request);
        self.ask_coordinator(
            Some(leader),
            question,
            |_| true,
            move |sim, answer| {
                let voucher =
                    |(_, coordinator_epoch)| Voucher { asked_at, coordinator_epoch, has_own_epoch };
                let answer = answer.map(voucher).map_err(is_lasting);
                // A leader that is slow to use it gives the marker time to overtake.
                let is_slow = sim.random.one_in(3);
                let delay_ms = if is_slow { sim.random.below(SLOW_LEADER_MS) } else { 0 };
                sim.after(delay_ms, leader, move |sim| then(sim, answer));
            },
        );
    }
}
