//! Carries a partition's parcels to their destinations: one courier for each, one shipment at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use weirlog_records::{PartitionId, Position};

use super::Replica;
use crate::node::Node;
use crate::partition::{PartitionError, Shipment};

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_millis(500);

impl Replica {
    pub(super) fn start_couriers(self: &Arc<Self>, node: &Arc<Node>) {
        for destination in self.partition.destinations() {
            if self.tasks.lock().delivering.insert(destination) {
                node.spawn(self.clone().carry(node.clone(), destination));
            }
        }
    }

    async fn carry(self: Arc<Self>, node: Arc<Node>, destination: PartitionId) {
        let mut pause = FIRST_RETRY;
        loop {
            let outcome = match self.partition.shipment(destination) {
                Ok(None) | Err(PartitionError::NotLeader) => break,
                Ok(Some(shipment)) => hand_over(&node, shipment).await,
                Err(error) => Err(error.to_string()),
            };
            match outcome {
                Ok(cursor) => {
                    self.partition.confirm(destination, cursor);
                    self.progress.notify_waiters();
                    pause = FIRST_RETRY;
                }
                Err(cause) => {
                    if pause == LAST_RETRY {
                        let to = node.view().name_of(destination);
                        node.warn(format_args!(
                            "{}: cannot deliver to {to} yet: {cause}",
                            self.name
                        ));
                    }
                    sleep(pause).await;
                    pause = LAST_RETRY.min(pause * 2);
                }
            }
        }
        self.tasks.lock().delivering.remove(&destination);
        // A parcel may have been committed since the last look, while this courier still counted as out.
        self.start_couriers(&node);
    }
}

async fn hand_over(node: &Arc<Node>, shipment: Shipment) -> Result<Position, String> {
    let replica = node.view().replica(shipment.destination).map_err(|absent| absent.to_string())?;
    replica
        .deliver(node, shipment, Instant::now() + DELIVERY_TIMEOUT)
        .await
        .map_err(|error| error.to_string())
}
