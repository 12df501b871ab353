//! The life of one replica on a node: opened, failed and recovered, or moved away and removed.
//!
//! A replica that fails tells the controller before it is opened again, so it is never trusted with
//! writes that it may have lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use weirlog_cluster::Command;
use weirlog_records::PartitionId;

use super::{Absent, Node};
use crate::partition::{Partition, Plan};
use crate::replica::{Replica, TopicThreads};

/// How long a partition that could not be opened is left alone.
const RETRY: Duration = Duration::from_secs(1);

/// What a node has of one partition.
#[derive(Clone)]
pub(super) struct Slot {
    pub replica: Result<Arc<Replica>, Absent>,
    /// Whether a job is working on it.
    pub is_busy: bool,
    owes_notice: bool,
    must_wipe: bool,
}

impl Default for Slot {
    fn default() -> Slot {
        Slot {
            replica: Err(Absent::Elsewhere),
            is_busy: false,
            owes_notice: false,
            must_wipe: false,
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
    /// What it takes for the slot to hold a working replica if it `is_wanted`, and none if not.
    pub fn errand(&mut self, is_wanted: bool) -> Option<Errand> {
        let previous = self.replica.clone().ok();
        let failure = previous.as_ref().and_then(|replica| replica.failure());
        match (&self.replica, failure) {
            _ if self.is_busy => return None,
            (Err(Absent::Elsewhere), _) if !is_wanted => return None,
            _ if !is_wanted => self.replica = Err(Absent::Elsewhere),
            (Ok(_), None) => return None,
            (Ok(_), Some(failure)) => {
                self.replica = Err(Absent::Offline(failure.cause.into()));
                (self.owes_notice, self.must_wipe) = (true, failure.must_wipe);
            }
            (Err(Absent::Offline(_)), _) => {}
            (Err(_), _) => self.replica = Err(Absent::Opening),
        }
        previous.iter().for_each(|replica| replica.partition.close());
        let errand = Errand { slot: self.clone(), previous, is_wanted };
        self.is_busy = true;
        Some(errand)
    }
}

/// Runs one errand.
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
            None if matches!(slot.replica, Err(Absent::Offline(_))) && !slot.owes_notice => {
                sleep(RETRY).await
            }
            None => {}
        }
        if !is_wanted {
            if let Err(error) = self.wipe().await {
                tracing::error!(
                    "{} has moved away, and stays here until the next start: {error}",
                    self.name
                );
            }
            return Slot::default();
        }
        match self.open(&mut slot).await {
            Ok(replica) => Slot { replica: Ok(replica), ..Slot::default() },
            Err(cause) => {
                if !matches!(&slot.replica, Err(Absent::Offline(known)) if **known == *cause) {
                    tracing::error!("{} is offline: {cause}", self.name);
                }
                slot.owes_notice |= matches!(slot.replica, Err(Absent::Opening));
                Slot { replica: Err(Absent::Offline(cause.into())), ..slot }
            }
        }
    }

    async fn open(&self, slot: &mut Slot) -> Result<Arc<Replica>, String> {
        let (node, id) = (&self.node, self.id);
        if slot.owes_notice {
            if let Err(error) =
                node.propose(Command::ReplicaFailed { node: node.id, partition: id }).await
            {
                sleep(RETRY).await;
                return Err(format!("its failure cannot be reported: {error}"));
            }
            slot.owes_notice = false;
        }
        if slot.must_wipe {
            self.wipe().await?;
            slot.must_wipe = false;
        }
        let (storage, dir, plan, now) =
            (node.storage.clone(), node.folder(&self.name), self.plan.clone(), node.now());
        let opened = node.on_disk(move || Partition::open(&storage, &dir, id, plan, now)).await;
        let (partition, pen) = opened.map_err(|error| error.to_string())?;
        Ok(Arc::new(Replica::new(partition, pen, self.name.clone(), self.threads.clone())))
    }

    async fn wipe(&self) -> Result<(), String> {
        let (node, name, id) = (self.node.clone(), self.name.clone(), self.id);
        self.node.on_disk(move || node.wipe(&name, id)).await.map_err(|error| error.to_string())
    }
}
