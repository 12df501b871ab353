//! Idempotent `acks=all` producers.
//!
//! Like Kafka's clients, one keeps several batches in flight, and after an error or a timeout looks for
//! the leader and sends again all that is unacknowledged, in order. A connection never reorders.

mod serving;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use weirlog_cluster::Refusals;
use weirlog_records::{
    BatchBuilder, Codec, Incarnation, LeaderEpoch, NodeId, Offset, PartitionId, ProducerEpoch,
    ProducerId, ProducerStamp, Sequence, Timestamp,
};

use crate::events::Life;
use crate::transactor::Turn;
use crate::{Mark, Record, Sim, workload};

const IN_FLIGHT: usize = 5;
const TIMEOUT_MS: u64 = 2000;
const BACKOFF_MS: u64 = 150;

pub(crate) struct Producer {
    incarnation: Incarnation,
    partition: PartitionId,
    next: Sequence,
    /// From the first batch that is unacknowledged.
    batches: VecDeque<Rc<Batch>>,
    /// The latest leadership that it has heard of.
    leader: Option<(LeaderEpoch, NodeId)>,
    connection: Option<Rc<Connection>>,
    in_flight: Vec<Sequence>,
    /// Whether a batch has failed, so that nothing is sent until the rest are answered.
    is_backing_off: bool,
    /// Counts what it has heard, so that a timer can tell whether it still matters.
    heard: u64,
}

impl Producer {
    pub fn is_idle(&self) -> bool {
        self.batches.is_empty()
    }

    /// Sends nothing more, and hears nothing more. What it has sent may still arrive.
    pub fn close(&mut self) {
        self.batches.clear();
        self.in_flight.clear();
        self.connection = None;
    }
}

struct Batch {
    producer: usize,
    turn: Option<Turn>,
    partition: PartitionId,
    stamp: ProducerStamp,
    serials: Range<usize>,
    bytes: Vec<u8>,
    appended_in: Cell<Option<LeaderEpoch>>,
    is_acknowledged: Cell<bool>,
}

struct Connection {
    to: Life,
    last_arrival_ms: Cell<u64>,
    is_broken: Cell<bool>,
    refusals: RefCell<Refusals<()>>,
    /// While a batch waits for its voucher, those that have come since.
    backlog: RefCell<Option<Vec<Arrival>>>,
}

struct Arrival {
    batch: Rc<Batch>,
    /// Whether its producer had none before it that was unacknowledged.
    is_first: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Response {
    Acknowledged,
    Retriable,
    Abortable,
}

impl Sim {
    /// A new producer, which sends to one partition.
    pub fn producer(&mut self, partition: PartitionId) -> usize {
        let id = ProducerId(self.producers.len() as i64);
        self.producer_as(Incarnation { id, epoch: ProducerEpoch(0) }, partition)
    }

    pub(crate) fn producer_as(
        &mut self,
        incarnation: Incarnation,
        partition: PartitionId,
    ) -> usize {
        self.producers.push(Producer {
            incarnation,
            partition,
            next: Sequence(0),
            batches: VecDeque::new(),
            leader: None,
            connection: None,
            in_flight: Vec::new(),
            is_backing_off: false,
            heard: 0,
        });
        self.producers.len() - 1
    }

    /// Gives a producer a batch, which it sends until it is acknowledged.
    pub fn produce(&mut self, producer: usize, records: &[Record]) {
        self.produce_in(None, producer, records);
    }

    pub(crate) fn produce_in(&mut self, turn: Option<Turn>, producer: usize, records: &[Record]) {
        let Producer { incarnation, partition, next, .. } = self.producers[producer];
        let serials = self.submit((producer, turn), partition, records);
        let mut builder = BatchBuilder::default();
        for (index, (record, serial)) in (0..).zip(records.iter().zip(serials.clone())) {
            let body = record.body(serial, partition == self.partition(crate::PLAIN, 0));
            builder.push(
                Offset(index),
                Timestamp((workload::EPOCH_MS + self.now_ms) as i64),
                &body,
            );
        }
        let stamp = ProducerStamp { sequence: next, ..ProducerStamp::unnumbered(incarnation) };
        let built = builder.finish(Codec::None, Some(stamp)).expect("a batch has a record");
        let bytes = if turn.is_some() { built.into_transactional() } else { built }.to_vec();
        let (appended_in, is_acknowledged) = Default::default();
        let batch = Batch {
            producer,
            turn,
            partition,
            stamp,
            serials,
            bytes,
            appended_in,
            is_acknowledged,
        };
        self.producers[producer].batches.push_back(Rc::new(batch));
        self.producers[producer].next = next.advanced(records.len() as i32);
        self.transmit(producer);
    }

    /// How many batches the producers still hold.
    pub fn unacknowledged(&self) -> usize {
        self.producers.iter().map(|producer| producer.batches.len()).sum()
    }

    fn transmit(&mut self, index: usize) {
        if self.producers[index].is_backing_off || self.producers[index].batches.is_empty() {
            return;
        }
        let Some(connection) =
            self.producers[index].connection.clone().or_else(|| self.connect(index))
        else {
            return self.back_off(index);
        };
        let batches: Vec<_> =
            self.producers[index].batches.iter().take(IN_FLIGHT).cloned().collect();
        for (place, batch) in batches.into_iter().enumerate() {
            let in_flight = &mut self.producers[index].in_flight;
            if batch.is_acknowledged.get() || in_flight.contains(&batch.stamp.sequence) {
                continue;
            }
            in_flight.push(batch.stamp.sequence);
            let arrival_ms = connection.last_arrival_ms.get().max(self.now_ms + self.latency_ms());
            connection.last_arrival_ms.set(arrival_ms);
            connection.is_broken.set(connection.is_broken.get() || self.has_mishap());
            if !connection.is_broken.get() {
                let connection = connection.clone();
                self.after(arrival_ms - self.now_ms, connection.to, move |sim| {
                    sim.serve(connection, Arrival { batch, is_first: place == 0 });
                });
            }
        }
        self.time_out(index);
    }

    fn time_out(&mut self, index: usize) {
        let heard = self.producers[index].heard;
        self.after(TIMEOUT_MS, None, move |sim| {
            let producer = &mut sim.producers[index];
            if producer.heard == heard && !producer.in_flight.is_empty() {
                producer.heard += 1;
                producer.connection = None;
                producer.in_flight.clear();
                sim.back_off(index);
            }
        });
    }

    /// Asks any node for the leader, and keeps the connection if it leads there already.
    fn connect(&mut self, index: usize) -> Option<Rc<Connection>> {
        let asked = NodeId(self.random.below(self.nodes.len() as u64) as i32);
        let id = self.producers[index].partition;
        let held = self.process(asked).and_then(|process| process.view.assignment(id));
        let named = held.and_then(|held| Some((held.leader_epoch, held.leader?)));
        let leader = self.producers[index].leader.max(named);
        let to = leader.and_then(|(_, node)| self.process(node)).map(|process| process.life);
        let producer = &mut self.producers[index];
        let kept = producer.connection.take().filter(|connection| Some(connection.to) == to);
        let (last_arrival_ms, is_broken, refusals, backlog) = Default::default();
        producer.leader = leader;
        producer.connection =
            kept.or(to.map(|to| {
                Rc::new(Connection { to, last_arrival_ms, is_broken, refusals, backlog })
            }));
        producer.connection.clone()
    }

    fn back_off(&mut self, index: usize) {
        self.producers[index].is_backing_off = true;
        self.after(BACKOFF_MS, None, move |sim| {
            sim.producers[index].is_backing_off = false;
            if !sim.producers[index].is_idle() {
                sim.connect(index);
                sim.transmit(index);
            }
        });
    }

    fn is_current(&self, connection: &Rc<Connection>, batch: &Batch) -> bool {
        self.producers[batch.producer]
            .connection
            .as_ref()
            .is_some_and(|open| Rc::ptr_eq(open, connection))
    }

    fn respond(&mut self, connection: Rc<Connection>, batch: Rc<Batch>, response: Response) {
        self.soon(None, move |sim| {
            if !sim.is_current(&connection, &batch) || sim.has_mishap() {
                return;
            }
            if let Some(turn) = batch.turn.filter(|_| response == Response::Abortable) {
                return sim.give_up_turn(turn);
            }
            let (index, is_success) = (batch.producer, response == Response::Acknowledged);
            let producer = &mut sim.producers[index];
            producer.heard += 1;
            producer.in_flight.retain(|sequence| *sequence != batch.stamp.sequence);
            producer.is_backing_off |= !is_success;
            batch.is_acknowledged.set(is_success);
            while producer.batches.pop_front_if(|batch| batch.is_acknowledged.get()).is_some() {}
            match (producer.is_backing_off, producer.in_flight.is_empty()) {
                (true, true) => sim.back_off(index),
                (true, false) => sim.time_out(index),
                (false, _) => sim.transmit(index),
            }
            if is_success {
                sim.mark(Mark::BatchAcknowledged);
            }
        });
    }
}
