//! A leader's view of its followers: the high watermark, and who should join or leave the ISR.
//!
//! The watermark is the least end over the ISR. It never moves back, and stands still while the ISR is
//! below its minimum. Only the controller changes the ISR, and until it has answered a request, the
//! watermark waits for both the old members and the new.

use std::collections::BTreeMap;

use weirlog_records::{BrokerEpoch, NodeId, Offset, PartitionId};

use crate::{Assignment, Broker, IsrChange};

/// A follower that has writes to fetch, and has not come for them in this long, is taken to be away.
const AWAY_MS: u64 = 3000;
/// How long a request goes unanswered before it is sent again.
const RESEND_MS: u64 = 1000;
/// A copy of compacted records that has stood still for this long is taken to be given up.
const COPY_PATIENCE_MS: u64 = 60_000;

/// One leadership's followers.
#[derive(Clone, Debug)]
pub struct Isr {
    partition: PartitionId,
    version: u32,
    min_insync_replicas: usize,
    followers: BTreeMap<NodeId, Follower>,
    leader: NodeId,
    /// The leader's end when it began to lead. Anything below may have been committed by another.
    epoch_start: Offset,
    /// Where the leader's log ends, and how much of it counts as written.
    log_end: Offset,
    safe_end: Offset,
    high: Offset,
    /// The change that was asked for, and when it was last sent.
    request: Option<(IsrChange, Option<u64>)>,
}

#[derive(Clone, Debug)]
struct Follower {
    is_member: bool,
    /// Whether a reassignment is adding it.
    is_new: bool,
    /// The epoch under which the controller would let it join.
    active_epoch: Option<BrokerEpoch>,
    /// What it last reported, and under which epoch.
    end: Option<(BrokerEpoch, Offset)>,
    /// The last time at which it had all that the leader had, unless it has now.
    behind_since_ms: Option<u64>,
    /// When it last fetched, and the leader's end then.
    last_fetch: (u64, Offset),
    /// How far it has compacted its own files, and whether it still has records whose tombstones are gone.
    compacted: Offset,
    is_stale: bool,
    /// When it last asked for compacted records, unless it has them all.
    copied_ms: Option<u64>,
}

impl Isr {
    /// Begins a leadership, with no follower yet. `committed` is as much as this replica knows to be.
    pub fn new(partition: PartitionId, leader: NodeId, committed: Offset, log_end: Offset) -> Isr {
        Isr {
            partition,
            version: 0,
            min_insync_replicas: usize::MAX,
            followers: BTreeMap::new(),
            leader,
            epoch_start: log_end,
            log_end,
            safe_end: committed,
            high: committed,
            request: None,
        }
    }

    /// Follows the metadata.
    pub fn assign(
        &mut self,
        assignment: &Assignment,
        brokers: &BTreeMap<NodeId, Broker>,
        min_insync_replicas: usize,
        now_ms: u64,
    ) {
        self.request.take_if(|(change, _)| change.version != assignment.version);
        (self.version, self.min_insync_replicas) = (assignment.version, min_insync_replicas);
        self.followers.retain(|node, _| assignment.replicas.contains(node));
        for &node in assignment.replicas.iter().filter(|node| **node != self.leader) {
            let follower = self.followers.entry(node).or_insert(Follower {
                is_member: false,
                is_new: false,
                active_epoch: None,
                end: None,
                behind_since_ms: Some(now_ms),
                last_fetch: (now_ms, self.log_end),
                compacted: Offset(0),
                is_stale: false,
                copied_ms: None,
            });
            follower.is_member = assignment.isr.contains(&node);
            follower.is_new = !assignment.settled_replicas().contains(&node);
            follower.active_epoch =
                brokers.get(&node).filter(|broker| broker.is_active()).map(|broker| broker.epoch);
        }
        self.advance();
    }

    /// Notes where the leader's own log ends, and how much of it counts as written.
    pub fn written(&mut self, log_end: Offset, safe_end: Offset, now_ms: u64) {
        if log_end > self.log_end {
            for follower in self.followers.values_mut() {
                follower.behind_since_ms.get_or_insert(now_ms);
            }
        }
        (self.log_end, self.safe_end) = (log_end, safe_end);
        self.advance();
    }

    /// Notes that a follower, whose log agrees with the leader's, has written all below `end`.
    /// Says whether it is a follower at all.
    pub fn fetched(&mut self, node: NodeId, epoch: BrokerEpoch, end: Offset, now_ms: u64) -> bool {
        let is_current =
            |follower: &&mut Follower| follower.end.is_none_or(|(known, _)| known <= epoch);
        let Some(follower) = self.followers.get_mut(&node).filter(is_current) else { return false };
        let (fetched_ms, end_then) =
            std::mem::replace(&mut follower.last_fetch, (now_ms, self.log_end));
        follower.end = Some((epoch, end));
        if end >= self.log_end {
            follower.behind_since_ms = None;
        } else if end >= end_then {
            follower.behind_since_ms = follower.behind_since_ms.max(Some(fetched_ms));
        }

        let has_caught_up = end >= self.high.max(self.epoch_start) && !follower.is_stale;
        if has_caught_up
            && !follower.is_member
            && follower.active_epoch == Some(epoch)
            && self.request.is_none()
        {
            follower.behind_since_ms = follower.behind_since_ms.map(|_| now_ms);
            self.ask(|follower| follower.is_member, Some((node, epoch)));
        }
        self.advance();
        true
    }

    /// Notes how far a follower has compacted. It may not join until that is past the `purged` tombstones,
    /// unless the watermark needs it: compaction waits for the watermark.
    pub fn compacted(&mut self, node: NodeId, compacted: Offset, purged: Offset) {
        let is_stale = compacted < purged && self.has_minimum();
        if let Some(follower) = self.followers.get_mut(&node) {
            (follower.compacted, follower.is_stale, follower.copied_ms) =
                (compacted, is_stale, None);
        }
    }

    /// Notes that a follower has asked for compacted records.
    pub fn copies_records(&mut self, node: NodeId, now_ms: u64) {
        if let Some(follower) = self.followers.get_mut(&node) {
            follower.copied_ms = Some(now_ms);
        }
    }

    /// How far every replica that could lead next has compacted, if the leader has got to `own`. Below
    /// the minimum there are eligible replicas, of which nothing is known. Nor is there an answer
    /// during a copy, which would have to start again if a tombstone went.
    pub fn compacted_everywhere(&self, own: Offset, now_ms: u64) -> Option<Offset> {
        let mut copies = self.followers.values().filter_map(|follower| follower.copied_ms);
        let is_copying = copies.any(|ms| now_ms.saturating_sub(ms) < COPY_PATIENCE_MS);
        (self.has_minimum() && !is_copying)
            .then(|| self.heirs().map(|it| it.compacted).fold(own, Offset::min))
    }

    /// The followers that could lead next: the members, and one that is joining.
    fn heirs(&self) -> impl Iterator<Item = &Follower> {
        let heirs =
            self.followers.iter().filter(|(node, it)| it.is_member || self.is_joining(**node));
        heirs.map(|(_, follower)| follower)
    }

    /// Whether a follower is working its way into the ISR.
    pub fn has_newcomer(&self, now_ms: u64) -> bool {
        let outsiders = self.followers.values().filter(|follower| !follower.is_member);
        let mut calls =
            outsiders.filter_map(|it| it.copied_ms.max(it.end.map(|_| it.last_fetch.0)));
        calls.any(|ms| now_ms.saturating_sub(ms) < COPY_PATIENCE_MS)
    }

    /// The change to send to the controller now, if there is one. Call it a few times a second.
    pub fn change(&mut self, lag_max_ms: u64, now_ms: u64) -> Option<IsrChange> {
        let keeps_up = |follower: &Follower| {
            follower.behind_since_ms.is_none_or(|ms| now_ms.saturating_sub(ms) <= lag_max_ms)
        };
        if self.request.is_none() && !self.members().all(keeps_up) {
            self.ask(|follower| follower.is_member && keeps_up(follower), None);
        }
        let (change, sent_ms) = self.request.as_mut()?;
        sent_ms.is_none_or(|sent_ms| now_ms.saturating_sub(sent_ms) >= RESEND_MS).then(|| {
            *sent_ms = Some(now_ms);
            change.clone()
        })
    }

    /// Whether a change is waiting to be sent for the first time.
    pub fn has_new_change(&self) -> bool {
        matches!(self.request, Some((_, None)))
    }

    /// Whether a write may be expected to commit: enough replicas are in sync, and are not away.
    pub fn can_commit(&self, now_ms: u64) -> bool {
        let is_here = |follower: &&Follower| {
            follower
                .behind_since_ms
                .is_none_or(|ms| now_ms.saturating_sub(ms.max(follower.last_fetch.0)) < AWAY_MS)
        };
        1 + self.members().filter(is_here).count() >= self.min_insync_replicas
    }

    /// Everything below this offset is committed.
    pub fn high(&self) -> Offset {
        self.high
    }

    /// Whether the watermark has reached all that an earlier leader may have shown to consumers.
    pub fn is_established(&self) -> bool {
        self.high >= self.epoch_start
    }

    /// Each follower, and whether it should hear from the leader at once.
    pub fn followers(&self) -> impl Iterator<Item = (NodeId, bool)> {
        self.followers.iter().map(|(node, follower)| {
            (*node, follower.behind_since_ms.is_some() || !follower.is_member)
        })
    }

    /// Whether a follower is still copying a partition that is being moved to it.
    pub fn is_copying(&self, node: NodeId) -> bool {
        self.followers.get(&node).is_some_and(|follower| follower.is_new && !follower.is_member)
            && !self.is_joining(node)
    }

    fn is_joining(&self, node: NodeId) -> bool {
        self.request
            .as_ref()
            .is_some_and(|(change, _)| change.joining.is_some_and(|(joining, _)| joining == node))
    }

    fn has_minimum(&self) -> bool {
        1 + self.members().count() >= self.min_insync_replicas
    }

    fn members(&self) -> impl Iterator<Item = &Follower> {
        self.followers.values().filter(|follower| follower.is_member)
    }

    fn ask(&mut self, stays: impl Fn(&Follower) -> bool, joining: Option<(NodeId, BrokerEpoch)>) {
        let staying =
            self.followers.iter().filter(|(_, follower)| stays(follower)).map(|(node, _)| *node);
        let isr =
            [self.leader].into_iter().chain(staying).chain(joining.map(|(node, _)| node)).collect();
        self.request = Some((
            IsrChange { partition: self.partition, version: self.version, isr, joining },
            None,
        ));
    }

    fn advance(&mut self) {
        if self.has_minimum() {
            let ends = self.heirs().map(|follower| follower.end.map_or(self.high, |(_, end)| end));
            self.high = self.high.max(ends.fold(self.safe_end, Offset::min));
        }
    }
}
