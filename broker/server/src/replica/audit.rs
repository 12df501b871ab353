//! Runs a replica's audits on the disk's threads, and takes it out of service when one finds damage.

use std::sync::Arc;

use weirlog_log::Part;

use super::{Remedy, Replica};
use crate::node::Node;
use crate::partition::{Pace, PartitionError};

impl Replica {
    /// Audits the parts in which a read has failed, at full speed, since a client may be waiting.
    pub(super) fn settle_doubts(self: &Arc<Self>, node: &Arc<Node>) {
        let parts = if self.tasks.lock().auditing { return } else { self.partition.take_doubts() };
        if parts.is_empty() {
            return;
        }
        self.tasks.lock().auditing = true;
        let (replica, on) = (self.clone(), node.clone());
        node.spawn(async move {
            for part in parts {
                replica.audit(&on, part, on.full_speed()).await;
            }
            replica.tasks.lock().auditing = false;
        });
    }

    pub async fn audit(
        self: &Arc<Self>,
        node: &Arc<Node>,
        part: Part,
        pace: impl Pace + Send + 'static,
    ) {
        let replica = self.clone();
        match node.on_disk(move || replica.partition.audit(part, pace)).await {
            Ok(()) | Err(PartitionError::NotLeader) => {}
            Err(damage) if damage.is_damage() => {
                let committed = self.partition.committed().unwrap_or_default();
                self.partition.close();
                self.fail(node, damage, Remedy::Repair(committed));
            }
            Err(error) => node.warn(format_args!("{} cannot be audited: {error}", self.name)),
        }
    }
}
