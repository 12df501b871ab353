//! Carries a partition's parcels to their destinations: one courier for each, one shipment at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weirlog_records::{PartitionId, Position};

use super::Replica;
use crate::node::Node;
use crate::partition::{PartitionError, Shipment};
use crate::peers::DELIVERY_TIMEOUT;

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
                    self.stir(&node);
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
                    // The destination's next leader is worth trying at once.
                    let leadership = node.view().leadership_of(destination);
                    node.view_when(Instant::now() + pause, |view| {
                        view.leadership_of(destination) != leadership
                    })
                    .await;
                    pause = LAST_RETRY.min(pause * 2);
                }
            }
        }
        self.tasks.lock().delivering.remove(&destination);
        // A parcel may have been committed since the last look, while this courier still counted as out.
        self.start_couriers(&node);
    }
}

/// Gives up when the destination's leadership changes, since a silent leader would never answer.
async fn hand_over(node: &Arc<Node>, shipment: Shipment) -> Result<Position, String> {
    let destination = shipment.destination;
    let leadership = node.view().leadership_of(destination);
    let (leader, _) = leadership.ok_or("it has no leader")?;
    let deposed = node.view_when(Instant::now() + 2 * DELIVERY_TIMEOUT, |view| {
        view.leadership_of(destination) != leadership
    });
    tokio::select! {
        biased;
        cursor = node.ask(leader, shipment, DELIVERY_TIMEOUT) => cursor.map_err(|error| error.to_string()),
        _ = deposed => Err("its leader has changed".to_owned()),
    }
}
