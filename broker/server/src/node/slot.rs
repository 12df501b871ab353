//! The life of one replica on a node: opened, failed and recovered, [repaired](super::repair), or
//! moved away and removed.
//!
//! A replica that fails tells the controller before it is opened again, so it is never trusted with
//! writes that it may have lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weirlog_cluster::{Assignment, Command, Damage};
use weirlog_log::Log;
use weirlog_records::{NodeId, PartitionId};

use super::repair::Finding;
use super::{Absent, Node};
use crate::partition::{Partition, PartitionError, Pen, Plan};
use crate::replica::{Failure, Remedy, Replica, TopicThreads};

/// How long a partition that could not be opened is left alone.
const RETRY: Duration = Duration::from_secs(1);

/// What a node has of one partition.
#[derive(Clone)]
pub(super) struct Slot {
    pub replica: Result<Arc<Replica>, Absent>,
    /// Whether a job is working on it.
    pub is_busy: bool,
    /// The failure that the controller has yet to hear of.
    untold: Option<Failure>,
    must_wipe: bool,
    finding: Option<Finding>,
    has_damaged_copy: bool,
}

impl Default for Slot {
    fn default() -> Slot {
        Slot {
            replica: Err(Absent::Elsewhere),
            is_busy: false,
            untold: None,
            must_wipe: false,
            finding: None,
            has_damaged_copy: false,
        }
    }
}

/// What a slot needs done.
pub(super) struct Errand {
    slot: Slot,
    /// The replica that was open, and must let go of its files first.
    previous: Option<Arc<Replica>>,
    is_wanted: bool,
}

impl Slot {
    /// What it takes for the slot to hold a working replica if this node is to have one, and none if not.
    pub fn errand(&mut self, node: NodeId, assignment: &Assignment) -> Option<Errand> {
        let (is_wanted, previous) =
            (assignment.replicas.contains(&node), self.replica.clone().ok());
        let failure = previous.as_ref().and_then(|replica| replica.failure());
        match (&self.replica, failure) {
            _ if self.is_busy => return None,
            (Err(Absent::Elsewhere), _) if !is_wanted => return None,
            _ if !is_wanted => self.replica = Err(Absent::Elsewhere),
            // A report of damage may take effect long after it was given up on.
            (Ok(_), None) => {
                self.replica =
                    Err(Absent::Offline(assignment.damaged.get(&node)?.what.as_str().into()));
            }
            (Ok(_), Some(failure)) => self.go_offline(failure),
            (Err(Absent::Offline(_)), _) => {}
            (Err(_), _) => self.replica = Err(Absent::Opening),
        }
        previous.iter().for_each(|replica| replica.partition.close());
        let errand = Errand { slot: self.clone(), previous, is_wanted };
        self.is_busy = true;
        Some(errand)
    }

    /// Says once that a damaged copy is no longer needed, since the fresh one is in sync.
    pub fn outgrows_damaged_copy(&mut self, node: NodeId, assignment: &Assignment) -> bool {
        assignment.isr.contains(&node) && std::mem::take(&mut self.has_damaged_copy)
    }

    fn go_offline(&mut self, failure: Failure) {
        self.replica = Err(Absent::Offline(failure.cause.as_str().into()));
        self.must_wipe |= failure.remedy == Remedy::Wipe;
        self.untold = Some(failure);
    }
}

/// Runs one errand.
#[derive(Clone)]
pub(super) struct Job {
    pub node: Arc<Node>,
    pub id: PartitionId,
    pub name: String,
    pub plan: Arc<Plan>,
    pub threads: Arc<TopicThreads>,
}

impl Job {
    /// Gives the slot as it is afterwards.
    pub async fn run(self, Errand { mut slot, previous, is_wanted }: Errand) -> Slot {
        match previous {
            Some(replica) => {
                replica.close().await;
                replica.release_window().await;
            }
            None if matches!(slot.replica, Err(Absent::Offline(_))) && slot.untold.is_none() => {
                sleep(RETRY).await
            }
            None => {}
        }
        if !is_wanted {
            let job = self.clone();
            let remove =
                move || job.node.wipe(&job.name, job.id).and(job.node.remove_damaged(job.id));
            if let Err(error) = self.node.on_disk(remove).await {
                tracing::error!(
                    "{} has moved away, and stays here until the next start: {error}",
                    self.name
                );
            }
            return Slot::default();
        }
        let failure = match self.prepare(&mut slot).await {
            Err(cause) => Failure { cause, remedy: Remedy::Reopen },
            Ok(()) => match self.open().await {
                Ok(slot) => return slot,
                Err(damage) if damage.is_damage() => {
                    let (disk, dir) =
                        (self.node.storage.disk.clone(), self.node.folder(&self.name));
                    let committed =
                        self.node.on_disk(move || Log::checkpointed_end(disk, &dir)).await;
                    Failure {
                        cause: damage.to_string(),
                        remedy: Remedy::Repair(committed.unwrap_or_default()),
                    }
                }
                Err(error) => Failure { cause: error.to_string(), remedy: Remedy::Reopen },
            },
        };
        if !matches!(&slot.replica, Err(Absent::Offline(known)) if **known == *failure.cause) {
            tracing::error!("{} is offline: {}", self.name, failure.cause);
        }
        if failure.remedy != Remedy::Reopen || matches!(slot.replica, Err(Absent::Opening)) {
            slot.go_offline(failure);
        } else {
            slot.replica = Err(Absent::Offline(failure.cause.into()));
        }
        slot
    }

    /// Does all that must come before the files are opened.
    async fn prepare(&self, slot: &mut Slot) -> Result<(), String> {
        let (node, partition) = (self.node.id, self.id);
        if let Some(Failure { cause, remedy }) = &slot.untold {
            if let Remedy::Repair(committed) = *remedy {
                let damage = Damage { what: cause.clone(), committed };
                self.tell(Command::ReplicaDamaged { node, partition, damage }).await?;
                self.node.metrics.damaged_replicas.inc();
            } else {
                self.tell(Command::ReplicaFailed { node, partition }).await?;
            }
            slot.untold = None;
        }
        if slot.must_wipe {
            let job = self.clone();
            let wiped = self.node.on_disk(move || job.node.wipe(&job.name, job.id)).await;
            wiped.map_err(|error| error.to_string())?;
            slot.must_wipe = false;
        }
        self.repair(&mut slot.finding).await
    }

    async fn open(&self) -> Result<Slot, PartitionError> {
        let job = self.clone();
        let open = move || {
            let (partition, pen) = job.open_files()?;
            job.check_ids(&partition)?;
            let has_damaged_copy = job.node.has_folder(&job.node.damaged_folder(job.id));
            let replica = Ok(Arc::new(Replica::new(partition, pen, job.name, job.threads)));
            Ok(Slot { replica, has_damaged_copy, ..Slot::default() })
        };
        self.node.on_disk(open).await
    }

    /// It blocks.
    pub(super) fn open_files(&self) -> Result<(Partition, Pen), PartitionError> {
        let Job { node, id, name, plan, .. } = self;
        Partition::open(&node.storage, &node.folder(name), *id, plan.clone(), node.now())
    }

    pub(super) async fn tell(&self, command: Command) -> Result<(), String> {
        let Err(error) = self.node.propose(command).await else { return Ok(()) };
        sleep(RETRY).await;
        Err(format!("the controller cannot be told of it: {error}"))
    }
}
