//! The batches on one connection that were refused as retriable and have not come back.
//!
//! A producer has later batches in flight behind a refused one. Taking them would break its order,
//! and calling them out of order is fatal to some clients, so they are refused as retriable too. This
//! holds even for a producer's first batch, and even where the node has no state for the partition.

use std::collections::BTreeMap;

use weirlog_records::{ProducerId, ProducerStamp};

/// How long a refused batch keeps its place after its last try. A client retries far sooner.
const PLACE_KEPT_MS: u64 = 60_000;

/// The first refused batch of each producer on each partition, which `P` names.
#[derive(Clone, Debug)]
pub struct Refusals<P> {
    first: BTreeMap<(P, ProducerId), (ProducerStamp, u64)>,
}

impl<P> Default for Refusals<P> {
    fn default() -> Self {
        Refusals { first: BTreeMap::new() }
    }
}

impl<P: Ord + Clone> Refusals<P> {
    /// Whether a batch has to wait for an earlier one.
    pub fn blocks(&self, partition: &P, stamp: ProducerStamp, now_ms: u64) -> bool {
        self.first.get(&(partition.clone(), stamp.id)).is_some_and(|(first, at_ms)| {
            first.epoch == stamp.epoch
                && first.sequence.precedes(stamp.sequence)
                && now_ms - at_ms < PLACE_KEPT_MS
        })
    }

    /// Notes a batch that was refused as retriable. An earlier one keeps its place.
    pub fn refused(&mut self, partition: P, stamp: ProducerStamp, now_ms: u64) {
        if !self.blocks(&partition, stamp, now_ms) {
            self.first.insert((partition, stamp.id), (stamp, now_ms));
        }
    }

    /// Notes a batch that was taken, or has failed for good: either way it will not come again.
    pub fn settled(&mut self, partition: P, stamp: ProducerStamp) {
        let key = (partition, stamp.id);
        if self
            .first
            .get(&key)
            .is_some_and(|(first, _)| *first == stamp || first.epoch < stamp.epoch)
        {
            self.first.remove(&key);
        }
    }

    /// Stops waiting for a producer's refused batch, which has reached the log by another way: a
    /// client takes it to the new leader, and may come back here with later ones.
    pub fn landed_elsewhere(&mut self, partition: P, producer: ProducerId) {
        self.first.remove(&(partition, producer));
    }

    /// How many batches it waits for. The caller bounds this by closing the connection.
    pub fn count(&self) -> usize {
        self.first.len()
    }
}
