//! One open replica, with the server's work around it: waiting for commits, syncing and checkpointing.
//! Each step that the server awaits is an event of its own, so anything can happen between two.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;

use weirlog_dedup::IdStore;
use weirlog_records::{LeaderEpoch, NodeId, Offset, PartitionId};
use weirlog_server::partition::{Captured, Now, Partition, PartitionError, Pen};

use crate::coordinator::Shard;
use crate::events::Life;
use crate::traffic::{Asked, Fetch};
use crate::{Mark, Sim, short};

/// How long a write or a checkpoint waits for its commit.
const COMMIT_WAIT_MS: u64 = 1500;

pub(crate) struct Replica {
    pub life: Life,
    pub partition: Partition,
    pub has_failed: Cell<bool>,
    /// As a follower, the fetch that it has out. As a leader, those that it holds.
    pub asked: Cell<Option<Asked>>,
    pub fetches: RefCell<BTreeMap<NodeId, Fetch>>,
    /// When each shipment that is out was sent.
    pub shipped_ms: RefCell<BTreeMap<PartitionId, u64>>,
    pub is_checkpointing: Cell<bool>,
    pub is_compacting: Cell<bool>,
    pub is_sifting: Cell<bool>,
    /// On the coordinator's partition, the machine of its last leadership.
    pub coordinates: RefCell<Option<(LeaderEpoch, Rc<Shard>)>>,
    pub is_roused: Cell<bool>,
    is_syncing: Cell<bool>,
    wants_sync: Cell<bool>,
    pen: RefCell<Option<Pen>>,
    ids: IdStore,
    waiters: RefCell<Vec<Waiter>>,
}

/// `Ok(false)` is not yet, and in the end a timeout.
type Progress = Result<bool, PartitionError>;
type Sequel = Box<dyn FnOnce(&mut Sim, Progress)>;

struct Waiter {
    deadline_ms: u64,
    is_done: Box<dyn Fn(&Partition) -> Progress>,
    then: Sequel,
}

impl Replica {
    pub fn new(life: Life, partition: Partition, pen: Pen, ids: IdStore) -> Replica {
        Replica {
            life,
            partition,
            has_failed: Cell::default(),
            asked: Cell::default(),
            fetches: RefCell::default(),
            shipped_ms: RefCell::default(),
            is_checkpointing: Cell::default(),
            is_compacting: Cell::default(),
            is_sifting: Cell::default(),
            coordinates: RefCell::default(),
            is_roused: Cell::default(),
            is_syncing: Cell::default(),
            wants_sync: Cell::default(),
            pen: RefCell::new(Some(pen)),
            ids,
            waiters: RefCell::default(),
        }
    }

    pub fn end(&self) -> Option<Offset> {
        self.partition.status().ok().map(|status| status.reserved_end)
    }

    pub fn shard(&self) -> Option<Rc<Shard>> {
        let (epoch, shard) = self.coordinates.borrow().clone()?;
        (self.partition.leader_epoch() == Some(epoch)).then_some(shard)
    }

    pub fn close(&self) {
        self.coordinates.take();
        self.partition.close();
        self.pen.take();
        self.waiters.take();
        self.fetches.take();
    }

    fn with_pen<T>(
        &self,
        act: impl FnOnce(&mut Pen) -> Result<T, PartitionError>,
    ) -> Result<T, PartitionError> {
        act(self.pen.borrow_mut().as_mut().ok_or(PartitionError::NotLeader)?)
    }
}

impl Sim {
    pub(crate) fn write<T>(
        &mut self,
        replica: &Rc<Replica>,
        write: impl FnOnce(&Partition, &mut Pen, Now) -> Result<T, PartitionError>,
    ) -> Result<T, PartitionError> {
        let now = self.now(replica.life.node);
        let outcome = replica.with_pen(|pen| write(&replica.partition, pen, now));
        match &outcome {
            Ok(_) => self.stir(replica),
            Err(error @ (PartitionError::Log(_) | PartitionError::Ids(_))) => {
                self.mark(Mark::WriteFailed);
                self.note_on(replica, format_args!("cannot write: {error}"));
            }
            Err(PartitionError::Contested { .. }) => self.mark(Mark::IdContested),
            Err(_) => {}
        }
        outcome
    }

    pub(crate) fn note_on(&mut self, replica: &Replica, what: impl Display) {
        let (node, id) = (replica.life.node, short(replica.partition.id()));
        self.note(format_args!("node {node} {id} {what}"));
    }

    pub(crate) fn wait(
        &mut self,
        replica: &Rc<Replica>,
        is_done: impl Fn(&Partition) -> Progress + 'static,
        then: impl FnOnce(&mut Sim, Progress) + 'static,
    ) {
        let deadline_ms = self.now_ms + COMMIT_WAIT_MS;
        let waiter = Waiter { deadline_ms, is_done: Box::new(is_done), then: Box::new(then) };
        replica.waiters.borrow_mut().push(waiter);
        self.wake(replica);
    }

    pub(crate) fn wake(&mut self, replica: &Rc<Replica>) {
        for waiter in replica.waiters.take() {
            match (waiter.is_done)(&replica.partition) {
                Ok(false) if self.now_ms < waiter.deadline_ms => {
                    replica.waiters.borrow_mut().push(waiter);
                }
                progress => (waiter.then)(self, progress),
            }
        }
    }

    /// Tells the waiters, and starts whatever work the partition now has.
    pub(crate) fn stir(&mut self, replica: &Rc<Replica>) {
        self.consume_news(replica);
        self.wake(replica);
        self.feed_followers(replica);
        if replica.partition.awaits_sync() {
            self.flush(replica);
        }
        self.start_couriers(replica);
        self.rouse_coordinator(replica);
    }

    /// Has a partition that has closed itself opened again.
    pub(crate) fn fail(&mut self, replica: &Rc<Replica>, cause: impl Display) {
        self.mark(Mark::ReplicaFailed);
        self.note_on(replica, format_args!("fails: {cause}"));
        replica.has_failed.set(true);
        self.wake(replica);
        let life = replica.life;
        self.soon(life, move |sim| sim.reconcile(life));
    }

    pub(crate) fn flush(&mut self, replica: &Rc<Replica>) {
        if replica.is_syncing.get() || self.running(replica.life.node).holds_syncs {
            return replica.wants_sync.set(true);
        }
        let Some(commit) = replica.partition.sync_job() else { return };
        replica.is_syncing.set(true);
        let replica = replica.clone();
        self.soon(replica.life, move |sim| {
            let now = sim.now(replica.life.node);
            if let Err(error) = replica.partition.sync(commit, || now) {
                sim.fail(&replica, error);
            }
            replica.is_syncing.set(false);
            if replica.wants_sync.take() {
                sim.flush(&replica);
            }
            sim.stir(&replica);
        });
    }

    /// Does what time alone makes due.
    pub(crate) fn tend(&mut self, replica: &Rc<Replica>) {
        let now = self.now(replica.life.node);
        let is_due = replica.partition.is_checkpoint_due(replica.pen.borrow().as_ref(), now);
        if replica.with_pen(|pen| replica.partition.keep_time(pen, now)).unwrap_or(false) {
            self.stir(replica);
        }
        if is_due && !replica.is_checkpointing.get() {
            self.checkpoint(replica.clone(), now);
        }
        self.clean(replica);
        self.wake(replica);
        self.start_couriers(replica);
        self.rouse_coordinator(replica);
        self.keep_fetching(replica);
        if self.random.one_in(8) {
            self.consume_again(replica);
        }
    }

    pub(crate) fn checkpoint(&mut self, replica: Rc<Replica>, now: Now) {
        let Ok(Some(captured)) = replica.partition.capture(now) else { return };
        replica.is_checkpointing.set(true);
        self.flush(&replica);
        let captured = Rc::new(captured);
        let awaited = captured.clone();
        let is_durable = move |partition: &Partition| partition.is_durable(&awaited);
        self.wait(&replica.clone(), is_durable, move |sim, progress| match progress {
            Ok(true) => sim.checkpoint_from(0, replica, captured),
            _ => sim.end_checkpoint(&replica, false),
        });
    }

    fn checkpoint_from(&mut self, step: usize, replica: Rc<Replica>, captured: Rc<Captured>) {
        let Some(act) = CHECKPOINT_STEPS.get(step) else {
            return self.end_checkpoint(&replica, true);
        };
        self.soon(replica.life, move |sim| {
            // The server waits for the checkpoint before it reuses a closed replica's folder.
            if replica.end().is_some() && act(&replica, &captured).is_ok() {
                sim.checkpoint_from(step + 1, replica, captured);
            } else {
                sim.end_checkpoint(&replica, false);
            }
        });
    }

    fn end_checkpoint(&mut self, replica: &Replica, is_written: bool) {
        replica.is_checkpointing.set(false);
        self.mark(if is_written { Mark::CheckpointWritten } else { Mark::CheckpointGivenUp });
        if !is_written {
            replica.partition.checkpoint_failed();
        }
    }

    /// Puts a stopping replica on disk. One that is in the middle of a sync makes the stop unclean.
    pub(crate) fn last_checkpoint(&mut self, replica: &Replica) {
        let (partition, now) = (&replica.partition, self.now(replica.life.node));
        let is_synced = !replica.is_syncing.get()
            && partition.sync_job().is_none_or(|commit| partition.sync(commit, || now).is_ok());
        if !is_synced {
            replica.has_failed.set(true);
        } else if partition.is_at_rest()
            && let Ok(Some(captured)) = partition.capture(now)
        {
            let is_written = CHECKPOINT_STEPS.iter().all(|act| act(replica, &captured).is_ok());
            self.end_checkpoint(replica, is_written);
        }
    }
}

type CheckpointStep = fn(&Replica, &Captured) -> Result<(), PartitionError>;

const CHECKPOINT_STEPS: &[CheckpointStep] = &[
    |replica, captured| replica.with_pen(|pen| replica.partition.stage_ids(pen, captured)),
    |replica, _| if replica.partition.has_window() { Ok(replica.ids.commit()?) } else { Ok(()) },
    |replica, captured| replica.partition.write_checkpoint(captured),
];
