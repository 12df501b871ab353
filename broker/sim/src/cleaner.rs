//! Compaction, in the server's order. Each step is an event of its own.

use std::rc::Rc;

use weirlog_cluster::Command;
use weirlog_server::partition::{PartitionError, Pass, Rewritten, Rules};

use crate::replica::Replica;
use crate::{Mark, Sim};

impl Sim {
    pub(crate) fn clean(&mut self, replica: &Rc<Replica>) {
        let (partition, now) = (&replica.partition, self.now(replica.life.node));
        let rules = Rules { retention: true, compaction: !self.stops_cleaning };
        if let Some(cleaning) = partition.next_cleaning(rules, now) {
            self.propose(replica.life, Command::Clean(vec![(partition.id(), cleaning)]), |_, _| {});
        }
        if replica.is_compacting.get() || !partition.seal_for_compaction().unwrap_or(false) {
            return;
        }
        match partition.begin_pass(&[7; 16], || true) {
            Ok(Some(pass)) => self.rewrite(replica.clone(), pass),
            Ok(None) if replica.is_checkpointing.get() => {}
            Ok(None) => self.checkpoint(replica.clone(), now),
            Err(error) => self.give_up(replica, error),
        }
    }

    fn rewrite(&mut self, replica: Rc<Replica>, mut pass: Pass) {
        replica.is_compacting.set(true);
        self.soon(replica.life, move |sim| match replica.partition.rewrite(&mut pass, || true) {
            Ok(Some(rewritten)) => sim.swap(replica, pass, rewritten),
            Ok(None) => replica.is_compacting.set(false),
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
        self.run_for(300);
        self.run_until("every replica is compacted", |sim| {
            let is_done = |replica: &Rc<Replica>| {
                // A follower may not have heard yet that it holds all that is to be compacted.
                replica.partition.committed() == replica.end()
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
