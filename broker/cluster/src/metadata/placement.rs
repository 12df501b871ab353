//! Which nodes get which partitions: as many racks as possible first, and then an even load.

use std::collections::{BTreeMap, BTreeSet};

use weirlog_records::{NodeId, PartitionId};

use super::{Assignment, Metadata, Refusal};

/// How many replicas, or preferred leaderships, each node that takes partitions has.
type Load = BTreeMap<NodeId, usize>;

impl Metadata {
    /// The nodes that take new partitions.
    pub(super) fn hosts(&self) -> impl Iterator<Item = NodeId> {
        self.brokers.iter().filter(|(_, broker)| !broker.is_retiring).map(|(node, _)| *node)
    }

    pub(super) fn are_distinct_nodes(&self, nodes: &[NodeId]) -> bool {
        let known: BTreeSet<&NodeId> =
            nodes.iter().filter(|node| self.brokers.contains_key(node)).collect();
        !nodes.is_empty() && known.len() == nodes.len()
    }

    fn load(&self, counted: impl Fn(&[NodeId]) -> &[NodeId]) -> Load {
        let mut load: Load = self.hosts().map(|node| (node, 0)).collect();
        for node in
            self.assignments().flat_map(|(_, assignment)| counted(assignment.target_replicas()))
        {
            load.entry(*node).and_modify(|count| *count += 1);
        }
        load
    }

    /// How many of `others` share a rack with `node`.
    fn rack_mates(&self, node: NodeId, others: &[NodeId]) -> usize {
        let rack =
            |node: &NodeId| self.brokers.get(node).and_then(|broker| broker.endpoint.rack.as_ref());
        others.iter().filter(|other| rack(&node).is_some() && rack(other) == rack(&node)).count()
    }

    /// The best node to hold a partition beside `others`. Among equals, `turn` picks.
    fn best_host(&self, others: &[NodeId], load: &Load, turn: usize) -> Option<NodeId> {
        let candidates = load.iter().cycle().skip(turn % load.len().max(1)).take(load.len());
        let cost = |(node, count): &(&NodeId, &usize)| {
            (!self.brokers[node].is_active(), self.rack_mates(**node, others), **count)
        };
        candidates
            .filter(|(node, _)| !others.contains(node))
            .min_by_key(cost)
            .map(|(node, _)| *node)
    }

    /// Places new partitions. A topic is spread evenly by itself, so that a new node does not get all of it.
    pub(super) fn spread(&self, count: usize, factor: usize) -> Vec<Assignment> {
        let mut replicas: Load = self.hosts().map(|node| (node, 0)).collect();
        let mut leaders = replicas.clone();
        let place = |turn: usize| {
            let mut chosen = Vec::new();
            while chosen.len() < factor {
                let load = if chosen.is_empty() { &leaders } else { &replicas };
                let Some(node) = self.best_host(&chosen, load, turn + chosen.len()) else { break };
                leaders.entry(node).and_modify(|count| *count += usize::from(chosen.is_empty()));
                replicas.entry(node).and_modify(|count| *count += 1);
                chosen.push(node);
            }
            Assignment::new(chosen)
        };
        (self.assignments().count()..).take(count).map(place).collect()
    }

    /// Moves everything off a node. It stays registered until that is done.
    pub(super) fn decommission(&mut self, node: NodeId) -> Result<Vec<Move>, Refusal> {
        self.brokers.get_mut(&node).ok_or(Refusal::UnknownNode { node })?.is_retiring = true;
        let (mut load, mut moves) = (self.load(|replicas| replicas), Vec::new());
        if load.is_empty() {
            return Err(Refusal::LastNode { node });
        }
        for (partition, assignment) in self.assignments() {
            let mut to = assignment.target_replicas().to_vec();
            let Some(place) = to.iter().position(|replica| *replica == node) else { continue };
            to.remove(place);
            let Some(heir) = self.best_host(&to, &load, moves.len()) else {
                let topic = self.topics[&partition.topic].name.to_string();
                return Err(Refusal::TooFewNodesLeft {
                    topic,
                    replicas: to.len() + 1,
                    nodes: load.len(),
                });
            };
            load.entry(heir).and_modify(|count| *count += 1);
            to.insert(place, heir);
            moves.push(Move { partition, to });
        }
        Ok(moves)
    }

    /// The moves that even out replicas and preferred leaders over the active nodes, and put
    /// replicas in more racks where they can be.
    pub(super) fn rebalance(&self) -> Vec<Move> {
        let (mut replicas, mut leaders) =
            (self.load(|replicas| replicas), self.load(|replicas| &replicas[..1]));
        let shift = |load: &mut Load, from: NodeId, to: NodeId| {
            load.entry(from).and_modify(|count| *count -= 1);
            load.entry(to).and_modify(|count| *count += 1);
        };
        let relieves = |load: &Load, from: NodeId, to: NodeId| {
            load.get(&from).is_none_or(|count| load[&to] + 1 < *count)
        };
        let mut moves = Vec::new();
        for (partition, assignment) in self.assignments() {
            let mut to = assignment.target_replicas().to_vec();
            let preferred = to[0];
            for place in (0..to.len()).rev() {
                let holder = to.remove(place);
                let is_better = |host: &NodeId| {
                    let (here, there) = (self.rack_mates(holder, &to), self.rack_mates(*host, &to));
                    self.brokers[host].is_active()
                        && (there < here || there == here && relieves(&replicas, holder, *host))
                };
                let host = self.best_host(&to, &replicas, 0).filter(is_better).unwrap_or(holder);
                shift(&mut replicas, holder, host);
                to.insert(place, host);
            }
            shift(&mut leaders, preferred, to[0]);
            let idlest = (0..to.len())
                .filter(|place| leaders.contains_key(&to[*place]))
                .min_by_key(|place| leaders[&to[*place]]);
            if let Some(place) = idlest.filter(|place| relieves(&leaders, to[0], to[*place])) {
                shift(&mut leaders, to[0], to[place]);
                to.swap(0, place);
            }
            if to != assignment.target_replicas() {
                moves.push(Move { partition, to });
            }
        }
        moves
    }
}

/// A partition, and the replicas that it is to have.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Move {
    /// The partition.
    pub partition: PartitionId,
    /// Its replicas to be, the preferred leader first.
    pub to: Vec<NodeId>,
}
