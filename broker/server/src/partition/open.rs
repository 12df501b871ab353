//! Brings a partition back from its files: the checkpoint's ledger and the ids in redb, each carried
//! forward by the journal from where it stops.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use weirlog_cluster::Cleaning;
use weirlog_cluster::settings::NodeConfig;
use weirlog_dedup::{IdStore, IdWindow};
use weirlog_log::disk::Disk;
use weirlog_log::{Log, Recovered, Room, Trust};
use weirlog_records::{Batch, LeaderEpoch, NodeId, PartitionId, Position};

use super::ledger::Ledger;
use super::{Now, Partition, PartitionError, Pen, Plan, State};

const RECENT_BYTES: usize = 32 << 20;

/// What all the partitions of a node share.
#[derive(Clone)]
pub struct Storage {
    /// The node.
    pub node: NodeId,
    /// Its settings.
    pub limits: NodeConfig,
    /// Where the logs are.
    pub disk: Arc<dyn Disk>,
    /// Where the id windows are.
    pub ids: IdStore,
    /// While it is set nothing is appended, so that what room is left serves to make more.
    pub is_disk_full: Arc<AtomicBool>,
    /// The same for the internal topics, which go on for longer.
    pub is_reserve_spent: Arc<AtomicBool>,
    /// For the writes that followers are about to ask for.
    recent: Room,
}

impl Storage {
    /// That of a node which has opened no partition yet.
    pub fn new(node: NodeId, limits: NodeConfig, disk: Arc<dyn Disk>, ids: IdStore) -> Storage {
        let ((is_disk_full, is_reserve_spent), recent) =
            (Default::default(), Room::new(RECENT_BYTES));
        Storage { node, limits, disk, ids, is_disk_full, is_reserve_spent, recent }
    }
}

impl Partition {
    /// Opens a partition, or creates it. It blocks. The partition leads once it is assigned.
    pub fn open(
        storage: &Storage,
        dir: &Path,
        id: PartitionId,
        plan: Arc<Plan>,
        now: Now,
    ) -> Result<(Partition, Pen), PartitionError> {
        // An earlier process may have died just after a failed sync, and left no word of it. A clean
        // stop leaves next to nothing above the checkpoint to write again.
        let Recovered { mut log, state } =
            Log::open(storage.disk.clone(), dir, id, Trust::Nothing)?;
        log.date(now.wall);
        let mut ledger = Ledger::decode(&state)?;
        let mut pen = Pen::new(open_window(&storage.ids, id, &log)?);
        let (staged, open_at_checkpoint) = (pen.staged, ledger.first_open());

        let checkpoint = log.committed();
        let lacks_ids_from = (staged < ledger.ids_end.min(log.floor())).then_some(staged);
        let replays_ids = staged < ledger.ids_end && lacks_ids_from.is_none();
        let mut entries = log.entries(if replays_ids { staged } else { checkpoint })?;
        pen.window.expire(log.window().horizon);
        while let Some((entry, batch)) = entries.read()? {
            if entry.base >= checkpoint {
                ledger.follow(&entry, batch.as_ref().map(Batch::header), now.wall);
            }
            if entry.base >= staged && lacks_ids_from.is_none() {
                pen.remember(&entry);
            }
        }

        let changed = log.end() > checkpoint || log.holds_payloads() || staged < ledger.ids_end;
        let state = State {
            log,
            ledger,
            is_disk_full: if plan.is_internal {
                &storage.is_reserve_spent
            } else {
                &storage.is_disk_full
            }
            .clone(),
            lacks_ids_from,
            lacks_checkpoint: false,
            copying: None,
            cleaning: Cleaning::default(),
            troubles: Default::default(),
            plan,
            epoch: LeaderEpoch(-1),
            leader: None,
            leadership: None,
            owes_report: false,
            generation: 0,
            checkpointed_ms: now.monotonic_ms,
            changed,
            open_at_checkpoint,
        };
        let partition = Partition {
            id,
            node: storage.node,
            limits: storage.limits,
            ids: storage.ids.clone(),
            recent: storage.recent.clone(),
            state: Mutex::new(Some(state)),
        };
        Ok((partition, pen))
    }
}

/// A window that knows of writes which the log lacks could drop unique records, so it is discarded
/// as a damaged one is, and the journal fills a new one.
fn open_window(
    ids: &IdStore,
    id: PartitionId,
    log: &Log,
) -> Result<IdWindow, weirlog_dedup::Error> {
    let is_in_log = |stamp: Position| {
        stamp.offset <= log.end() && log.epoch_at(stamp.offset + -1) == Some(stamp.epoch)
    };
    let flaw = match ids.window(id) {
        Ok(window) if window.stamp().is_none_or(is_in_log) => return Ok(window),
        Ok(_) => format!("the id window of partition {id} is ahead of its log"),
        Err(damage @ weirlog_dedup::Error::DamagedWindow { .. }) => damage.to_string(),
        Err(error) => return Err(error),
    };
    tracing::warn!("{flaw}; building it again from the journal");
    ids.remove(id)?;
    ids.window(id)
}
