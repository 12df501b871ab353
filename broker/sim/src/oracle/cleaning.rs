//! Which records cleaning may have removed from history, and the checks that it removed no other.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use weirlog_records::{LeaderEpoch, Offset, PartitionId};

use super::Sent;
use crate::workload::KEPT_RANKS;
use crate::{DEAD_LETTERS, Kind, Mark, Sim, short};

impl Sim {
    /// The records that consumers have got, and whether the metadata lets compaction remove each.
    pub(crate) fn history(&self, id: PartitionId) -> BTreeMap<Offset, (usize, bool)> {
        self.history_after(id, &BTreeSet::new())
    }

    /// The same, if a stage removed these records first, so that they supersede no other.
    pub(crate) fn history_after(
        &self,
        id: PartitionId,
        sieved: &BTreeSet<Offset>,
    ) -> BTreeMap<Offset, (usize, bool)> {
        let (cleaning, mut later_keys) = (self.assignment(id).cleaning, BTreeSet::new());
        let serials =
            self.oracle.histories.get(&id).into_iter().flat_map(|h| h.serials.iter().rev());
        let judge = |(at, serial): (&Offset, &usize)| {
            let sent = self.oracle.sent[*serial];
            let is_superseded = sieved.contains(at)
                || *at < cleaning.compacted && !later_keys.insert(sent.record.table_key());
            (*at, (*serial, is_superseded || self.is_tombstone(sent) && *at < cleaning.purged))
        };
        serials.map(judge).collect()
    }

    /// Of these records, those that the compaction stage removes or, as tombstones, may remove.
    pub(crate) fn losers(&self, records: &[(Offset, usize)]) -> BTreeSet<Offset> {
        let sent = |serial: &usize| self.oracle.sent[*serial];
        let loses = |(at, serial): &&(Offset, usize)| {
            let own = sent(serial);
            let group = || {
                records
                    .iter()
                    .filter(|(_, other)| sent(other).record.table_key() == own.record.table_key())
            };
            let deleted = group()
                .filter(|(_, other)| self.is_tombstone(sent(other)))
                .map(|(at, _)| *at)
                .max();
            let rivals = group().filter(|(other, _)| Some(*other) > deleted);
            let better = rivals.filter(|(other, serial)| {
                (sent(serial).record.rank(), other) > (own.record.rank(), at)
            });
            Some(*at) <= deleted || own.record.rank().is_none() || better.count() >= KEPT_RANKS
        };
        records.iter().filter(loses).map(|(at, _)| *at).collect()
    }

    /// What the compaction stage may have removed. A winner that has gone since once counted too.
    pub(crate) fn may_be_sieved(&self, id: PartitionId) -> BTreeSet<Offset> {
        let has_stage = self.options.has_cleaners && id != self.partition(DEAD_LETTERS, 0);
        let history = self.oracle.histories.get(&id).filter(|_| has_stage);
        let serials = history.into_iter().flat_map(|it| &it.serials);
        self.losers(&serials.map(|(at, serial)| (*at, *serial)).collect::<Vec<_>>())
    }

    /// Checks that no later leader serves a record which one has removed by a sieve.
    pub(super) fn check_sieved(
        &mut self,
        id: PartitionId,
        epoch: LeaderEpoch,
        offsets: Range<Offset>,
        read: &BTreeMap<Offset, usize>,
    ) {
        for (at, &(serial, may_go)) in self.history(id).range(offsets) {
            let sieved = &mut self.oracle.histories.entry(id).or_default().sieved;
            if read.contains_key(at) {
                let is_back = sieved.get(at).is_some_and(|removed_under| *removed_under <= epoch);
                assert!(!is_back, "G7: record {serial} is back in {}", short(id));
            } else if !may_go {
                sieved.entry(*at).and_modify(|known| *known = epoch.min(*known)).or_insert(epoch);
                self.mark(Mark::StageRemovedRecord);
            }
        }
    }

    pub(crate) fn is_tombstone_at(&self, serial: usize) -> bool {
        self.is_tombstone(self.oracle.sent[serial])
    }

    fn is_tombstone(&self, sent: Sent) -> bool {
        self.is_plain(sent) && sent.record.kind == Kind::Noise
    }

    /// Checks that a second reading is the first, less what compaction may remove.
    pub(super) fn check_reading(
        &mut self,
        id: PartitionId,
        offsets: Range<Offset>,
        read: &BTreeMap<Offset, usize>,
    ) {
        let (history, mut keys_read) = (self.history(id), BTreeSet::new());
        let is_known = |(at, serial)| history.get(at).is_some_and(|(known, _)| known == serial);
        assert!(read.iter().all(is_known), "G7: {} reads differently in {offsets:?}", short(id));
        let (mut undeleted, may_be_sieved) = (BTreeSet::new(), self.may_be_sieved(id));
        for (at, &(serial, may_go)) in history.range(offsets) {
            let (sent, is_read) = (self.oracle.sent[serial], read.contains_key(at));
            let key = sent.record.table_key();
            assert!(
                is_read || may_go || may_be_sieved.contains(at),
                "G1: record {serial} has gone from {}",
                short(id)
            );
            if is_read {
                keys_read.insert(key);
                undeleted.remove(&key);
            } else if self.is_tombstone(sent) {
                undeleted.extend(keys_read.contains(&key).then_some(key));
                if *at < self.assignment(id).cleaning.purged {
                    self.mark(Mark::TombstonePurged);
                }
            } else {
                // It was superseded by a record that is further on.
                undeleted.remove(&key);
            }
        }
        assert!(
            undeleted.is_empty(),
            "G7: the deleted keys {undeleted:?} are back in {}",
            short(id)
        );
    }
}
