//! The last check: what the replicas have on their disks, once all is quiet.

use std::sync::Arc;

use weirlog_log::{Log, Trust};
use weirlog_records::{NodeId, Offset, PartitionId};

use crate::node::folder;
use crate::{DEAD_LETTERS, Record, Sim, short};

impl Sim {
    /// Every replica has exactly the records that cleaning leaves, and the same writes above their floors.
    pub(crate) fn check_copies(&mut self, id: PartitionId) {
        let held = self.assignment(id).clone();
        let history = self.history(id).split_off(&held.cleaning.start);
        let mut left: Vec<_> = history
            .into_iter()
            .filter(|(_, (_, goes))| !goes)
            .map(|(at, (serial, _))| (at, serial))
            .collect();
        let logs: Vec<_> = held.replicas.iter().map(|node| self.copy(*node, id)).collect();
        if self.options.has_cleaners && id != self.partition(DEAD_LETTERS, 0) {
            // What the stage leaves depends on when it ran. But it ran last, so no loser is left.
            let (found, may_be_sieved) =
                (self.records(&logs[0], held.cleaning.start), self.may_be_sieved(id));
            let losers = self.losers(&found);
            let is_left = |(at, serial): &&(Offset, usize)| {
                losers.contains(at) && !self.is_tombstone_at(*serial)
            };
            assert_eq!(
                found.iter().find(is_left),
                None,
                "a record of {} has outlived its pass",
                short(id)
            );
            left.retain(|record| found.contains(record) || !may_be_sieved.contains(&record.0));
            // A record outlives compaction by key if the stage first removed all that superseded it.
            let sieved = &may_be_sieved - &found.iter().map(|(at, _)| *at).collect();
            let history = self.history_after(id, &sieved);
            left.extend(
                found.iter().filter(|(at, serial)| history.get(at) == Some(&(*serial, false))),
            );
            left.sort();
            left.dedup();
        }
        let floor = logs.iter().map(Log::floor).max().unwrap_or_default();
        for (node, log) in held.replicas.iter().zip(&logs) {
            assert_eq!(
                self.records(log, held.cleaning.start),
                left,
                "G7: node {node}'s records of {}",
                short(id)
            );
            let all = stored(log, held.cleaning.start);
            assert_eq!(
                all,
                stored(&logs[0], held.cleaning.start),
                "G7: node {node}'s markers and aborted records in {}",
                short(id)
            );
            let mut compacted = all.iter().filter(|(at, _)| *at < held.cleaning.compacted);
            let aborted = compacted
                .find(|(_, serial)| serial.is_some_and(|it| !self.counts(self.oracle.sent[it])));
            assert_eq!(aborted, None, "an aborted record of {} has outlived compaction", short(id));
            let is_same = writes(log, floor) == writes(&logs[0], floor)
                && (log.tally(), log.window()) == (logs[0].tally(), logs[0].window());
            assert!(is_same, "G7: node {node} has other writes in {}", short(id));
        }
    }

    /// The offset and serial number of each record from `start` on that is not aborted.
    fn records(&self, log: &Log, start: Offset) -> Vec<(Offset, usize)> {
        let all = stored(log, start).into_iter().filter_map(|(at, serial)| Some((at, serial?)));
        all.filter(|(_, serial)| self.counts(self.oracle.sent[*serial])).collect()
    }

    /// A replica's log, opened on a copy of its disk.
    fn copy(&mut self, node: NodeId, id: PartitionId) -> Log {
        let disk = Arc::new(self.node(node).disk.logs.after_power_cut(|choices| choices - 1));
        Log::open(disk, &folder(id), id, Trust::Cache).expect("a replica's files open").log
    }
}

/// The offset of each record from `start` on, and its serial number unless it is a marker.
fn stored(log: &Log, start: Offset) -> Vec<(Offset, Option<usize>)> {
    let mut entries = log.entries(Offset(0)).expect("a replica's files can be read");
    let (mut found, mut scratch) = (Vec::new(), Vec::new());
    while let Some((_, batch)) = entries.read().expect("a replica's writes are whole") {
        let Some(batch) = batch else { continue };
        for record in batch.records(&mut scratch, usize::MAX).expect("a stored batch opens") {
            let record = record.expect("a stored record is whole");
            let offset = batch.header().offset_of(&record);
            let serial = (!batch.header().is_control()).then(|| Record::from_body(&record.body).1);
            found.extend((offset >= start).then_some((offset, serial)));
        }
    }
    found
}

/// Each write from `floor` on, with its bytes and its ids.
fn writes(log: &Log, floor: Offset) -> Vec<impl PartialEq + use<>> {
    let mut entries = log.entries(floor).expect("a replica's files can be read");
    let writes = std::iter::from_fn(|| {
        let (entry, batch) = entries.read().expect("a replica's writes are whole")?;
        let (context, bytes) = (entry.context, batch.map(|batch| batch.to_vec()));
        // A replica that has once kept a journal keeps it, so another may only imply the same entry.
        let effects = (context.origin, context.window, entry.tally);
        Some((entry.base, entry.reserved, context.epoch, entry.ids, effects, bytes))
    });
    writes.collect()
}
