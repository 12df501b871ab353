//! How fast a leader sends a partition that is being moved.
//!
//! Each throttle keeps what it is owed in bytes, so a new rate applies at once to what was sent before.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;
use weirlog_cluster::Metadata;
use weirlog_cluster::settings::Side;
use weirlog_records::{NodeId, PartitionId};

use super::THROTTLE_PAUSE;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Throttle {
    /// That of `weirlog cluster rebalance` and `decommission`.
    Moves,
    /// Kafka's, on this node or on one that it sends to.
    Replicas(Side, NodeId),
}

/// A throttle, and its rate now.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    throttle: Throttle,
    bytes_per_second: u64,
}

/// The limits on a leader's sending a partition to a follower that it is moving to.
/// `senders` keeps a count from one of that follower's partitions to the next.
pub(super) fn limits(
    metadata: &Metadata,
    id: PartitionId,
    (leader, follower): (NodeId, NodeId),
    senders: &mut Option<u64>,
) -> Vec<Limit> {
    let sending = metadata.replica_bytes_per_second(id, leader, Side::Leader);
    // The nodes that send to one follower each take an equal share of its rate.
    let receiving = metadata.replica_bytes_per_second(id, follower, Side::Follower).map(|rate| {
        rate.div_ceil(*senders.get_or_insert_with(|| count_senders(metadata, follower)))
    });
    let rates = [
        (Throttle::Moves, metadata.move_bytes_per_second()),
        (Throttle::Replicas(Side::Leader, leader), sending),
        (Throttle::Replicas(Side::Follower, follower), receiving),
    ];
    let limit =
        |(throttle, rate): (_, Option<u64>)| Some(Limit { throttle, bytes_per_second: rate? });
    rates.into_iter().filter_map(limit).collect()
}

fn count_senders(metadata: &Metadata, follower: NodeId) -> u64 {
    let senders = metadata.assignments().filter_map(|(_, assignment)| {
        let is_new = assignment.reassignment.as_ref()?.adding().any(|node| node == follower);
        assignment.leader.filter(|_| is_new && !assignment.isr.contains(&follower))
    });
    senders.collect::<BTreeSet<_>>().len().max(1) as u64
}

/// The bytes that each throttle was owed when it was last looked at.
#[derive(Default)]
pub(super) struct Throttles(BTreeMap<Throttle, (f64, Instant)>);

impl Throttles {
    /// How much may be sent now: nothing until what went before is paid for.
    pub fn allowance(&mut self, limit: Limit) -> usize {
        let rate = limit.bytes_per_second;
        if rate == 0 || *self.owed(limit) > 0.0 { 0 } else { (rate / 4 + 1) as usize }
    }

    pub fn charge(&mut self, limit: Limit, bytes: usize) {
        *self.owed(limit) += bytes as f64;
    }

    fn owed(&mut self, Limit { throttle, bytes_per_second }: Limit) -> &mut f64 {
        let (now, rate) = (Instant::now(), bytes_per_second as f64);
        let (owed, at) = self.0.entry(throttle).or_insert((0.0, now));
        // No more is saved up than the pause between two looks can waste.
        let floor = -THROTTLE_PAUSE.as_secs_f64() * rate;
        (*owed, *at) = ((*owed - (now - *at).as_secs_f64() * rate).max(floor), now);
        owed
    }
}
