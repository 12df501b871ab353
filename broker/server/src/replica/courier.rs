//! Carries a partition's parcels to their destinations: one courier for each, one shipment at a time.

use std::sync::Arc;
use std::time::Duration;

use weirlog_records::PartitionId;

use super::Replica;
use crate::node::{Backoff, Node};
use crate::partition::PartitionError;

/// While a topic's plugins are busy, more parcels are coming. A courier waits this long at most for
/// them, since a shipment costs about the same whatever it holds.
const LINGER: Duration = Duration::from_millis(10);

impl Replica {
    pub(super) fn start_couriers(self: &Arc<Self>, node: &Arc<Node>) {
        for destination in self.partition.destinations() {
            if self.tasks.lock().delivering.insert(destination) {
                node.spawn(self.clone().carry(node.clone(), destination));
            }
        }
    }

    async fn carry(self: Arc<Self>, node: Arc<Node>, destination: PartitionId) {
        self.topic_threads.lull(LINGER).await;
        let mut backoff = Backoff::new();
        loop {
            let outcome = match self.partition.shipment(destination) {
                Ok(None) | Err(PartitionError::NotLeader) => break,
                Ok(Some(shipment)) => node.ask_leader_once(destination, shipment).await,
                Err(error) => Err(error.to_string()),
            };
            match outcome {
                Ok(cursor) => {
                    self.partition.confirm(destination, cursor);
                    self.stir(&node);
                    backoff = Backoff::new();
                }
                // A consumer's letter may have been addressed just after the reconciler looked.
                Err(_) if node.view().metadata.was_deleted(destination.topic) => {
                    self.partition.forget(|other| other.topic == destination.topic);
                    self.stir(&node);
                }
                Err(cause) => {
                    if backoff.has_lasted() {
                        let to = node.view().name_of(destination);
                        node.warn(format_args!(
                            "{}: cannot deliver to {to} yet: {cause}",
                            self.name
                        ));
                    }
                    let leadership = node.view().leadership_of(destination);
                    backoff
                        .pause(&node, |view| view.leadership_of(destination) != leadership)
                        .await;
                }
            }
        }
        self.tasks.lock().delivering.remove(&destination);
        // A parcel may have been committed since the last look, while this courier still counted as out.
        self.start_couriers(&node);
    }
}
