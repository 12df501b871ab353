//! The server's end of a producer's connection, which takes its batches in order.

use std::rc::Rc;

use weirlog_cluster::SequenceError;
use weirlog_cluster::coordination::Voucher;
use weirlog_records::Position;
use weirlog_server::partition::{PartitionError, Terms};

use super::{Arrival, Batch, Connection, Response};
use crate::transactor::Turn;
use crate::{Mark, Sim, short};

impl Sim {
    pub(super) fn serve(&mut self, connection: Rc<Connection>, arrival: Arrival) {
        if let Some(backlog) = &mut *connection.backlog.borrow_mut() {
            return backlog.push(arrival);
        }
        let now_ms = self.now(connection.to.node).monotonic_ms;
        if connection.refusals.borrow().blocks(&(), arrival.batch.stamp, now_ms) {
            self.mark(Mark::BatchHeldBehindRefusal);
            return self.respond(connection, arrival.batch, Response::Retriable);
        }
        self.append(connection, arrival, None);
    }

    /// Holds a connection up until the coordinator has answered for its batch.
    fn enrol(&mut self, connection: Rc<Connection>, arrival: Arrival, turn: Turn, start: Position) {
        connection.backlog.replace(Some(Vec::new()));
        let Batch { stamp, partition, .. } = *arrival.batch;
        let writer = (turn, stamp.incarnation());
        self.vouch((connection.to, start), writer, partition, move |sim, answer| {
            let backlog = connection.backlog.take().unwrap_or_default();
            match answer {
                Ok(voucher) => sim.append(connection.clone(), arrival, Some(voucher)),
                Err(true) => sim.refuse(connection.clone(), arrival.batch, Response::Abortable),
                Err(false) => sim.refuse(connection.clone(), arrival.batch, Response::Retriable),
            }
            backlog.into_iter().for_each(|arrival| sim.serve(connection.clone(), arrival));
        });
    }

    fn refuse(&mut self, connection: Rc<Connection>, batch: Rc<Batch>, response: Response) {
        let now_ms = self.now(connection.to.node).monotonic_ms;
        if response == Response::Retriable {
            connection.refusals.borrow_mut().refused((), batch.stamp, now_ms);
        } else {
            self.mark(Mark::LateWriteRefused);
            connection.refusals.borrow_mut().settled((), batch.stamp);
        }
        self.respond(connection, batch, response);
    }

    fn append(&mut self, connection: Rc<Connection>, arrival: Arrival, voucher: Option<Voucher>) {
        let (node, batch) = (connection.to.node, arrival.batch.clone());
        let (stamp, terms) = (batch.stamp, Terms { voucher, ..Terms::ALL_REPLICAS });
        let replica = self.running(node).replica(batch.partition);
        let outcome = replica.ok_or(PartitionError::NotLeader).and_then(|replica| {
            let end = replica.end();
            let receipt = self.write(&replica, |partition, pen, now| {
                partition.produce(pen, &batch.bytes, terms, now)
            })?;
            Ok((replica.end() == end, replica, receipt))
        });
        let (is_retry, replica, receipt) = match outcome {
            Ok(appended) => appended,
            Err(PartitionError::Unvouched(start)) => {
                voucher.inspect(|_| self.mark(Mark::VoucherVoid));
                let turn = batch.turn.expect("only a transaction needs a voucher");
                return self.enrol(connection, arrival, turn, start);
            }
            Err(PartitionError::Sequence(SequenceError::Fenced { .. })) if batch.turn.is_some() => {
                return self.refuse(connection, batch, Response::Abortable);
            }
            // A client gives up on these, unless an earlier batch of its own explains them.
            Err(error @ (PartitionError::Sequence(_) | PartitionError::Rejected(_))) => {
                let is_awaited = self.is_current(&connection, &batch) && arrival.is_first;
                assert!(!is_awaited, "G4: {} refused {stamp:?}: {error}", short(batch.partition));
                connection.refusals.borrow_mut().settled((), stamp);
                return self.respond(connection, batch, Response::Retriable);
            }
            Err(error) => {
                if matches!(error, PartitionError::Busy(why) if why.contains("outbox")) {
                    self.mark(Mark::OutboxFull);
                }
                return self.refuse(connection, batch, Response::Retriable);
            }
        };
        connection.refusals.borrow_mut().settled((), stamp);
        let (verb, serials) = (if is_retry { "knows" } else { "appends" }, &batch.serials);
        self.note_on(
            &replica,
            format_args!("{verb} {serials:?} of producer {}: {receipt:?}", stamp.id),
        );
        if !is_retry {
            batch.appended_in.set(Some(receipt.epoch));
        } else if batch.appended_in.get() < Some(receipt.epoch) {
            self.mark(Mark::RetryRecognisedAfterFailover);
        }
        self.wait(
            &replica,
            move |partition| partition.is_settled(receipt, true),
            move |sim, progress| match progress {
                Ok(true) => {
                    sim.acknowledge(batch.serials.clone(), receipt.base);
                    sim.respond(connection, batch, Response::Acknowledged);
                }
                Ok(false) => sim.respond(connection, batch, Response::Retriable),
                Err(_) => sim.refuse(connection, batch, Response::Retriable),
            },
        );
    }
}
