//! Changes to partitions. Each goes through one function, which settles the partition afterwards and
//! gives it a new version if it differs.

use std::sync::Arc;

use weirlog_records::{BrokerEpoch, NodeId, PartitionId, TopicId};

use super::assignment::Rules;
use super::{Assignment, Damage, Election, IsrChange, LogReport, Metadata, Refusal};
use crate::settings::Layers;

impl Metadata {
    /// Changes and settles the `chosen` partitions of a topic.
    fn update_some<T>(
        &mut self,
        id: TopicId,
        chosen: impl Iterator<Item = usize>,
        mut change: impl FnMut(PartitionId, &mut Assignment, Rules<'_>) -> T,
    ) -> Option<T> {
        let topic = self.topics.get_mut(&id)?;
        let given = Layers {
            own: Some(&topic.settings),
            defaults: self.node_settings.shared(),
            replication_factor: topic.replication_factor,
        };
        let rules = Rules {
            brokers: &self.brokers,
            min_insync_replicas: given.min_insync_replicas(),
            allows_unclean: given.allows_unclean_election(),
        };
        let mut last = None;
        for index in chosen {
            let Some(before) = topic.partitions.get(index) else { break };
            let mut after = before.clone();
            last = Some(change(topic.partition_id(index), &mut after, rules));
            after.settle(rules);
            if after != *before {
                after.version += 1;
                Arc::make_mut(topic).partitions[index] = after;
            }
        }
        last
    }

    /// A topic's replication factor, and so its safe defaults, are those of its least replicated partition.
    fn refresh_replication_factor(&mut self, id: TopicId) {
        let Some(topic) = self.topics.get_mut(&id) else { return };
        let least =
            topic.partitions.iter().map(|assignment| assignment.settled_replicas().len()).min();
        if let Some(least) = least.filter(|least| *least != topic.replication_factor) {
            Arc::make_mut(topic).replication_factor = least;
            self.update_some(id, 0.., |_, _, _| {});
        }
    }

    pub(super) fn update_topic(
        &mut self,
        id: TopicId,
        change: impl FnMut(PartitionId, &mut Assignment, Rules<'_>),
    ) {
        self.update_some(id, 0.., change);
        self.refresh_replication_factor(id);
    }

    pub(super) fn update_all(
        &mut self,
        mut change: impl FnMut(PartitionId, &mut Assignment, Rules<'_>),
    ) {
        for id in self.topics.keys().copied().collect::<Vec<_>>() {
            self.update_topic(id, &mut change);
        }
    }

    fn update(
        &mut self,
        id: PartitionId,
        mut change: impl FnMut(&mut Assignment, Rules<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let settled = |metadata: &Metadata| {
            metadata.assignment(id).map(|assignment| assignment.settled_replicas().len())
        };
        let before = settled(self);
        let index = usize::try_from(id.index.0).ok().into_iter();
        let outcome =
            self.update_some(id.topic, index, |_, assignment, rules| change(assignment, rules));
        if settled(self) != before {
            self.refresh_replication_factor(id.topic);
        }
        outcome.unwrap_or(Err(Refusal::UnknownTopic))
    }

    /// Takes or refuses a leader's request. Either way the version moves on, which is how the leader
    /// learns that the request can no longer take effect.
    pub(super) fn change_isr(&mut self, change: &IsrChange) {
        let _ = self.update(change.partition, |assignment, rules| {
            if assignment.version == change.version {
                assignment.version += 1;
                let may_join = |node: &NodeId| {
                    let current = rules.brokers.get(node).filter(|broker| broker.is_active());
                    assignment.replicas.contains(node)
                        && !assignment.damaged.contains_key(node)
                        && change.joining == current.map(|broker| (*node, broker.epoch))
                        && current.is_some()
                };
                if change.isr.iter().all(|node| assignment.isr.contains(node) || may_join(node)) {
                    assignment.set_isr(change.isr.clone(), rules);
                }
            }
            Ok(())
        });
    }

    pub(super) fn replica_failed(
        &mut self,
        node: NodeId,
        partition: PartitionId,
        damage: Option<Damage>,
    ) -> Result<(), Refusal> {
        self.update(partition, |assignment, _| {
            assignment.distrust(node);
            let damage = damage.clone().filter(|_| assignment.replicas.contains(&node));
            assignment.damaged.extend(damage.map(|damage| (node, damage)));
            // The node keeps its epoch, so this is what voids its earlier fetches and reports.
            assignment.leader_epoch.0 += 1;
            Ok(())
        })
    }

    pub(super) fn replica_mended(
        &mut self,
        node: NodeId,
        partition: PartitionId,
        is_empty: bool,
    ) -> Result<(), Refusal> {
        self.update(partition, |assignment, _| {
            if assignment.damaged.remove(&node).is_some() && is_empty {
                assignment.disown(node);
            }
            Ok(())
        })
    }

    /// Takes a node out of each of these ISRs that can spare it.
    pub(super) fn step_aside(&mut self, node: NodeId, partitions: &[PartitionId]) {
        for partition in partitions {
            let _ = self.update(*partition, |assignment, rules| {
                if assignment.isr.len() > rules.min_insync_replicas {
                    assignment.isr.retain(|member| *member != node);
                }
                Ok(())
            });
        }
    }

    pub(super) fn report_logs(
        &mut self,
        node: NodeId,
        epoch: BrokerEpoch,
        logs: &[LogReport],
    ) -> Result<(), Refusal> {
        self.brokers
            .get(&node)
            .filter(|broker| broker.epoch == epoch)
            .ok_or(Refusal::StaleNode { node })?;
        for log in logs {
            let _ = self.update(log.partition, |assignment, _| {
                if assignment.leader_epoch == log.leader_epoch
                    && assignment.awaits_report_from(node)
                {
                    assignment.last_eligible.insert(node, Some(log.end));
                }
                Ok(())
            });
        }
        Ok(())
    }

    pub(super) fn elect(
        &mut self,
        partition: PartitionId,
        election: Election,
    ) -> Result<(), Refusal> {
        self.update(partition, |assignment, rules| {
            match election {
                Election::Preferred if assignment.leader == Some(assignment.replicas[0]) => {
                    return Err(Refusal::ElectionNotNeeded);
                }
                Election::Preferred if !assignment.isr.contains(&assignment.replicas[0]) => {
                    return Err(Refusal::PreferredLeaderNotInSync);
                }
                Election::Preferred => assignment.elect(Some(assignment.replicas[0])),
                Election::Unclean if assignment.leader.is_some() => {
                    return Err(Refusal::ElectionNotNeeded);
                }
                Election::Unclean => assignment.settle(Rules { allows_unclean: true, ..rules }),
            }
            assignment.leader.map(drop).ok_or(Refusal::NoReplicaActive)
        })
    }

    /// Starts a move to `target`, or with none calls off the one under way.
    pub(super) fn reassign(
        &mut self,
        partition: PartitionId,
        target: Option<&[NodeId]>,
    ) -> Result<(), Refusal> {
        let topic = self.topic_by_id(partition.topic).ok_or(Refusal::UnknownTopic)?;
        if target.is_some_and(|target| !self.are_distinct_nodes(target)) {
            return Err(Refusal::InvalidAssignment { topic: topic.name.to_string() });
        }
        self.update(partition, |assignment, _| {
            let back = assignment.reassignment.as_ref().map(|reassignment| &reassignment.from[..]);
            assignment.move_to(target.or(back).ok_or(Refusal::NoReassignment)?.to_vec());
            Ok(())
        })
    }

    /// The partitions whose preferred leader is in sync and does not lead.
    pub fn misplaced_leaders(&self) -> Vec<PartitionId> {
        let is_misplaced = |assignment: &Assignment| {
            assignment.replicas.first().is_some_and(|node| {
                assignment.isr.contains(node) && assignment.leader != Some(*node)
            })
        };
        self.assignments()
            .filter(|(_, assignment)| is_misplaced(assignment))
            .map(|(id, _)| id)
            .collect()
    }
}
