//! The machine of one partition, for one term. Requests take a lock and go straight to the rules; the
//! partition's task appends their records, keeps their time and runs their errands.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use weirlog_cluster::SequenceError;
use weirlog_cluster::coordination::{Outgoing, Setback, Ticket, Time};
use weirlog_records::{LeaderEpoch, PartitionId, Position};

use super::{FOREVER, Office, Term, Utterance};
use crate::node::{Node, View};
use crate::partition::{PartitionError, Rejection, Terms};
use crate::replica::WaitError;

/// How often a batch that was pushed back is tried again, should the partition signal no change.
const BUSY_RETRY: Duration = Duration::from_millis(50);

pub(crate) struct Shard<O: Office> {
    term: Term,
    /// `None` once the term is over.
    open: Mutex<Option<Open<O>>>,
    has_write: Notify,
    has_written: Notify,
    has_earlier_tick: Notify,
}

struct Open<O: Office> {
    office: O,
    waiters: HashMap<Ticket, oneshot::Sender<O::Answer>>,
    /// The machine's own bounds limit them.
    errands: mpsc::UnboundedSender<O::Errand>,
    tickets: u64,
    /// When the task means to wake.
    tick_ms: u64,
    /// Its share of the coordinator's weight.
    weight_bytes: usize,
}

/// The answer to a request, once there is one.
pub(crate) struct Awaited<A>(oneshot::Receiver<A>);

impl<A> Awaited<A> {
    /// `None` if the term ended first.
    pub async fn answer(self) -> Option<A> {
        self.0.await.ok()
    }
}

/// Withdraws a shard however its task ends, which also tells all that wait on it.
struct Serving<'a, O: Office>(&'a Node, &'a Shard<O>);

impl<O: Office> Drop for Serving<'_, O> {
    fn drop(&mut self) {
        let (coordinator, shard) = (O::coordinator(self.0), self.1);
        coordinator.shards.send_modify(|all| drop(all.remove(&shard.id())));
        if let Some(open) = shard.open.lock().take() {
            coordinator.weight_bytes.fetch_sub(open.weight_bytes, Ordering::Relaxed);
        }
        shard.has_written.notify_waiters();
    }
}

impl<O: Office> Shard<O> {
    /// Offers the machine to requests, until it is no longer sure what the log holds.
    pub(super) async fn serve(node: &Arc<Node>, term: Term, office: O) -> WaitError {
        let (errands, mut queue) = mpsc::unbounded_channel();
        let open = Open {
            office,
            waiters: HashMap::new(),
            errands,
            tickets: 0,
            tick_ms: 0,
            weight_bytes: 0,
        };
        let (has_write, has_written, has_earlier_tick) = Default::default();
        let shard = Arc::new(Shard {
            term,
            open: Mutex::new(Some(open)),
            has_write,
            has_written,
            has_earlier_tick,
        });
        let _serving = Serving(node, &shard);
        // No view can slip between this one and those that the shard is told of.
        O::coordinator(node).shards.send_modify(|all| {
            shard.follow(node, &node.view(), true);
            all.insert(shard.id(), shard.clone());
        });
        let errands = stream::poll_fn(|context| queue.poll_recv(context));
        tokio::select! {
            error = shard.keep_writing(node) => return error,
            () = shard.keep_time(node) => {}
            () = errands.for_each_concurrent(None, |errand| O::run(errand, &shard, node)) => {}
        }
        PartitionError::NotLeader.into()
    }

    /// The partition that holds its state.
    pub fn id(&self) -> PartitionId {
        self.term.replica.partition.id()
    }

    /// The leadership of that partition which it belongs to.
    pub fn epoch(&self) -> LeaderEpoch {
        self.term.epoch
    }

    /// Where a voucher for that partition would start, if it were asked for now.
    pub fn voucher_start(&self) -> Result<Position, O::Error> {
        Ok(self.term.replica.partition.voucher_start().map_err(|_| Setback::NotCoordinator)?)
    }

    pub(super) fn is_current(&self) -> bool {
        self.term.is_current()
    }

    /// Resolves when a write ends after this call, or the term does.
    pub(super) fn next_write(&self) -> Notified<'_> {
        self.has_written.notified()
    }

    /// Takes in what a view says of its topic and, if it `has_lost_topics`, of the others.
    pub(super) fn follow(&self, node: &Node, view: &View, has_lost_topics: bool) {
        let Some(topic) = view.topic_by_id(self.id().topic) else { return };
        let _ = self.change(node, |office, now| {
            office.set_max_batch_bytes(topic.plan.config.max_message_bytes);
            if has_lost_topics {
                office.on_lost_topics(view, now);
            }
        });
    }

    pub fn read<T>(&self, read: impl FnOnce(&O) -> T) -> Result<T, O::Error> {
        Ok(self
            .open
            .lock()
            .as_ref()
            .map(|open| read(&open.office))
            .ok_or(Setback::NotCoordinator)?)
    }

    /// Runs a request that is answered at once.
    pub fn change<T>(
        &self,
        node: &Node,
        change: impl FnOnce(&mut O, Time) -> T,
    ) -> Result<T, O::Error> {
        Ok(self.step(node, |open, now| change(&mut open.office, now))?)
    }

    /// Runs a request that, unless it is refused, is answered through its ticket.
    pub fn ask<T>(
        &self,
        node: &Node,
        ask: impl FnOnce(&mut O, Ticket, Time) -> Result<T, O::Error>,
    ) -> Result<(T, Awaited<O::Answer>), O::Error> {
        self.step(node, |open, now| {
            open.tickets += 1;
            let (ticket, (sender, receiver)) = (Ticket(open.tickets), oneshot::channel());
            let taken = ask(&mut open.office, ticket, now)?;
            open.waiters.insert(ticket, sender);
            Ok((taken, Awaited(receiver)))
        })?
    }

    /// Lets `act` at the machine, and sees to all that follows from it.
    fn step<T>(
        &self,
        node: &Node,
        act: impl FnOnce(&mut Open<O>, Time) -> T,
    ) -> Result<T, Setback> {
        let (mut guard, total_bytes) = (self.open.lock(), &O::coordinator(node).weight_bytes);
        let open = guard.as_mut().ok_or(Setback::NotCoordinator)?;
        let budget_bytes = O::budget_bytes(&node.config);
        open.office
            .set_room_bytes(budget_bytes.saturating_sub(total_bytes.load(Ordering::Relaxed)));
        let outcome = act(open, node.now());

        let weight_bytes = open.office.weight_bytes();
        let before = std::mem::replace(&mut open.weight_bytes, weight_bytes);
        total_bytes.fetch_add(weight_bytes.wrapping_sub(before), Ordering::Relaxed);
        if open.office.has_write() {
            self.has_write.notify_one();
        }
        if let Some(tick_ms) = open.office.next_tick_ms().filter(|ms| *ms < open.tick_ms) {
            open.tick_ms = tick_ms;
            self.has_earlier_tick.notify_one();
        }
        // A client may have gone, and the term may be ending.
        for utterance in open.office.drain(node) {
            match utterance {
                Utterance::Answer(ticket, answer) => {
                    drop(open.waiters.remove(&ticket).map(|it| it.send(answer)))
                }
                Utterance::Errand(errand) => drop(open.errands.send(errand)),
            }
        }
        Ok(outcome)
    }

    async fn keep_time(&self, node: &Node) {
        let tick = |open: &mut Open<O>, now: Time| {
            open.office.on_tick(&node.view(), now);
            open.tick_ms = open.office.next_tick_ms().unwrap_or(u64::MAX);
            Duration::from_millis(open.tick_ms.saturating_sub(now.monotonic_ms)).min(FOREVER)
        };
        while let Ok(wait) = self.step(node, tick) {
            let _ = timeout(wait, self.has_earlier_tick.notified()).await;
        }
    }

    async fn keep_writing(&self, node: &Arc<Node>) -> WaitError {
        use PartitionError::{
            Busy, DiskFull, Rejected, Sequence, StaleMarker, Unavailable, Unvouched,
        };
        loop {
            let Ok(Some(write)) = self.step(node, |open, now| open.office.next_write(now.wall))
            else {
                self.has_write.notified().await;
                continue;
            };
            let outcome = match self.commit(node, write).await {
                Ok(()) => Ok(()),
                Err(WaitError::Partition(Rejected(Rejection::TooLarge { .. }))) => {
                    Err(Setback::TooLarge)
                }
                Err(WaitError::Partition(Sequence(SequenceError::Fenced { .. }))) => {
                    Err(Setback::Fenced)
                }
                Err(WaitError::Partition(Unvouched(_) | StaleMarker)) => Err(Setback::Overtaken),
                Err(WaitError::Partition(
                    error @ (Busy(_) | DiskFull | Unavailable(_) | Rejected(_) | Sequence(_)),
                )) => {
                    node.warn(format_args!(
                        "{}: {} cannot be stored: {error}",
                        self.term.replica.name,
                        O::SUBJECT
                    ));
                    Err(Setback::Unavailable)
                }
                Err(error) => return error,
            };
            let _ = self.change(node, |office, now| office.written(outcome, now));
            self.has_written.notify_waiters();
        }
    }

    /// Once a write is appended this waits for as long as the term lasts, since it may land at any time.
    async fn commit(&self, node: &Arc<Node>, write: Outgoing) -> Result<(), WaitError> {
        let Term { replica, epoch } = &self.term;
        let (batch, voucher) = match write {
            Outgoing::Batch(batch, voucher) => (Bytes::from(batch), voucher),
            Outgoing::Marker(decision) => {
                let receipt = replica.conclude(node, decision, *epoch).await?;
                return replica.settled(receipt, true, Instant::now() + FOREVER).await;
            }
        };
        let terms = Terms { voucher, is_coordinators: true, ..Terms::ALL_REPLICAS };
        let patience_ms = node.config.pushback_ms.min(node.config.offsets_commit_timeout_ms);
        let deadline = Instant::now() + Duration::from_millis(patience_ms);
        // The term is checked before each try, so that no later term gets a batch that was decided in this one.
        while self.is_current() {
            let progress = replica.progress();
            match replica.produce(node, &batch, terms, Instant::now()).await {
                Err(PartitionError::Busy(_)) if Instant::now() < deadline => {
                    let _ = timeout_at(deadline.min(Instant::now() + BUSY_RETRY), progress).await;
                }
                Ok(receipt) if receipt.epoch != *epoch => break,
                receipt => return replica.settled(receipt?, true, Instant::now() + FOREVER).await,
            }
        }
        Err(PartitionError::NotLeader.into())
    }
}
