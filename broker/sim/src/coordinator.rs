//! The transaction coordinator on its one partition, in the server's order, and the markers that it sends.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use weirlog_cluster::coordination::{
    Decision, Machine, Outgoing, Setback, Ticket, Time, TopicPartition,
};
use weirlog_cluster::transactions::{
    Order, Output, Request, State, TRANSACTIONS_TOPIC, TransactionError, Transactions,
};
use weirlog_records::{Incarnation, LeaderEpoch, NodeId, PartitionId, ProducerId};
use weirlog_server::partition::{Partition, PartitionError, Reads, Receipt, Terms};

use crate::events::{Life, Respond};
use crate::reader::batches;
use crate::replica::Replica;
use crate::{Mark, Sim};

/// The lower ones are those of producers without transactions.
const FIRST_PRODUCER_ID: i64 = 1000;
const RETRY_MS: u64 = 100;

/// Who holds a transactional id, and the leadership that says so.
pub(crate) type Answer = Result<(Incarnation, LeaderEpoch), TransactionError>;

/// The machine, for one leadership of its partition.
pub(crate) struct Shard {
    machine: RefCell<Transactions>,
    /// The write that it waits for.
    out: Cell<Option<Receipt>>,
    waiters: RefCell<BTreeMap<Ticket, Respond<Answer>>>,
    tickets: Cell<u64>,
}

/// A decision whose markers are on their way.
struct Errand {
    home: Rc<Replica>,
    shard: Rc<Shard>,
    order: Order,
    left: Cell<usize>,
}

/// Reads the log, once all that earlier leaders left there is committed.
fn load(partition: &Partition, machine: &mut Transactions) -> Result<bool, PartitionError> {
    let inherited = partition.receipt_so_far()?;
    if !partition.is_settled(inherited, true)? {
        return Ok(false);
    }
    let (mut next, mut scratch) = (partition.start()?, Vec::new());
    loop {
        let Some(span) = partition.locate(next, None, Reads::Uncommitted)?.span else {
            return Ok(true);
        };
        for batch in batches(&span.read(usize::MAX)?) {
            for record in batch.records(&mut scratch, usize::MAX).expect("a served batch opens") {
                let body = record.expect("a served record is whole").body;
                machine.replay(&body, None).expect("a coordinator reads what one wrote");
            }
            next = batch.header().last_offset() + 1;
        }
    }
}

impl Sim {
    /// Whether this is the coordinator's partition.
    pub(crate) fn is_home(&self, id: PartitionId) -> bool {
        self.options.transacts && id == self.partition(TRANSACTIONS_TOPIC, 0)
    }

    /// The producer ids that coordinators have been given.
    pub(crate) fn transactional_producers(&self) -> impl Iterator<Item = ProducerId> + use<> {
        (FIRST_PRODUCER_ID..FIRST_PRODUCER_ID + self.producer_ids).map(ProducerId)
    }

    /// The leader of a partition, as a node knows it.
    fn leader_for(&self, node: NodeId, id: PartitionId) -> Option<(NodeId, LeaderEpoch)> {
        let held = self.process(node)?.view.assignment(id)?;
        Some((held.leader?, held.leader_epoch))
    }

    fn time(&self, node: NodeId) -> Time {
        let now = self.now(node);
        Time { wall: now.wall, monotonic_ms: now.monotonic_ms }
    }

    /// A request from a node, or from a client. It is dropped on arrival unless it `is_wanted` still.
    pub(crate) fn ask_coordinator(
        &mut self,
        from: Option<Life>,
        (id, request): (Rc<str>, Request),
        is_wanted: impl Fn(&Sim) -> bool + Clone + 'static,
        then: impl FnOnce(&mut Sim, Answer) + 'static,
    ) {
        let home = self.partition(TRANSACTIONS_TOPIC, 0);
        let anyone = NodeId(self.random.below(self.nodes.len() as u64) as i32);
        let leader = self.leader_for(from.map_or(anyone, |life| life.node), home);
        let serve = move |sim: &mut Sim, life: Life, respond: Respond<Answer>| {
            let replica = sim.running(life.node).replica(home).filter(|_| is_wanted(sim));
            let taken = replica
                .ok_or(TransactionError::NotCoordinator)
                .and_then(|replica| sim.take_request(&replica, &id, &request, respond.clone()));
            if let Err(error) = taken {
                respond(sim, Err(error));
            }
        };
        self.call(from, leader.map(|(node, _)| node), serve, |sim, answer| {
            then(sim, answer.unwrap_or(Err(TransactionError::Unavailable)))
        });
    }

    fn take_request(
        &mut self,
        replica: &Rc<Replica>,
        id: &str,
        request: &Request,
        respond: Respond<Answer>,
    ) -> Result<(), TransactionError> {
        let shard = replica.shard().ok_or(TransactionError::NotCoordinator)?;
        let ticket = Ticket(shard.tickets.replace(shard.tickets.get() + 1));
        let (now, mut machine) = (self.time(replica.life.node), shard.machine.borrow_mut());
        let mut taken = machine.ask(id, request, ticket, now);
        if taken == Err(TransactionError::NeedsProducerId) {
            machine.supply(ProducerId(FIRST_PRODUCER_ID + self.producer_ids));
            self.producer_ids += 1;
            taken = machine.ask(id, request, ticket, now);
        }
        self.note_on(replica, format_args!("is asked for {id}: {request:?}: {taken:?}"));
        self.rouse_coordinator(replica);
        taken.map(|()| drop(shard.waiters.borrow_mut().insert(ticket, respond)))
    }

    /// Has the coordinator do soon whatever it has to, if this is its partition.
    pub(crate) fn rouse_coordinator(&mut self, replica: &Rc<Replica>) {
        if self.is_home(replica.partition.id()) && !replica.is_roused.replace(true) {
            let replica = replica.clone();
            self.soon(replica.life, move |sim| {
                replica.is_roused.set(false);
                if let Some(shard) = replica.shard().or_else(|| sim.open_shard(&replica)) {
                    sim.coordinate(&replica, &shard);
                }
            });
        }
    }

    fn open_shard(&mut self, replica: &Replica) -> Option<Rc<Shard>> {
        let epoch = replica.partition.leader_epoch()?;
        let mut machine = Transactions::new(self.limits, epoch);
        load(&replica.partition, &mut machine).ok().filter(|is_loaded| *is_loaded)?;
        machine.resume(self.time(replica.life.node));
        if machine.iter().any(|(_, stored)| matches!(stored.state, State::Prepared { .. })) {
            self.mark(Mark::DecisionInherited);
        }
        let (out, waiters, tickets) = Default::default();
        let shard = Rc::new(Shard { machine: RefCell::new(machine), out, waiters, tickets });
        replica.coordinates.replace(Some((epoch, shard.clone())));
        Some(shard)
    }

    fn coordinate(&mut self, replica: &Rc<Replica>, shard: &Rc<Shard>) {
        let (now, mut machine) = (self.time(replica.life.node), shard.machine.borrow_mut());
        let is_settled = |receipt: &Receipt| replica.partition.is_settled(*receipt, true);
        if shard.out.get().is_some_and(|receipt| matches!(is_settled(&receipt), Ok(true))) {
            shard.out.take();
            machine.written(Ok(()), now);
        }
        machine.tick(now);
        if let Some(Outgoing::Batch(batch, _)) = machine.next_write(now.wall) {
            let terms = Terms { is_coordinators: true, ..Terms::ALL_REPLICAS };
            match self
                .write(replica, |partition, pen, now| partition.produce(pen, &batch, terms, now))
            {
                Ok(receipt) => shard.out.set(Some(receipt)),
                Err(PartitionError::Busy(_) | PartitionError::Unavailable(_)) => {
                    machine.written(Err(Setback::Unavailable), now);
                }
                Err(_) => drop(replica.coordinates.take()),
            }
        }
        let (epoch, outputs) = (machine.epoch(), machine.take_outputs());
        drop(machine);
        for output in outputs {
            match output {
                Output::Answer(ticket, answer) => {
                    let respond = shard.waiters.borrow_mut().remove(&ticket);
                    respond.expect("a ticket is answered once")(self, answer.map(|it| (it, epoch)));
                }
                Output::TimedOut(_) => self.mark(Mark::TransactionTimedOut),
                Output::Decided(order) => {
                    self.note_on(replica, format_args!("decides {order:?}"));
                    let (home, shard) = (replica.clone(), shard.clone());
                    let left = Cell::new(order.partitions.len() + 1);
                    let errand = Rc::new(Errand { home, shard, order, left });
                    for TopicPartition { topic, index } in &errand.order.partitions {
                        self.send_marker(errand.clone(), self.partition(topic, index.0 as usize));
                    }
                    self.count_down(&errand);
                }
            }
        }
    }

    fn count_down(&mut self, Errand { home, shard, order, left }: &Errand) {
        if left.replace(left.get() - 1) == 1 {
            let now = self.time(home.life.node);
            shard.machine.borrow_mut().marked(&order.id, order.decision, now);
            self.rouse_coordinator(home);
        }
    }

    fn send_marker(&mut self, errand: Rc<Errand>, to: PartitionId) {
        if !errand.home.shard().is_some_and(|shard| Rc::ptr_eq(&shard, &errand.shard)) {
            return;
        }
        let (from, decision) = (errand.home.life, errand.order.decision);
        let (leader, addressed) = self.leader_for(from.node, to).unzip();
        let serve = move |sim: &mut Sim, life: Life, respond| {
            if let Some((replica, addressed)) = sim.running(life.node).replica(to).zip(addressed) {
                sim.write_marker(&replica, decision, addressed, respond);
            }
        };
        self.call(Some(from), leader, serve, move |sim, is_committed| match is_committed {
            Some(true) => sim.count_down(&errand),
            _ => sim.after(RETRY_MS, from, move |sim| sim.send_marker(errand, to)),
        });
    }

    fn write_marker(
        &mut self,
        replica: &Rc<Replica>,
        decision: Decision,
        addressed: LeaderEpoch,
        respond: Respond<bool>,
    ) {
        let mut written = self.write(replica, |partition, pen, now| {
            partition.conclude(pen, decision, addressed, now)
        });
        self.note_on(replica, format_args!("is sent {decision:?}: {written:?}"));
        if written.as_ref().is_err_and(PartitionError::is_superseded_marker) {
            self.mark(Mark::LateMarkerRefused);
            written = replica.partition.receipt_so_far().map(Receipt::for_commit);
        }
        let Ok(receipt) = written else { return respond(self, false) };
        self.wait(
            replica,
            move |partition| partition.is_settled(receipt, true),
            move |sim, progress| respond(sim, matches!(progress, Ok(true))),
        );
    }
}
