//! What becomes of a replica that the metadata has as damaged.
//!
//! While another replica leads, it sets its files aside and copies the partition again. While none does
//! it changes nothing, and stays offline until the node is started with its files put back or taken away.

use std::sync::Arc;

use weirlog_cluster::Command;
use weirlog_records::PartitionId;

use super::Node;
use super::slot::Job;
use crate::partition::{Partition, PartitionError};

const WAYS_OUT: &str = "no sound replica leads, so its files stay as they are; bring another replica back, \
    or see \"Damaged files\" in the operations guide";

/// What this process found when it last read a damaged replica's files through.
#[derive(Clone)]
pub(super) struct Finding {
    what: String,
    /// If this changes, lost ids may no longer count.
    allows_unclean: bool,
}

/// What became of a damaged replica's files.
enum Outcome {
    SetAside,
    Sound,
    StillDamaged(Finding),
}

impl Job {
    /// Succeeds once the replica may be opened.
    pub(super) async fn repair(&self, last: &mut Option<Finding>) -> Result<(), String> {
        let (node, metadata) = (&self.node, self.node.quorum.metadata());
        let held = metadata.assignment(self.id).filter(|it| it.damaged.contains_key(&node.id));
        let Some(has_leader) = held.map(|it| it.leader.is_some()) else { return Ok(()) };

        let (job, earlier) = (self.clone(), last.take());
        let is_empty = match node.on_disk(move || job.tend_files(has_leader, earlier)).await? {
            Outcome::SetAside => true,
            Outcome::Sound => false,
            Outcome::StillDamaged(it) => {
                return Err(format!("{}; {WAYS_OUT}", last.insert(it).what));
            }
        };
        self.tell(Command::ReplicaMended { node: node.id, partition: self.id, is_empty }).await?;
        match is_empty {
            true => tracing::warn!("{} was damaged, and starts again from nothing", self.name),
            false => tracing::info!("{} has been read through, and is used again", self.name),
        }
        Ok(())
    }

    /// It blocks.
    fn tend_files(&self, has_leader: bool, earlier: Option<Finding>) -> Result<Outcome, String> {
        let (node, allows_unclean) = (&self.node, self.plan.config.unclean_leader_election);
        if has_leader || earlier.is_none() && !node.has_folder(&node.folder(&self.name)) {
            node.set_damaged_aside(&self.name, self.id).map_err(|error| error.to_string())?;
            return Ok(Outcome::SetAside);
        }
        if let Some(earlier) = earlier.filter(|it| it.allows_unclean == allows_unclean) {
            return Ok(Outcome::StillDamaged(earlier));
        }
        match self.examine() {
            Ok(()) => Ok(Outcome::Sound),
            Err(it) if it.is_damage() => {
                Ok(Outcome::StillDamaged(Finding { what: it.to_string(), allows_unclean }))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    /// Reads all the replica's files. It blocks.
    fn examine(&self) -> Result<(), PartitionError> {
        let (partition, _pen) = self.open_files()?;
        for part in partition.parts() {
            partition.audit(part, self.node.full_speed())?;
        }
        if self.node.draining.is_cancelled() {
            return Err(PartitionError::Busy("the node is stopping"));
        }
        self.check_ids(&partition)
    }

    /// A replica that has lost ids gets them from its leader, so it must not be the next to lead,
    /// unless the topic would sooner lose data than wait.
    pub(super) fn check_ids(&self, partition: &Partition) -> Result<(), PartitionError> {
        let metadata = self.node.quorum.metadata();
        let could_lead = metadata.assignment(self.id).is_some_and(|it| it.counts_on(self.node.id));
        match could_lead && !self.plan.config.unclean_leader_election {
            true => partition.check_ids(),
            false => Ok(()),
        }
    }
}

/// Removes the damaged copy of a partition whose fresh one is in sync.
pub(super) async fn finish_repair(node: Arc<Node>, id: PartitionId) {
    let (name, remover) = (node.view().name_of(id), node.clone());
    match node.on_disk(move || remover.remove_damaged(id)).await {
        Ok(()) => tracing::info!("{name} has been repaired"),
        Err(error) => {
            tracing::warn!("{name} has been repaired, and its damaged copy stays: {error}")
        }
    }
}

/// Removes the damaged copies of partitions that have enough sound ones, to make room. It blocks.
pub(super) fn drop_spare_copies(node: &Node) {
    let view = node.view();
    for topic in view.topics() {
        for (id, held) in topic.topic.assignments().filter(|(_, it)| it.replicas.contains(&node.id))
        {
            if !held.isr.contains(&node.id)
                && held.isr.len() >= topic.plan.config.min_insync_replicas
            {
                // The end of the repair tries again, and reports a failure.
                let _ = node.remove_damaged(id);
            }
        }
    }
}
