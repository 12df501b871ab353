//! Lets a run come to rest, and checks what must hold by then.

use weirlog_records::{NodeId, Offset, PartitionId};

use crate::{DEAD_LETTERS, Kind, PATIENCE_MS, Sim, short};

impl Sim {
    /// Runs until every batch is acknowledged and delivered, and every replica has all of it.
    pub fn settle(&mut self) {
        let deadline_ms = self.now_ms + PATIENCE_MS;
        while let Some(unrest) = self.unrest() {
            assert!(self.now_ms < deadline_ms, "the cluster does not recover: {unrest}");
            self.run_for(100);
        }
    }

    fn unrest(&self) -> Option<String> {
        for (id, held) in self.quorum.latest().assignments() {
            let end = self.read_end(id);
            let is_level = |node: &NodeId| {
                self.process(*node).is_some_and(|process| process.view.assignment(id) == Some(held))
                    && held.isr.contains(node)
                    && self.status(*node, id).is_some_and(|status| {
                        (status.reserved_end, status.undelivered_parcels) == (end, 0)
                    })
            };
            let is_served = || {
                let replica = self.process(held.leader?)?.replica(id)?;
                replica.partition.committed().filter(|committed| *committed == end)
            };
            if held.reassignment.is_some()
                || !held.replicas.iter().all(is_level)
                || is_served().is_none()
            {
                return Some(format!("{} was read up to {end}, and is {held:?}", short(id)));
            }
            if self.has_open_transaction(id) {
                return Some(format!("a transaction hangs on {}", short(id)));
            }
        }
        if self.unfinished() > 0 {
            return Some("a transaction is never finished".to_owned());
        }
        (self.unacknowledged() > 0).then(|| "a batch is never acknowledged".to_owned())
    }

    /// The partitions that producers and pipelines write to, each with its leader.
    fn led(&self) -> Vec<(PartitionId, NodeId)> {
        let held = self.quorum.latest().assignments().filter(|(id, _)| !self.is_home(*id));
        held.map(|(id, held)| (id, held.leader.expect("a settled partition has a leader")))
            .collect()
    }

    fn consume_all(&mut self) {
        for (id, leader) in self.led() {
            let replica = self.running(leader).replica(id).expect("a leader has its replica");
            self.consume(&replica.partition, Offset(0));
        }
    }

    pub(crate) fn check_the_end(&mut self) {
        self.consume_all();
        self.led().into_iter().for_each(|(id, _)| self.check_copies(id));
        for (serial, sent) in self.oracle.sent.clone().into_iter().enumerate() {
            let is_owed = sent.record.kind == Kind::Invalid && self.counts(sent);
            assert!(sent.is_stored || !is_owed, "G1: dead letter {serial} is lost");
            if self.options.transacts {
                self.check_acknowledged(serial);
            }
        }
        let dead_letters = self.partition(DEAD_LETTERS, 0);
        let sources = self.led().into_iter().filter(|(id, _)| *id != dead_letters);
        let statuses = sources.filter_map(|(id, leader)| self.status(leader, id));
        let received = statuses.map(|status| status.tally.received as usize).sum();
        let acknowledged = self.oracle.sent.iter().filter(|sent| sent.offset.is_some()).count();
        assert!(
            (acknowledged..=self.oracle.sent.len()).contains(&received),
            "G1: a batch was judged twice, or never"
        );
        if self.options.transacts {
            for _ in 0..2 {
                self.rotate_leaders();
                self.consume_all();
            }
        }
    }
}
