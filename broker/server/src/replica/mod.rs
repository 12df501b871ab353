//! A partition on tokio: who waits for what, and which thread does the work.
//!
//! Syncing, delivering and checkpointing each run as a task that exists only while it has work, so
//! an idle partition costs no wakeups.

mod audit;
mod compact;
mod courier;
mod follow;
mod produce;
mod stages;
mod threads;
mod upkeep;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::futures::Notified;
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};
use tokio::time::{Instant, timeout_at};
use weirlog_cluster::coordination::Decision;
use weirlog_records::{LeaderEpoch, NodeId, Offset, PartitionId, Position};

pub(crate) use self::threads::TopicThreads;
pub(crate) use self::upkeep::COMMIT_WAIT;
use crate::node::Node;
use crate::partition::{Now, Partition, PartitionError, Pen, Receipt, Shipment};

pub(crate) struct Replica {
    pub partition: Partition,
    /// `topic-index`, for logs.
    pub name: String,
    /// `None` once it is closed. The queue for it is fair, which keeps a connection's batches in order.
    pen: Arc<Mutex<Option<Pen>>>,
    topic_threads: Arc<TopicThreads>,
    progress: Notify,
    /// Held while a checkpoint is being written, so that closing can wait for it.
    checkpointing: Arc<Mutex<()>>,
    /// Held through a pass of the compaction stage, so that the next builds on it.
    sifting: Mutex<()>,
    tasks: parking_lot::Mutex<Tasks>,
    has_news_for_leader: AtomicBool,
    /// Whether a write has been refused for a full disk, and the controller has yet to hear.
    is_starved: AtomicBool,
    /// The size of its id window when the pen was last held, so that no metric has to wait for that.
    window_ids: AtomicU64,
}

#[derive(Default)]
struct Tasks {
    syncing: bool,
    /// Whether a sync was asked for that the `fsync` mode does not call for.
    sync_wanted: bool,
    delivering: BTreeSet<PartitionId>,
    auditing: bool,
    /// Why the partition had to close itself.
    failure: Option<Failure>,
}

/// Why a partition closed itself.
#[derive(Clone)]
pub(crate) struct Failure {
    pub cause: String,
    pub remedy: Remedy,
}

/// What it takes for a replica that has failed to work again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// Recovery from its own files.
    Reopen,
    /// A fresh copy from its leader, whose log is the truth.
    Wipe,
    /// A fresh copy if a sound replica leads, since its own files are damaged. They were committed this far.
    Repair(Offset),
}

/// How a wait ended, when it was not with what it waited for.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WaitError {
    #[error("the write was appended but is not yet committed, so it may still land")]
    TimedOut,
    #[error(transparent)]
    Partition(#[from] PartitionError),
}

impl Replica {
    pub fn new(
        partition: Partition,
        pen: Pen,
        name: String,
        topic_threads: Arc<TopicThreads>,
    ) -> Replica {
        let pen = Arc::new(Mutex::new(Some(pen)));
        let (progress, checkpointing, sifting, tasks, has_news_for_leader) = Default::default();
        Replica {
            partition,
            name,
            pen,
            topic_threads,
            progress,
            checkpointing,
            sifting,
            tasks,
            has_news_for_leader,
            is_starved: AtomicBool::new(false),
            window_ids: AtomicU64::new(0),
        }
    }

    pub fn window_ids(&self) -> u64 {
        self.window_ids.load(Ordering::Relaxed)
    }

    fn note_window(&self, pen: Option<&Pen>) {
        pen.iter().for_each(|pen| self.window_ids.store(pen.window_ids(), Ordering::Relaxed));
    }

    /// Appends a transaction's marker, under the leadership that it is `addressed` to.
    pub async fn conclude(
        self: &Arc<Self>,
        node: &Arc<Node>,
        decision: Decision,
        addressed: LeaderEpoch,
    ) -> Result<Receipt, PartitionError> {
        let pen = self.pen.clone().lock_owned().await;
        let conclude = move |partition: &Partition, pen: &mut Pen, now: Now| {
            partition.conclude(pen, decision, addressed, now)
        };
        // Taking ids out of the window may take a while.
        let may_forget_ids = !decision.marker.commits && self.partition.has_window();
        if !may_forget_ids && !self.partition.lacks_ids() {
            return self.write(node, pen, conclude);
        }
        let (replica, on) = (self.clone(), node.clone());
        node.compute(move || replica.write(&on, pen, conclude)).await
    }

    /// If a write was refused for another transaction's id, says whether that ends before `deadline`.
    async fn outlasts_rival<T>(
        &self,
        outcome: &Result<T, PartitionError>,
        deadline: Instant,
    ) -> bool {
        let Err(PartitionError::Contested { producer, offset }) = *outcome else { return false };
        let has_ended = |partition: &Partition| {
            Ok(partition.leader_epoch().is_none() || !partition.is_open(producer, offset)?)
        };
        Instant::now() < deadline && self.wait(deadline, has_ended).await.is_ok()
    }

    /// Runs work that needs the pen, and may run plugins.
    pub async fn with_pen<T: Send + 'static>(
        self: &Arc<Self>,
        node: &Arc<Node>,
        work: impl FnOnce(&Partition, &mut Pen, Now) -> Result<T, PartitionError> + Send + 'static,
    ) -> Result<T, PartitionError> {
        let pen = self.pen.clone().lock_owned().await;
        self.compute(node, |replica, node| replica.write(node, pen, work)).await
    }

    /// Runs work on one of the topic's threads.
    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        node: &Arc<Node>,
        work: impl FnOnce(&Arc<Replica>, &Arc<Node>) -> T + Send + 'static,
    ) -> T {
        let (replica, on) = (self.clone(), node.clone());
        self.topic_threads.run(node, move || work(&replica, &on)).await
    }

    /// Takes a shipment, and gives the cursor for its source once that is committed.
    pub async fn deliver(
        self: &Arc<Self>,
        node: &Arc<Node>,
        shipment: Shipment,
        deadline: Instant,
    ) -> Result<Position, WaitError> {
        let (cursor, receipt) = loop {
            let pen = self.pen.clone().lock_owned().await;
            let is_light = pen.as_ref().is_some_and(|pen| shipment.is_light(pen));
            let outcome = if is_light && !self.partition.lacks_ids() {
                self.write(node, pen, |it, pen, now| it.deliver(pen, &shipment, now))
            } else {
                let (replica, on, shipment) = (self.clone(), node.clone(), shipment.clone());
                node.compute(move || {
                    replica.write(&on, pen, |it, pen, now| it.deliver(pen, &shipment, now))
                })
                .await
            };
            if !self.outlasts_rival(&outcome, deadline).await {
                break outcome?;
            }
        };
        self.settled(receipt, true, deadline).await?;
        Ok(cursor)
    }

    /// Waits until a write may be acknowledged.
    pub async fn settled(
        &self,
        receipt: Receipt,
        all_replicas: bool,
        deadline: Instant,
    ) -> Result<(), WaitError> {
        self.wait(deadline, |partition| partition.is_settled(receipt, all_replicas)).await
    }

    /// Resolves at the next change after this call, whenever it is first polled.
    pub fn progress(&self) -> Notified<'_> {
        self.progress.notified()
    }

    /// Tells the waiters, and starts whatever work the partition now has. Call it after any change.
    pub fn stir(self: &Arc<Self>, node: &Arc<Node>) {
        self.stir_except(node, None);
    }

    /// The same, for a change that the `informed` follower is being told of already.
    pub fn stir_except(self: &Arc<Self>, node: &Arc<Node>, informed: Option<NodeId>) {
        self.progress.notify_waiters();
        let tell = |follower, is_urgent| {
            if Some(follower) != informed {
                node.feeds.mark(follower, self.partition.id(), is_urgent);
            }
        };
        if self.partition.visit_followers(tell) {
            node.report_soon();
        }
        if self.partition.awaits_sync() {
            self.start_syncing(node);
        }
        self.start_couriers(node);
    }

    /// Whether a write has been refused for a full disk since the last call.
    pub fn take_starved(&self) -> bool {
        self.is_starved.swap(false, Ordering::Relaxed)
    }

    /// Why the partition closed itself, if it did.
    pub fn failure(&self) -> Option<Failure> {
        self.tasks.lock().failure.clone()
    }

    /// Has a partition that has closed itself opened again.
    fn fail(&self, node: &Node, cause: impl ToString, remedy: Remedy) {
        let cause = cause.to_string();
        tracing::error!("{}: {cause}; recovering the partition", self.name);
        self.tasks.lock().failure = Some(Failure { cause, remedy });
        self.progress.notify_waiters();
        node.reconcile_soon();
    }

    /// Stops the partition. When this returns, nothing more will be written to its folder.
    pub async fn close(&self) {
        self.partition.close();
        self.progress.notify_waiters();
        drop(self.checkpointing.lock().await);
    }

    /// Lets go of a closed partition's id window, once any plugin that is running has finished.
    pub async fn release_window(&self) {
        self.pen.lock().await.take();
    }

    /// The follow-up happens here and not in the caller, which may have been cancelled.
    fn write<T>(
        self: &Arc<Self>,
        node: &Arc<Node>,
        mut pen: OwnedMutexGuard<Option<Pen>>,
        write: impl FnOnce(&Partition, &mut Pen, Now) -> Result<T, PartitionError>,
    ) -> Result<T, PartitionError> {
        let outcome = self.write_unannounced(node, &mut pen, write);
        drop(pen);
        outcome.inspect(|_| self.stir(node))
    }

    /// If it succeeds, the caller must [stir](Replica::stir) before it next waits.
    fn write_unannounced<T>(
        &self,
        node: &Node,
        pen: &mut Option<Pen>,
        write: impl FnOnce(&Partition, &mut Pen, Now) -> Result<T, PartitionError>,
    ) -> Result<T, PartitionError> {
        use PartitionError::{DiskFull, Ids, Log, NotLeader, Unavailable};
        let outcome = write(&self.partition, pen.as_mut().ok_or(NotLeader)?, node.now());
        self.note_window(pen.as_ref());
        if matches!(outcome, Err(DiskFull)) {
            self.is_starved.store(true, Ordering::Relaxed);
        }
        if let Err(error @ (Log(_) | Ids(_) | Unavailable(_))) = &outcome {
            node.warn(format_args!("{}: a write was refused: {error}", self.name));
        }
        outcome
    }

    /// Waits until the partition `is_done`.
    pub async fn wait(
        &self,
        deadline: Instant,
        is_done: impl Fn(&Partition) -> Result<bool, PartitionError>,
    ) -> Result<(), WaitError> {
        loop {
            let progress = self.progress();
            if is_done(&self.partition)? {
                return Ok(());
            }
            timeout_at(deadline, progress).await.map_err(|_| WaitError::TimedOut)?;
        }
    }
}
