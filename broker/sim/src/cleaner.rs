//! Retention and compaction, in the server's order. Each step is an event of its own.

use std::rc::Rc;

use weirlog_abi::host::Group;
use weirlog_cluster::Command;
use weirlog_records::{NodeId, Offset};
use weirlog_server::partition::{
    Findings, Haste, Partition, PartitionError, Pass, Receipt, Rewritten, Rules, Sifting,
};

use crate::replica::Replica;
use crate::{Mark, Sim};

/// By how many offsets the retention stage's group lags.
const GROUP_LAG: i64 = 20;

impl Sim {
    pub(crate) fn clean(&mut self, replica: &Rc<Replica>) {
        let (partition, now) = (&replica.partition, self.now(replica.life.node));
        let rules =
            Rules { retention: true, compaction: !self.stops_cleaning, haste: Haste::WhenDue };
        if let Some(cleaning) = partition.next_cleaning(rules, now) {
            self.propose(replica.life, Command::Clean(vec![(partition.id(), cleaning)]), |_, _| {});
        }
        if self.options.has_cleaners && !self.stops_cleaning {
            self.retain(replica);
            self.sift(replica, Haste::WhenDue);
        }
        let is_held = self.held_compactions.contains(&replica.life.node);
        if is_held
            || replica.is_compacting.get()
            || !partition.seal_for_compaction().unwrap_or(false)
        {
            return;
        }
        match partition.begin_pass(&[7; 16], |_| true) {
            Ok(Some(pass)) => self.rewrite(replica.clone(), pass),
            Ok(None) if replica.is_checkpointing.get() => {}
            Ok(None) => self.checkpoint(replica.clone(), now),
            Err(error) => self.give_up(replica, error),
        }
    }

    /// Keeps a node from beginning to compact its files, or lets it.
    pub fn hold_compaction(&mut self, node: NodeId, holds: bool) {
        self.held_compactions.retain(|other| *other != node);
        self.held_compactions.extend(holds.then_some(node));
    }

    /// Runs the retention stage now and then, for a group that lags a little behind the consumer.
    fn retain(&mut self, replica: &Replica) {
        let (partition, now) = (&replica.partition, self.now(replica.life.node));
        let id = partition.id();
        let topic = self.process(replica.life.node).and_then(|it| it.view.topic_by_id(id.topic));
        let has_stage =
            topic.and_then(|it| it.pipeline.as_ref()).is_some_and(|it| it.cleaners.retention);
        let groups = [Group { name: "slow", committed_offset: self.read_end(id).0 - GROUP_LAG }];
        if has_stage
            && self.random.one_in(20)
            && let Ok(Some(cleaning)) = partition.retain(&groups, Haste::WhenDue, now)
        {
            self.mark(Mark::RetentionByStage);
            self.propose(replica.life, Command::Clean(vec![(id, cleaning)]), |_, _| {});
        }
    }

    /// Begins a pass of the compaction stage, if one is due.
    fn sift(&mut self, replica: &Rc<Replica>, haste: Haste) {
        let due = replica.partition.due_sifting(haste, self.now(replica.life.node));
        let Some(pass) = due.ok().flatten().filter(|_| !replica.is_sifting.replace(true)) else {
            return;
        };
        let replica = replica.clone();
        self.soon(replica.life, move |sim| {
            match replica.partition.sift(&pass, &[7; 16], |_| true) {
                Ok(findings) => {
                    sim.soon(replica.life, move |sim| sim.write_sieve(replica, pass, findings))
                }
                Err(_) => replica.is_sifting.set(false),
            }
        });
    }

    fn write_sieve(&mut self, replica: Rc<Replica>, pass: Sifting, findings: Findings) {
        let written = self.write(&replica, |partition, pen, now| {
            partition.write_sieve(pen, (&pass, &findings), now)
        });
        let Ok(Receipt { base, end, .. }) = written else { return replica.is_sifting.set(false) };
        if base < end {
            self.mark(Mark::SieveWritten);
            self.note_on(&replica, format_args!("writes a sieve at {base}"));
        }
        let is_done = |partition: &Partition| partition.is_compacted(Offset(0));
        self.wait(&replica.clone(), is_done, move |sim, progress| {
            replica.is_sifting.set(false);
            let sifted = replica.partition.sifted(&pass, &findings, sim.now(replica.life.node));
            if let (Ok(true), Ok(cleaning)) = (progress, sifted) {
                sim.propose(
                    replica.life,
                    Command::Clean(vec![(replica.partition.id(), cleaning)]),
                    |_, _| {},
                );
            }
        });
    }

    fn rewrite(&mut self, replica: Rc<Replica>, mut pass: Pass) {
        replica.is_compacting.set(true);
        self.soon(replica.life, move |sim| match replica.partition.rewrite(&mut pass, |_| true) {
            Ok(Some(rewritten)) => sim.swap(replica, pass, rewritten),
            Ok(None) => {
                replica.is_compacting.set(false);
                sim.stir(&replica);
            }
            Err(error) => sim.give_up(&replica, error),
        });
    }

    fn swap(&mut self, replica: Rc<Replica>, pass: Pass, rewritten: Rewritten) {
        self.soon(replica.life, move |sim| {
            if replica.is_checkpointing.get() && replica.end().is_some() {
                return sim.swap(replica, pass, rewritten);
            }
            match replica.partition.swap(rewritten) {
                Ok(()) => {
                    sim.mark(Mark::SegmentsRewritten);
                    sim.note_on(&replica, "swaps in a compacted segment");
                    sim.stir(&replica);
                    sim.rewrite(replica, pass);
                }
                Err(error @ PartitionError::Log(_)) => sim.fail(&replica, error),
                Err(error) => sim.give_up(&replica, error),
            }
        });
    }

    fn give_up(&mut self, replica: &Replica, error: PartitionError) {
        self.note_on(replica, format_args!("gives up a pass: {error}"));
        replica.is_compacting.set(false);
    }

    /// Lets every replica carry out all that the metadata has on cleaning.
    pub(crate) fn finish_cleaning(&mut self) {
        self.stops_cleaning = true;
        self.await_compaction();
        if self.options.has_cleaners {
            self.swap_cleaners(true);
            self.await_compaction();
            let replicas: Vec<_> = self
                .node_ids()
                .filter_map(|node| self.process(node))
                .flat_map(|it| it.replicas())
                .collect();
            replicas.iter().for_each(|replica| self.sift(replica, Haste::Now));
            self.await_compaction();
        }
    }

    fn await_compaction(&mut self) {
        self.run_for(300);
        self.run_until("every replica is compacted", |sim| {
            let is_done = |replica: &Rc<Replica>| {
                // A follower may not have heard yet that it holds all that is to be compacted.
                replica.partition.committed() == replica.end()
                    && !replica.is_sifting.get()
                    && matches!(replica.partition.seal_for_compaction(), Ok(false))
            };
            sim.node_ids().filter_map(|node| sim.process(node)).all(|process| {
                process.view.revision() == sim.quorum.latest().revision()
                    && process.replicas().iter().all(is_done)
            })
        });
        self.settle();
    }
}
