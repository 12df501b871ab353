//! A leader's high watermark: the least end offset over the in-sync replicas. It never moves back,
//! and stands still while there are too few of them.

use std::collections::BTreeMap;

use weirlog_records::{NodeId, Offset};

/// Tracks how far each in-sync replica has written.
#[derive(Clone, Debug)]
pub struct Watermark {
    ends: BTreeMap<NodeId, Offset>,
    min_insync_replicas: usize,
    high: Offset,
}

impl Watermark {
    /// Starts from an offset that is known to be committed, with no replica in sync.
    pub fn new(committed: Offset) -> Watermark {
        Watermark { ends: BTreeMap::new(), min_insync_replicas: 1, high: committed }
    }

    /// Follows the controller. A replica that joins holds at least what is committed.
    pub fn set_isr(&mut self, isr: &[NodeId], min_insync_replicas: usize) {
        self.ends = isr
            .iter()
            .map(|node| (*node, self.ends.get(node).copied().unwrap_or(self.high)))
            .collect();
        self.min_insync_replicas = min_insync_replicas;
        self.advance();
    }

    /// Notes that a replica holds everything below `end`.
    pub fn report(&mut self, node: NodeId, end: Offset) {
        if let Some(known) = self.ends.get_mut(&node) {
            *known = end;
            self.advance();
        }
    }

    /// Whether enough replicas are in sync for a write to commit.
    pub fn can_commit(&self) -> bool {
        self.ends.len() >= self.min_insync_replicas
    }

    /// Everything below this offset is committed.
    pub fn high(&self) -> Offset {
        self.high
    }

    fn advance(&mut self) {
        if self.can_commit() {
            self.high = self.high.max(self.ends.values().copied().min().unwrap_or(self.high));
        }
    }
}
