//! The checks on transactions. A transaction's records are read only after its producer has asked to
//! commit, and then all of them or none; and every transaction ends, on every partition.

use weirlog_cluster::{Command, Election};
use weirlog_records::{Offset, PartitionId};

use crate::oracle::Sent;
use crate::{Kind, Mark, Sim};

/// What is known of a transaction whose producer has asked to commit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// Nothing more.
    MayCommit,
    /// Its producer was told so, or one of its records has been read.
    Committed,
}

impl Sim {
    /// Whether a record is known to be outside any transaction that did not commit.
    pub(crate) fn counts(&self, sent: Sent) -> bool {
        sent.turn.is_none_or(|turn| self.oracle.fates.get(&turn) == Some(&Fate::Committed))
    }

    /// Checks a record that a consumer has just got.
    pub(crate) fn check_isolation(&mut self, on: PartitionId, serial: usize) {
        let sent = self.oracle.sent[serial];
        if let Some(turn) = sent.turn {
            let was = self.oracle.fates.insert(turn, Fate::Committed);
            assert!(was.is_some(), "record {serial} of {turn:?} is read, and was never committed");
            if on != sent.to {
                self.mark(Mark::HeldRecordDelivered);
            }
        }
        let was_aborted = |other: &Sent| {
            let has_failed = other.turn.is_some_and(|turn| !self.oracle.fates.contains_key(&turn));
            has_failed && other.offset.is_some() && (other.record, other.to) == (sent.record, on)
        };
        if sent.record.kind == Kind::Identified
            && !self.is_plain(sent)
            && self.oracle.sent[..serial].iter().any(was_aborted)
        {
            self.mark(Mark::AbortedIdStored);
        }
    }

    /// Whether any replica has a transaction open on this partition.
    pub(crate) fn has_open_transaction(&self, id: PartitionId) -> bool {
        let mut replicas = self.node_ids().filter_map(|node| self.process(node)?.replica(id));
        replicas.any(|replica| {
            let is_open = |producer| replica.partition.is_open(producer, Offset(i64::MAX));
            self.transactional_producers().any(|producer| matches!(is_open(producer), Ok(true)))
        })
    }

    /// Makes another replica of each partition its leader. Only a leader shows what it knows of aborts.
    pub(crate) fn rotate_leaders(&mut self) {
        for (id, held) in self.quorum.latest().clone().assignments() {
            let mut replicas = held.replicas.clone();
            let leader = replicas.iter().position(|node| Some(*node) == held.leader);
            let next = leader.map_or(0, |leader| (leader + 1) % replicas.len());
            replicas.rotate_left(next);
            self.commit(Command::Reassign(vec![(id, Some(replicas))]));
            self.commit(Command::Elect { election: Election::Preferred, partitions: vec![id] });
        }
        self.settle();
    }
}
