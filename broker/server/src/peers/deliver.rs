//! A shipment of parcels, for the leader of their destination. It is answered once they are committed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use weirlog_records::{NodeId, Position};
use weirlog_wire::peer::Lane;

use super::Question;
use crate::node::Node;
use crate::partition::Shipment;

/// How long a shipment may take before it is sent again.
pub(crate) const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

impl Question for Shipment {
    const KIND: u16 = 3;
    const LANE: Lane = Lane::Delivery;
    type Answer = Position;

    async fn answer(self, node: Arc<Node>, _: NodeId) -> Result<Position, String> {
        let replica = node.view().replica(self.destination).map_err(|absent| absent.to_string())?;
        replica
            .deliver(&node, self, Instant::now() + DELIVERY_TIMEOUT)
            .await
            .map_err(|error| error.to_string())
    }
}
