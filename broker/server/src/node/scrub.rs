//! Audits all of a node's partitions in slow rounds, so that damage to records which nobody reads is
//! found while other replicas still have them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::Node;
use super::throttle::Throttle;
use crate::partition::Pace;

/// A node that is restarted every day must still get to a round.
const FIRST_ROUND: Duration = Duration::from_secs(10 * 60);

impl Node {
    /// A pace that never waits, and gives up when the node stops.
    pub fn full_speed(&self) -> impl Pace + Send + use<> {
        let draining = self.draining.clone();
        move |_| !draining.is_cancelled()
    }
}

pub(super) async fn run(node: Arc<Node>) {
    let period = Duration::from_millis(node.config.scrub_interval_ms);
    let mut rounds = interval_at(Instant::now() + period.min(FIRST_ROUND), period);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let throttle = Arc::new(Throttle::new(node.config.scrub_bytes_per_second));
    loop {
        rounds.tick().await;
        // Their order differs from one start to the next, so restarts starve none.
        let ids = Vec::from_iter(node.view().replicas().map(|replica| replica.partition.id()));
        for id in ids {
            let Ok(replica) = node.view().replica(id) else { continue };
            for part in replica.partition.parts() {
                let (throttle, draining) = (throttle.clone(), node.draining.clone());
                let pace = move |bytes| {
                    throttle.wait(bytes, || draining.is_cancelled());
                    !draining.is_cancelled()
                };
                replica.audit(&node, part, pace).await;
            }
        }
        node.metrics.scrubs.inc();
    }
}
