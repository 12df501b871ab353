//! The groups of one partition, for one term. Requests take a lock and go straight to the rules; the
//! partition's task appends their records and keeps their time, and sleeps when there is neither.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use weirlog_cluster::groups::{Answer, Event, GroupError, Groups, Output, Ticket, Time};
use weirlog_records::PartitionId;

use super::{FOREVER, Term};
use crate::node::{Node, View};
use crate::partition::{PartitionError, Rejection};
use crate::replica::WaitError;

/// How often a batch that was pushed back is tried again, should the partition signal no change.
const BUSY_RETRY: Duration = Duration::from_millis(50);

pub(crate) struct Shard {
    term: Term,
    /// `None` once the term is over.
    open: Mutex<Option<Open>>,
    has_batch: Notify,
    has_earlier_tick: Notify,
}

struct Open {
    groups: Groups,
    waiters: HashMap<Ticket, oneshot::Sender<Answer>>,
    tickets: u64,
    /// When the task means to wake.
    tick_ms: u64,
    /// Its share of the coordinator's weight.
    weight_bytes: usize,
}

/// The answer to a request, once there is one.
pub(crate) struct Awaited(oneshot::Receiver<Answer>);

impl Awaited {
    /// `None` if the term ended first.
    pub async fn answer(self) -> Option<Answer> {
        self.0.await.ok()
    }

    /// Whether the request's records were committed.
    pub async fn written(self) -> Result<(), GroupError> {
        match self.answer().await {
            Some(Answer::Write(outcome)) => outcome,
            _ => Err(GroupError::NotCoordinator),
        }
    }
}

/// Withdraws a shard however its task ends, which also tells all that wait on it.
struct Serving<'a>(&'a Node, &'a Shard);

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        let Serving(Node { coordinator, .. }, shard) = self;
        coordinator.shards.send_modify(|all| drop(all.remove(&shard.term.replica.partition.id())));
        if let Some(open) = shard.open.lock().take() {
            coordinator.weight_bytes.fetch_sub(open.weight_bytes, Ordering::Relaxed);
        }
    }
}

impl Shard {
    /// Offers the groups to requests, until it is no longer sure what the log holds.
    pub(super) async fn serve(node: &Arc<Node>, term: Term, groups: Groups) -> WaitError {
        let id = term.replica.partition.id();
        let open =
            Open { groups, waiters: HashMap::new(), tickets: 0, tick_ms: 0, weight_bytes: 0 };
        let (open, has_batch, has_earlier_tick) =
            (Mutex::new(Some(open)), Notify::new(), Notify::new());
        let shard = Arc::new(Shard { term, open, has_batch, has_earlier_tick });
        let _serving = Serving(node, &shard);
        // No view can slip between this one and those that the shard is told of.
        node.coordinator.shards.send_modify(|all| {
            shard.follow(node, &node.view(), true);
            all.insert(id, shard.clone());
        });
        tokio::select! {
            error = shard.keep_writing(node) => error,
            () = shard.keep_time(node) => PartitionError::NotLeader.into(),
        }
    }

    /// The partition of the offsets topic that holds its groups.
    pub fn id(&self) -> PartitionId {
        self.term.replica.partition.id()
    }

    pub(super) fn is_current(&self) -> bool {
        self.term.is_current()
    }

    /// Takes in what a view says of the offsets topic and, if it `has_lost_topics`, of the others.
    pub(super) fn follow(&self, node: &Node, view: &View, has_lost_topics: bool) {
        let Some(topic) = view.topic_by_id(self.term.replica.partition.id().topic) else { return };
        let _ = self.change(node, |groups, now| {
            groups.set_max_batch_bytes(topic.plan.config.max_message_bytes);
            if has_lost_topics {
                groups.drop_deleted(|id| view.metadata.was_deleted(id), now);
            }
        });
    }

    pub fn read<T>(&self, read: impl FnOnce(&Groups) -> T) -> Result<T, GroupError> {
        self.open.lock().as_ref().map(|open| read(&open.groups)).ok_or(GroupError::NotCoordinator)
    }

    /// Runs a request that is answered at once.
    pub fn change<T>(
        &self,
        node: &Node,
        change: impl FnOnce(&mut Groups, Time) -> T,
    ) -> Result<T, GroupError> {
        self.step(node, |open, now| change(&mut open.groups, now))
    }

    /// Runs a request that, unless it is refused, is answered through its ticket.
    pub fn ask<T>(
        &self,
        node: &Node,
        ask: impl FnOnce(&mut Groups, Ticket, Time) -> Result<T, GroupError>,
    ) -> Result<(T, Awaited), GroupError> {
        self.step(node, |open, now| {
            open.tickets += 1;
            let (ticket, (sender, receiver)) = (Ticket(open.tickets), oneshot::channel());
            let taken = ask(&mut open.groups, ticket, now)?;
            open.waiters.insert(ticket, sender);
            Ok((taken, Awaited(receiver)))
        })?
    }

    /// Lets `act` at the groups, and sees to all that follows from it.
    fn step<T>(
        &self,
        node: &Node,
        act: impl FnOnce(&mut Open, Time) -> T,
    ) -> Result<T, GroupError> {
        let (mut guard, total_bytes) = (self.open.lock(), &node.coordinator.weight_bytes);
        let open = guard.as_mut().ok_or(GroupError::NotCoordinator)?;
        let budget_bytes = node.config.groups_memory_bytes;
        open.groups
            .set_room_bytes(budget_bytes.saturating_sub(total_bytes.load(Ordering::Relaxed)));
        let outcome = act(open, node.group_time());

        let weight_bytes = open.groups.weight_bytes();
        let before = std::mem::replace(&mut open.weight_bytes, weight_bytes);
        total_bytes.fetch_add(weight_bytes.wrapping_sub(before), Ordering::Relaxed);
        if open.groups.has_batch() {
            self.has_batch.notify_one();
        }
        if let Some(tick_ms) = open.groups.next_tick_ms().filter(|ms| *ms < open.tick_ms) {
            open.tick_ms = tick_ms;
            self.has_earlier_tick.notify_one();
        }
        for output in open.groups.take_outputs() {
            match output {
                Output::Answer(ticket, answer) => {
                    if let Some(waiter) = open.waiters.remove(&ticket) {
                        // The client may have gone.
                        let _ = waiter.send(answer);
                    }
                }
                Output::Notice(group, event) => report(node, &group, event),
            }
        }
        Ok(outcome)
    }

    async fn keep_time(&self, node: &Node) {
        let tick = |open: &mut Open, now: Time| {
            let view = node.view();
            open.groups.tick(|id| view.metadata.was_deleted(id), now);
            open.tick_ms = open.groups.next_tick_ms().unwrap_or(u64::MAX);
            Duration::from_millis(open.tick_ms.saturating_sub(now.monotonic_ms)).min(FOREVER)
        };
        while let Ok(wait) = self.step(node, tick) {
            let _ = timeout(wait, self.has_earlier_tick.notified()).await;
        }
    }

    async fn keep_writing(&self, node: &Arc<Node>) -> WaitError {
        loop {
            let Ok(Some(batch)) = self.change(node, |groups, now| groups.next_batch(now.wall))
            else {
                self.has_batch.notified().await;
                continue;
            };
            let outcome = match self.commit(node, batch.into()).await {
                Ok(()) => Ok(()),
                Err(WaitError::Partition(PartitionError::Rejected(Rejection::TooLarge {
                    ..
                }))) => Err(GroupError::TooLarge),
                Err(WaitError::Partition(
                    error @ (PartitionError::Busy(_)
                    | PartitionError::Unavailable(_)
                    | PartitionError::Rejected(_)),
                )) => {
                    node.warn(format_args!(
                        "{}: groups cannot be stored: {error}",
                        self.term.replica.name
                    ));
                    Err(GroupError::Unavailable)
                }
                Err(error) => return error,
            };
            let _ = self.change(node, |groups, now| groups.written(outcome, now));
        }
    }

    /// Once a batch is appended this waits for as long as the term lasts, since it may land at any time.
    async fn commit(&self, node: &Arc<Node>, batch: Bytes) -> Result<(), WaitError> {
        let Term { replica, epoch } = &self.term;
        let patience_ms = node.config.pushback_ms.min(node.config.offsets_commit_timeout_ms);
        let deadline = Instant::now() + Duration::from_millis(patience_ms);
        // The term is checked before each try, so that no later term gets a batch that was decided in this one.
        while self.is_current() {
            let progress = replica.progress();
            match replica.produce(node, batch.clone(), true, Instant::now()).await {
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

fn report(node: &Node, group: &str, event: Event) {
    match event {
        Event::Rebalanced { generation, members } => {
            tracing::info!("group {group:?} is in generation {generation}, with {members} members");
        }
        Event::TimedOut(member) => tracing::info!("group {group:?}: member {member:?} timed out"),
        Event::OutOfMemory => node.warn(format_args!(
            "group {group:?} cannot grow: the node's groups have used up weirlog.groups.memory.bytes"
        )),
        Event::TooManyPending => node.warn(format_args!(
            "group {group:?} takes no new member for now: too many asked for an id and did not come back"
        )),
        Event::TooLarge(bytes) => node.warn(format_args!(
            "group {group:?} cannot store {bytes} bytes at once; raise max.message.bytes of the offsets topic"
        )),
    }
}
