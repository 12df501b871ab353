//! One replica of one partition: its log, and all that follows from the log.
//!
//! Nothing here is asynchronous or reads a clock. Writing takes the partition's one [`Pen`], which is
//! held while plugins run; the lock inside is not, so readers never wait for a plugin. That lock is
//! held only briefly, except to replay ids from the journal and to put a copied segment in place.

mod amount;
mod audit;
mod batches;
mod checkpoint;
mod cleaning;
mod compaction;
mod fill;
mod intake;
mod keys;
mod ledger;
mod letters;
mod open;
mod outbox;
mod page;
mod pen;
mod plan;
mod ranking;
mod read;
mod replication;
mod retention;
mod sieve;
mod sifting;
mod snapshot;
mod status;
mod transactions;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use weirlog_abi::Kind;
use weirlog_cluster::settings::{Fsync, NodeConfig};
use weirlog_cluster::{Assignment, Broker, Cleaning, Isr, SequenceError};
use weirlog_dedup::IdStore;
use weirlog_log::{Log, LogError, Room, SyncJob};
use weirlog_records::{
    LeaderEpoch, NodeId, Offset, PartitionId, PipelineVersion, Position, ProducerId, WindowTime,
};

pub use batches::Pace;
pub use checkpoint::Captured;
pub use cleaning::{Haste, Rules};
pub use compaction::{Pass, Rewritten};
pub(crate) use fill::{Derived, Found};
pub use intake::{BadRecord, Flaw, Rejection, Terms};
use ledger::Ledger;
pub(crate) use letters::{Returning, Run};
pub use open::Storage;
pub use outbox::Shipment;
pub(crate) use page::Page;
pub use pen::Pen;
pub(crate) use plan::letter_partition;
pub use plan::{Plan, Stages};
pub use read::{Located, Moment, Reads};
pub use replication::{News, Supply, Want};
pub use sifting::{Findings, Sifting};
use snapshot::Copying;
pub use snapshot::Records;
pub use status::{Amount, PartitionStatus, Trouble};
pub use weirlog_cluster::coordination::Time as Now;
pub use write::Receipt;

/// Why a partition did not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum PartitionError {
    #[error("this node does not lead the partition")]
    NotLeader,
    #[error("the request's leader epoch is over")]
    FencedEpoch,
    #[error("the request's leader epoch has not reached this node yet")]
    UnknownEpoch,
    #[error("the offset is outside the log")]
    OutOfRange,
    #[error("the new leader does not yet know how much is committed")]
    EndUnknown,
    #[error("the new leader has yet to remove records that the last one had removed")]
    Uncompacted,
    /// The replica must be wiped and copied again. It takes an unclean election, or more losses than
    /// `min.insync.replicas` allows for.
    #[error("the leader lacks writes that this replica had as committed")]
    CommittedDiverged,
    #[error("the partition's checkpoint cannot be read: {0}")]
    Ledger(#[from] rmp_serde::decode::Error),
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    /// The batch may come again with a voucher that starts at this position.
    #[error("the transaction's coordinator has yet to vouch for the partition")]
    Unvouched(Position),
    #[error("the marker has been written before, or a later coordinator's has")]
    StaleMarker,
    /// Nothing was appended, and the same write may succeed once that transaction has ended.
    #[error("an id is held by the open transaction of producer {producer}, at offset {offset}")]
    #[expect(missing_docs, reason = "the message documents the fields")]
    Contested { producer: ProducerId, offset: Offset },
    /// Nothing was appended, and the same write may succeed in a moment.
    #[error("{0}")]
    Busy(&'static str),
    /// Nothing was appended, and waiting a moment will not help.
    #[error("{0}")]
    Unavailable(String),
    /// The retention or compaction plugin has failed.
    #[error("nothing was deleted: {0}")]
    StageFault(String),
    /// That plugin declines to answer, or its answer is over its cap.
    #[error("nothing was deleted: {0}")]
    StageHeld(String),
    /// Nothing was appended.
    #[error("the node's disk is full; writes resume when there is room")]
    DiskFull,
    #[error("ids.redb has lost the ids of offsets {from} to {end}, whose journal is gone")]
    #[expect(missing_docs, reason = "the message documents the fields")]
    IdsLost { from: Offset, end: Offset },
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Ids(#[from] weirlog_dedup::Error),
}

/// One replica of one partition.
pub struct Partition {
    id: PartitionId,
    node: NodeId,
    limits: NodeConfig,
    ids: IdStore,
    recent: Room,
    /// `None` once it is closed.
    state: Mutex<Option<State>>,
}

/// The writes so far, waiting to be synced together.
pub struct GroupCommit {
    job: SyncJob,
    generation: u64,
}

struct State {
    log: Log,
    ledger: Ledger,
    /// The checkpoint file is damaged, so the next is due at once.
    lacks_checkpoint: bool,
    is_disk_full: Arc<AtomicBool>,
    /// The id window lacks the ids from here on, and those below the log's floor must come from the leader.
    lacks_ids_from: Option<Offset>,
    /// The segment that is being copied into the log's gap.
    copying: Option<Copying>,
    /// As the metadata has it.
    cleaning: Cleaning,
    /// What went wrong in each cleaning stage's last pass here, and under which version.
    troubles: BTreeMap<Kind, (PipelineVersion, Trouble)>,
    plan: Arc<Plan>,
    /// The leadership that the metadata last named, and its leader.
    epoch: LeaderEpoch,
    leader: Option<NodeId>,
    /// What this replica knows as that leader.
    leadership: Option<Leadership>,
    owes_report: bool,
    /// Counts the times that the log may have been cut. Work begun under an earlier count is void.
    generation: u64,
    /// When the last checkpoint was taken, and whether anything has changed since.
    checkpointed_ms: u64,
    changed: bool,
    /// The first write of the transactions that the checkpoint on disk has as open.
    open_at_checkpoint: Option<Offset>,
}

struct Leadership {
    epoch: LeaderEpoch,
    isr: Isr,
    /// The window's time when this leadership began, and the monotonic clock then.
    clock_origin: (WindowTime, u64),
    /// The end of the sieves that earlier leaders wrote, and may have carried out, and their reach.
    inherited_sieves: (Offset, Offset),
    /// The coordinator's epoch and the serial of each producer's last marker. Memory is enough, since a
    /// marker that is addressed to one leadership is refused by the next.
    decisions: BTreeMap<ProducerId, (LeaderEpoch, u64)>,
    /// The producers that have been given [another try](State::forgives_gap).
    forgiven: BTreeSet<ProducerId>,
    /// A pipeline version, and an offset from which no earlier one has judged a write.
    judged_from: Option<(PipelineVersion, Offset)>,
}

impl Partition {
    /// Which partition this is.
    pub fn id(&self) -> PartitionId {
        self.id
    }

    /// Follows the metadata. A batch that is with the plugins now will be judged again.
    pub fn assign(
        &self,
        plan: Arc<Plan>,
        assignment: &Assignment,
        brokers: &BTreeMap<NodeId, Broker>,
        now: Now,
    ) {
        let Ok(mut state) = self.state() else { return };
        let (epoch, leader) = (assignment.leader_epoch, assignment.leader);
        let kept = state.leadership.take().filter(|leadership| leadership.epoch == epoch);
        if leader == Some(self.node) {
            let mut leadership = kept.unwrap_or_else(|| Leadership {
                epoch,
                isr: Isr::new(self.id, self.node, state.log.committed(), state.log.end()),
                clock_origin: (state.log.window().now, now.monotonic_ms),
                inherited_sieves: (state.log.sieves_end(), state.log.sieves_reach()),
                decisions: BTreeMap::new(),
                forgiven: BTreeSet::new(),
                judged_from: None,
            });
            leadership.isr.assign(
                assignment,
                brokers,
                plan.config.min_insync_replicas,
                now.monotonic_ms,
            );
            state.leadership = Some(leadership);
        }
        let has_followers = leader == Some(self.node) && assignment.replicas.len() > 1;
        state.log.keep_recent(has_followers.then_some(&self.recent));
        (state.plan, state.epoch, state.leader) = (plan, epoch, leader);
        state.cleaning = assignment.cleaning;
        state.owes_report = assignment.awaits_report_from(self.node);
        state.advance(now);
    }

    /// The epoch under which this replica leads, if it does.
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        Some(self.state().ok()?.leadership.as_ref()?.epoch)
    }

    /// Everything below this offset is known here to be committed.
    pub fn committed(&self) -> Option<Offset> {
        Some(self.state().ok()?.log.committed())
    }

    /// Lets go of the files. Every later call fails as on a node that does not lead.
    pub fn close(&self) {
        self.state.lock().take();
    }

    /// Whether writes wait for a sync before they count.
    pub fn awaits_sync(&self) -> bool {
        self.state().is_ok_and(|state| {
            state.plan.config.fsync == Fsync::Always && state.log.synced() < state.log.end()
        })
    }

    /// Whether any write is not yet on disk.
    pub fn has_unsynced(&self) -> bool {
        self.state().is_ok_and(|state| state.log.synced() < state.log.end())
    }

    /// Whether it has ever admitted an id.
    pub fn has_window(&self) -> bool {
        self.state().is_ok_and(|state| state.ledger.ids_end > Offset(0))
    }

    /// The next group commit, if any write needs one. Run one at a time.
    pub fn sync_job(&self) -> Option<GroupCommit> {
        let mut state = self.state().ok()?;
        Some(GroupCommit { job: state.log.sync_job()?, generation: state.generation })
    }

    /// Runs a group commit, with no lock held. It blocks. After an error what the disk holds is
    /// unknown, so the partition closes, and must be opened again.
    pub fn sync(&self, commit: GroupCommit, now: impl FnOnce() -> Now) -> Result<(), LogError> {
        let end = commit.job.run().inspect_err(|_| self.close())?;
        if let Some(mut state) =
            self.state().ok().filter(|state| state.generation == commit.generation)
        {
            state.log.synced_to(end);
            state.advance(now());
        }
        Ok(())
    }

    fn state(&self) -> Result<MappedMutexGuard<'_, State>, PartitionError> {
        MutexGuard::try_map(self.state.lock(), Option::as_mut)
            .map_err(|_| PartitionError::NotLeader)
    }
}

impl State {
    fn leadership(&self) -> Result<&Leadership, PartitionError> {
        self.leadership.as_ref().ok_or(PartitionError::NotLeader)
    }

    /// How far this replica may say that it has written.
    fn reportable(&self) -> Offset {
        match self.plan.config.fsync {
            Fsync::Always => self.log.synced(),
            Fsync::Interval => self.log.end(),
        }
    }

    /// Commits whatever the in-sync replicas all have.
    fn advance(&mut self, now: Now) {
        let reportable = self.reportable();
        if let Some(leadership) = &mut self.leadership {
            leadership.isr.written(self.log.end(), reportable, now.monotonic_ms);
            self.log.commit(leadership.isr.high());
        }
    }
}
