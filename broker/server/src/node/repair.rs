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

impl Job {
    /// Succeeds once the replica may be opened. `examined_under` is whether unclean elections were
    /// allowed when this process last read the files through.
    pub(super) async fn repair(&self, examined_under: &mut Option<bool>) -> Result<(), String> {
        let (node, metadata) = (&self.node, self.node.quorum.metadata());
        let Some(held) = metadata.assignment(self.id) else { return Ok(()) };
        let Some(damage) = held.damaged.get(&node.id) else { return Ok(()) };

        let (job, has_leader) = (self.clone(), held.leader.is_some());
        let allows_unclean = Some(self.plan.config.unclean_leader_election);
        let (is_first_look, may_have_changed) =
            (examined_under.is_none(), *examined_under != allows_unclean);
        let is_empty = node.on_disk(move || {
            if has_leader || is_first_look && !job.node.has_folder(&job.node.folder(&job.name)) {
                job.node.set_damaged_aside(&job.name, job.id).map_err(|error| error.to_string())?;
                return Ok(Some(true));
            }
            match may_have_changed.then(|| job.examine()) {
                Some(Ok(())) => Ok(Some(false)),
                Some(Err(error)) if !error.is_damage() => Err(error.to_string()),
                _ => Ok(None),
            }
        });
        let Some(is_empty) = is_empty.await? else {
            *examined_under = allows_unclean;
            return Err(format!("{}; {WAYS_OUT}", damage.what));
        };
        *examined_under = None;
        self.tell(Command::ReplicaMended { node: node.id, partition: self.id, is_empty }).await?;
        match is_empty {
            true => tracing::warn!("{} was damaged, and starts again from nothing", self.name),
            false => tracing::info!("{} has been read through, and is used again", self.name),
        }
        Ok(())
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
