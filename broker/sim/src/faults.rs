//! The faults, and the run that draws them from a seed. It keeps within what the guarantees assume:
//! one node at a time loses writes, unless `fsync = "always"` has made power cuts harmless.

use weirlog_cluster::settings::Fsync;
use weirlog_cluster::{Command, Election};
use weirlog_log::disk::Operation;
use weirlog_records::{NodeId, Offset, PartitionId};

use crate::disk::Disk;
use crate::{EVENTS, Ending, Kind, Mark, Options, PLAIN, Random, Record, Report, Sim};

/// Runs a cluster under load and faults, lets it recover, and panics if a guarantee was broken.
pub fn run(seed: u64) -> Report {
    let mut random = Random(!seed);
    let compacts = !random.one_in(3);
    let options = Options {
        nodes: random.pick(&[3, 4]),
        fsync: random.pick(&[Fsync::Interval, Fsync::Always]),
        window_ms: random.pick(&[3_600_000, 3_600_000, 3_600_000, 3000]),
        outbox_max_bytes: random.pick(&[1 << 20, 1 << 20, 1500]),
        compacts,
        has_cleaners: compacts && random.one_in(2),
        transacts: random.one_in(2),
    };
    let mut sim = Sim::new(seed, options);
    sim.disturb_messages(random.pick(&[15, 50, 500]));
    let (deletes, fault_odds) = (random.one_in(2), random.pick(&[1, 2, 4]));

    let targets = [(EVENTS, 0), (EVENTS, 1), (EVENTS, 2), (PLAIN, 0)];
    let targets = targets.map(|(topic, index)| sim.partition(topic, index));
    let (mut producers, mut keys) = (targets.map(|id| sim.producer(id)), 1);
    let transactors = [false, false, true, true]
        .map(|bumps| sim.transactor(bumps, random.pick(&[1500, 4000, 6000])));
    let mut resend = None;
    for _ in 0..random.pick(&[12, 20, 32]) {
        let target = random.below(4) as usize;
        if random.one_in(6) {
            producers[target] = sim.producer(targets[target]);
        }
        let count = random.pick(&[1, 1, 1, 3]);
        let mut batches: Vec<_> = (0..count).map(|_| batch(&mut random, &mut keys)).collect();
        if options.transacts && random.one_in(3) {
            // These may be those of a transaction that is still open, or was aborted.
            batches.extend(resend.take());
        }
        if options.transacts && !random.one_in(3) {
            use Ending::{Abort, AbortEarly, Commit, Vanish};
            resend = batches.first().cloned();
            let aim = |records| {
                (targets[if random.one_in(2) { target } else { random.below(4) as usize }], records)
            };
            let batches: Vec<_> = batches.into_iter().map(aim).collect();
            let ending = random
                .pick(&[Commit, Commit, Commit, Commit, Abort, AbortEarly, AbortEarly, Vanish]);
            sim.transact(random.pick(&transactors), &batches, ending);
        } else {
            batches.iter().for_each(|records| sim.produce(producers[target], records));
        }
        // Most faults strike while that batch is on its way.
        sim.run_for(random.below(50));
        if random.one_in(fault_odds) {
            sim.inject(sim.assignment(targets[target]).leader);
        }
        sim.run_for(random.below(300));
        if options.has_cleaners && random.one_in(8) {
            sim.swap_cleaners(random.one_in(2));
        }
        if deletes && random.one_in(3) {
            sim.delete_records(random.pick(&targets), random.pick(&[0, 0, 3]));
        }
    }
    sim.finish()
}

/// A few records. A third of them have one of the `keys` that were given out before.
fn batch(random: &mut Random, keys: &mut u64) -> Vec<Record> {
    use Kind::{Anonymous, Identified, Invalid, Noise};
    let count = 1 + random.below(4);
    let record = |_| {
        let kind = random.pick(&[Identified, Identified, Identified, Anonymous, Invalid, Noise]);
        *keys += 1;
        Record { kind, key: if random.one_in(3) { random.below(*keys) } else { *keys } as u32 }
    };
    (0..count).map(record).collect()
}

impl Sim {
    /// Lets nothing through from one node to another.
    fn cut(&mut self, from: NodeId, to: NodeId) {
        self.note(format_args!("node {from} cannot reach node {to}"));
        self.cuts.insert((from, to));
    }

    /// Cuts a node off from the others. Clients still reach it.
    pub fn isolate(&mut self, node: NodeId) {
        for other in self.node_ids().filter(|other| *other != node) {
            self.cut(node, other);
            self.cut(other, node);
        }
    }

    /// From now on one message in `odds` is lost, as many are late, and as many come twice.
    pub fn disturb_messages(&mut self, odds: u64) {
        self.mishap_odds = Some(odds);
    }

    /// Ends every cut.
    pub fn heal(&mut self) {
        self.note(format_args!("the network heals"));
        self.cuts.clear();
    }

    /// Has a partition's leader delete all but the last `spared` offsets that it has served.
    pub fn delete_records(&mut self, id: PartitionId, spared: i64) {
        let leader =
            self.assignment(id).leader.and_then(|leader| self.process(leader)?.replica(id));
        let Some(replica) = leader else { return };
        self.consume_news(&replica);
        let start = replica
            .partition
            .committed()
            .map_or(Offset(0), |end| end.min(self.read_end(id)) + -spared);
        if let Ok(cleaning) = replica.partition.delete_before(Some(start)) {
            self.propose(replica.life, Command::Clean(vec![(id, cleaning)]), |_, _| {});
        }
    }

    /// Stops all replication, or lets it go on. The controller still reaches every node.
    pub fn stall_fetches(&mut self, stalls: bool) {
        self.stalls_fetches = stalls;
    }

    /// Keeps a running node's writes in the page cache for as long as its process lives.
    pub fn hold_syncs(&mut self, node: NodeId) {
        self.running(node).holds_syncs = true;
    }

    /// Cuts a node's power. It loses every unsynced write, or if it `tears` any part of them.
    pub fn cut_power(&mut self, node: NodeId, tears: bool) {
        self.note(format_args!("node {node} loses power"));
        let replicas = self.process(node).map(|process| process.replicas()).unwrap_or_default();
        if !tears && replicas.iter().any(|replica| replica.partition.has_unsynced()) {
            self.mark(Mark::PowerCutLostWrites);
        }
        self.kill(node);
        let node = &mut self.nodes[node.0 as usize];
        node.disk.cut_power(tears.then_some(&mut self.random));
        node.is_lossy = true;
    }

    /// Has one operation fail on a running node's disk, after `spared` of its kind have succeeded.
    pub fn fail_once(&mut self, node: NodeId, operation: Operation, spared: u64) {
        self.note(format_args!("a {operation:?} on node {node} will fail"));
        self.node(node).disk.fail_once(operation, spared);
        self.node(node).is_lossy = true;
    }

    /// Kills a node, and gives it an empty disk.
    pub fn wipe(&mut self, node: NodeId) {
        self.note(format_args!("node {node} is wiped"));
        self.mark(Mark::WipedDisk);
        self.kill(node);
        let node = self.node(node);
        (node.disk, node.clean_stop, node.is_lossy) = (Disk::default(), None, true);
        node.storage += 1;
    }

    /// Stops counting the losses of nodes that are back in every ISR.
    pub(crate) fn forgive_losses(&mut self) {
        let image = self.quorum.latest();
        for node in self.nodes.iter_mut().filter(|node| node.is_lossy) {
            let Some(process) = &node.process else { continue };
            let id = process.life.node;
            let mut held = image.assignments().filter(|(_, held)| held.replicas.contains(&id));
            node.is_lossy = node.disk.is_about_to_fail()
                || !process.is_sound()
                || !held.all(|(_, held)| held.isr.contains(&id));
        }
    }

    fn inject(&mut self, leader: Option<NodeId>) {
        let nodes: Vec<_> = self.node_ids().collect();
        let (anyone, other) = (self.random.pick(&nodes), self.random.pick(&nodes));
        let node = leader.filter(|_| self.random.one_in(2)).unwrap_or(anyone);
        let partitions: Vec<_> = self.quorum.latest().assignments().map(|(id, _)| id).collect();
        let is_only_loss = nodes.iter().all(|n| *n == node || !self.nodes[n.0 as usize].is_lossy);
        let is_synced = self.options.fsync == Fsync::Always;
        let (bound_ms, tears) = (self.random.pick(&[100, 1500, 4000]), !self.random.one_in(3));
        let lasts_ms = self.random.below(bound_ms);
        let restart =
            move |sim: &mut Sim, node| sim.after(lasts_ms, None, move |sim| sim.start(node));
        match self.random.below(17) {
            0 | 1 => self.kill(node),
            2 | 3 if is_only_loss || is_synced => self.cut_power(node, tears),
            4 if is_only_loss => self.wipe(node),
            5 => {
                for node in nodes {
                    if is_synced {
                        self.cut_power(node, tears)
                    } else {
                        self.kill(node)
                    }
                    restart(self, node);
                }
            }
            6 => self.stop(node, move |sim| restart(sim, node)),
            7 if self.process(node).is_some() => {
                self.note(format_args!("node {node} pauses for {lasts_ms} ms"));
                let until_ms = self.now_ms + lasts_ms;
                let process = self.running(node);
                process.paused_until_ms = process.paused_until_ms.max(until_ms);
            }
            8 | 9 if is_only_loss || is_synced => {
                let operation = self.random.pick(&[Operation::Write, Operation::Sync]);
                let spared = self.random.below(8);
                self.fail_once(node, operation, spared);
            }
            fault @ 10..=12 => {
                if fault < 12 {
                    self.isolate(node);
                } else if node != other {
                    self.cut(node, other);
                }
                self.after(500 + lasts_ms, None, Sim::heal);
            }
            13 => drop(self.commit(Command::Elect { election: Election::Preferred, partitions })),
            14 | 15 => {
                let mut to = nodes;
                to.rotate_left(other.0 as usize);
                to.truncate(3);
                let id = self.random.pick(&partitions);
                self.commit(Command::Reassign(vec![(id, Some(to))]));
                self.commit(Command::Elect { election: Election::Preferred, partitions: vec![id] });
            }
            16 => {
                self.mark(Mark::PipelineSwapped);
                self.swap_pipeline();
            }
            _ => {}
        }
        if self.process(node).is_none() {
            restart(self, node);
        }
    }
}
