//! Who holds a partition, who may lead it, and who does.
//!
//! Every member of `isr` and `elr` holds all that is committed. That is so because the leader's
//! watermark waits for the whole ISR, and stands still while the ISR is below its minimum.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weirlog_records::{LeaderEpoch, NodeId, Offset, Position};

use super::{Broker, Cleaning};

/// Who holds and who leads a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The nodes that hold it, the preferred leader first. During a move, both the old and the new.
    pub replicas: Vec<NodeId>,
    /// The in-sync replicas, which the watermark waits for.
    pub isr: Vec<NodeId>,
    /// The eligible leader replicas: those that left the ISR after the watermark had stopped.
    pub elr: Vec<NodeId>,
    /// Replicas that were eligible and may have lost writes since, each with the end of its log once
    /// it has reported that. With no ISR and no ELR, the highest leads when all have reported.
    pub last_eligible: BTreeMap<NodeId, Option<Position>>,
    /// Replicas whose files are damaged. None of them leads or is waited for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub damaged: BTreeMap<NodeId, Damage>,
    /// The replica that takes writes.
    pub leader: Option<NodeId>,
    /// The number of this leadership.
    pub leader_epoch: LeaderEpoch,
    /// Counts every change, so that a leader's request that was overtaken is refused.
    pub version: u32,
    /// The move that is under way.
    pub reassignment: Option<Reassignment>,
    /// What has been removed from it.
    pub cleaning: Cleaning,
}

/// What is known of a damaged replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    /// What is wrong, for whoever asks why the partition is offline.
    pub what: String,
    /// How far it knew the log to be committed. A replica with less has lost records, and must not lead.
    pub committed: Offset,
}

/// A move of a partition to other nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reassignment {
    /// The replicas before.
    pub from: Vec<NodeId>,
    /// The replicas after.
    pub to: Vec<NodeId>,
}

impl Reassignment {
    /// The nodes that gain the partition.
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|node| !self.from.contains(node))
    }
}

/// What a partition's elections go by.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub brokers: &'a BTreeMap<NodeId, Broker>,
    pub min_insync_replicas: usize,
    pub allows_unclean: bool,
}

impl Rules<'_> {
    pub fn is_active(&self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(Broker::is_active)
    }
}

impl Assignment {
    /// A new partition. Every replica holds all of nothing, so all start in sync.
    pub(super) fn new(replicas: Vec<NodeId>) -> Assignment {
        Assignment {
            leader: replicas.first().copied(),
            isr: replicas.clone(),
            replicas,
            ..Assignment::default()
        }
    }

    /// The replicas that it has apart from a move, or had before the one under way.
    pub fn settled_replicas(&self) -> &[NodeId] {
        self.reassignment.as_ref().map_or(&self.replicas, |reassignment| &reassignment.from)
    }

    /// The replicas that it has, or will have after the move under way.
    pub fn target_replicas(&self) -> &[NodeId] {
        self.reassignment.as_ref().map_or(&self.replicas, |reassignment| &reassignment.to)
    }

    /// Whether an election is waiting to hear where this node's log ends.
    pub fn awaits_report_from(&self, node: NodeId) -> bool {
        self.has_no_trusted_replica() && self.last_eligible.get(&node) == Some(&None)
    }

    /// Whether a replica leads, or could be the next to without an unclean election.
    pub fn counts_on(&self, node: NodeId) -> bool {
        self.isr.contains(&node)
            || self.elr.contains(&node)
            || self.last_eligible.contains_key(&node)
    }

    fn has_no_trusted_replica(&self) -> bool {
        self.isr.is_empty() && self.elr.is_empty()
    }

    /// Replaces the ISR. Those that leave stay eligible for as long as it is below its minimum.
    pub(super) fn set_isr(&mut self, isr: Vec<NodeId>, rules: Rules<'_>) {
        self.elr.append(&mut self.isr);
        self.elr.retain(|node| !isr.contains(node));
        self.last_eligible.retain(|node, _| !isr.contains(node));
        if isr.len() >= rules.min_insync_replicas {
            self.elr.clear();
            self.last_eligible.clear();
        }
        self.isr = isr;
    }

    /// Stops counting on a replica that may have lost its unsynced writes.
    pub(super) fn distrust(&mut self, node: NodeId) {
        let was_eligible = self.counts_on(node);
        self.disown(node);
        if was_eligible {
            self.last_eligible.insert(node, None);
        }
    }

    /// Stops counting on a replica that has lost everything. Only if there is no other may it lead.
    pub(super) fn disown(&mut self, node: NodeId) {
        self.isr.retain(|member| *member != node);
        self.elr.retain(|member| *member != node);
        self.last_eligible.remove(&node);
        if self.replicas == [node] {
            self.last_eligible.insert(node, None);
        }
    }

    /// Starts a move, changes its target, or with `from` as the target calls it off.
    pub(super) fn move_to(&mut self, to: Vec<NodeId>) {
        let from = self.settled_replicas().to_vec();
        // A replica that an earlier target added stays until the end: it may be the only one in sync.
        let leaving = self.replicas.iter().filter(|node| !to.contains(node));
        self.replicas = to.iter().chain(leaving).copied().collect();
        self.reassignment = Some(Reassignment { from, to });
    }

    pub(super) fn elect(&mut self, leader: Option<NodeId>) {
        if leader != self.leader {
            self.leader = leader;
            self.leader_epoch.0 += 1;
        }
    }

    /// Restores the rules after any change: only active nodes are in sync, a move that is done ends,
    /// and the partition has a leader if it safely can.
    pub(super) fn settle(&mut self, rules: Rules<'_>) {
        self.set_isr(
            self.isr.iter().copied().filter(|node| rules.is_active(*node)).collect(),
            rules,
        );
        self.finish_move(rules);
        if self.leader.is_some_and(|leader| self.isr.contains(&leader)) {
            return;
        }
        if self.isr.is_empty() {
            self.revive(rules);
        }
        self.elect(self.replicas.iter().copied().find(|node| self.isr.contains(node)));
    }

    /// Finds a first member for an empty ISR.
    fn revive(&mut self, rules: Rules<'_>) {
        let is_sound = |node: &NodeId| !self.damaged.contains_key(node);
        let first_active = |chosen: &dyn Fn(&NodeId) -> bool| {
            let mut sound = self.replicas.iter().copied().filter(is_sound);
            sound.find(|node| chosen(node) && rules.is_active(*node))
        };
        if let Some(node) = first_active(&|node| self.elr.contains(node)) {
            return self.set_isr(vec![node], rules);
        }
        let reports = || self.last_eligible.iter().filter(|it| is_sound(it.0)).map(|it| it.1);
        let has_all_reports = self.has_no_trusted_replica() && reports().all(Option::is_some);
        let is_whole = |end: Position| self.damaged.values().all(|it| it.committed <= end.offset);
        let highest = reports().max().filter(|end| has_all_reports && end.is_some_and(is_whole));
        if let Some(node) =
            first_active(&|node| highest.is_some() && self.last_eligible.get(node) == highest)
        {
            // The others stay in line until the ISR has recovered, in case this one loses its disk.
            self.last_eligible.values_mut().for_each(|report| *report = None);
            return self.set_isr(vec![node], rules);
        }
        let chosen =
            first_active(&|node| self.last_eligible.contains_key(node)).or(first_active(&|_| true));
        if let Some(node) = chosen.filter(|_| rules.allows_unclean) {
            // Its log is the truth from here on, whatever the others hold.
            (self.isr, self.elr, self.last_eligible) = (vec![node], Vec::new(), BTreeMap::new());
        }
    }

    fn finish_move(&mut self, rules: Rules<'_>) {
        let Some(reassignment) = &self.reassignment else { return };
        let to = &reassignment.to;
        let in_sync: Vec<NodeId> =
            self.isr.iter().copied().filter(|node| to.contains(node)).collect();
        let is_safe = self.replicas.len() == to.len()
            || in_sync.len() >= rules.min_insync_replicas.min(to.len());
        if is_safe && reassignment.adding().all(|node| in_sync.contains(&node)) {
            // Those that leave delete their logs, so what they fetched must not count should they return.
            self.leader_epoch.0 += i32::from(self.replicas.len() > to.len());
            self.replicas = to.clone();
            self.isr = in_sync;
            self.elr.retain(|node| self.replicas.contains(node));
            self.last_eligible.retain(|node, _| self.replicas.contains(node));
            self.damaged.retain(|node, _| self.replicas.contains(node));
            self.reassignment = None;
        }
    }
}
