//! The checks. A consumer reads each record as soon as any leader would serve it, and what it has
//! read is history: every later read, every acknowledgement and every replica must agree with that.

mod cleaning;
mod ending;

use std::collections::BTreeMap;
use std::ops::Range;

use weirlog_records::{LeaderEpoch, NodeId, Offset, PartitionId};
use weirlog_server::admin::PartitionStatus;
use weirlog_server::partition::{Moment, Partition, PartitionError, Reads};

use crate::outcomes::Fate;
use crate::reader::{Reading, read};
use crate::replica::Replica;
use crate::transactor::Turn;
use crate::{DEAD_LETTERS, EVENTS, Kind, Mark, PLAIN, Record, Sim, short};

#[derive(Default)]
pub(crate) struct Oracle {
    /// By serial number.
    pub sent: Vec<Sent>,
    pub fates: BTreeMap<Turn, Fate>,
    histories: BTreeMap<PartitionId, History>,
    /// The last record that was stored with each id.
    holders: BTreeMap<u32, usize>,
    /// The last record of each producer to land on each partition.
    latest: BTreeMap<(usize, PartitionId), usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    pub record: Record,
    pub turn: Option<Turn>,
    pub to: PartitionId,
    /// The offset that it was acknowledged with.
    pub offset: Option<Offset>,
    producer: usize,
    at_ms: u64,
    is_stored: bool,
}

#[derive(Default)]
struct History {
    serials: BTreeMap<Offset, usize>,
    /// Below this, an offset that is not in `serials` is a hole for ever.
    end: Offset,
    /// The highest start that any leader has shown, with its epoch.
    start: (LeaderEpoch, Offset),
    /// The records that a leader has shown to be gone and that only the compaction stage may remove,
    /// each with the earliest epoch of such a leader.
    sieved: BTreeMap<Offset, LeaderEpoch>,
}

impl Sim {
    /// The records that consumers have got from a partition, in order.
    pub fn consumed(&self, id: PartitionId) -> Vec<Record> {
        let serials = self.oracle.histories.get(&id).into_iter().flat_map(|h| h.serials.values());
        serials.map(|serial| self.oracle.sent[*serial].record).collect()
    }

    /// The records that a node would serve now, if it leads.
    pub fn served(&self, node: NodeId, id: PartitionId) -> Option<Vec<Record>> {
        let partition = &self.process(node)?.replica(id)?.partition;
        let records = read(partition, partition.start().ok()?).ok()?.records;
        Some(records.into_iter().map(|(_, record, _)| record).collect())
    }

    /// The figures of a node's replica, if it is open.
    pub fn status(&self, node: NodeId, id: PartitionId) -> Option<PartitionStatus> {
        self.process(node)?.replica(id)?.partition.status().ok()
    }

    pub(crate) fn submit(
        &mut self,
        (producer, turn): (usize, Option<Turn>),
        to: PartitionId,
        records: &[Record],
    ) -> Range<usize> {
        let (first, at_ms) = (self.oracle.sent.len(), self.now_ms);
        let sent =
            |&record| Sent { record, turn, to, offset: None, producer, at_ms, is_stored: false };
        self.oracle.sent.extend(records.iter().map(sent));
        first..self.oracle.sent.len()
    }

    /// Reads what a replica has newly committed, if it believes that it leads.
    pub(crate) fn consume_news(&mut self, replica: &Replica) {
        let end = self.oracle.histories.entry(replica.partition.id()).or_default().end;
        if replica.partition.committed() > Some(end) {
            self.consume(&replica.partition, end);
        }
    }

    /// Reads again from some offset, as a consumer that lags would.
    pub(crate) fn consume_again(&mut self, replica: &Replica) {
        let end = self.oracle.histories.entry(replica.partition.id()).or_default().end;
        let from = Offset(self.random.below(end.0 as u64 + 1) as i64);
        self.consume(&replica.partition, from);
    }

    fn consume(&mut self, partition: &Partition, from: Offset) {
        let id = partition.id();
        if self.is_home(id) {
            let end = &mut self.oracle.histories.entry(id).or_default().end;
            return *end = partition.committed().unwrap_or_default().max(*end);
        }
        let Ok(Some((start, ..))) = partition.offset_at(Moment::Earliest, None, Reads::Uncommitted)
        else {
            return;
        };
        let (history, epoch) =
            (self.oracle.histories.entry(id).or_default(), partition.leader_epoch());
        assert!(start <= history.end, "G1: {} deleted records that nobody read", short(id));
        // A leader that was deposed may not have heard of it.
        if let Some(epoch) = epoch.filter(|epoch| *epoch >= history.start.0) {
            assert!(start >= history.start.1, "G7: deleted records are back in {}", short(id));
            history.start = (epoch, start);
        }
        let from = from.max(start);
        let Reading { records, end: stable, has_skipped_aborted } = match read(partition, from) {
            Ok(reading) => reading,
            Err(
                PartitionError::NotLeader
                | PartitionError::OutOfRange
                | PartitionError::Uncompacted,
            ) => return,
            Err(error) => panic!("G7: {} cannot be read: {error}", short(id)),
        };
        if has_skipped_aborted {
            self.mark(Mark::AbortedRecordSkipped);
        }
        let end = self.oracle.histories[&id].end;
        let (again, news) = records.split_at(records.partition_point(|read| read.0 < end));
        let again = again.iter().map(|(at, _, serial)| (*at, *serial)).collect();
        self.check_reading(id, from..stable, &again);
        self.check_sieved(id, epoch.expect("a leader has an epoch"), from..stable, &again);
        let history = self.oracle.histories.entry(id).or_default();
        history.end = history.end.max(stable);
        history.serials.extend(news.iter().map(|(at, _, serial)| (*at, *serial)));
        news.iter().for_each(|(_, record, serial)| self.check_landing(id, *record, *serial));
    }

    /// The offset up to which the consumer has read.
    pub(crate) fn read_end(&self, id: PartitionId) -> Offset {
        self.oracle.histories.get(&id).map_or(Offset(0), |history| history.end)
    }

    pub(crate) fn is_plain(&self, sent: Sent) -> bool {
        sent.to == self.partition(PLAIN, 0)
    }

    fn check_landing(&mut self, on: PartitionId, record: Record, serial: usize) {
        self.check_isolation(on, serial);
        let sent = self.oracle.sent[serial];
        let home = match sent.record.kind {
            _ if self.is_plain(sent) => Some(sent.to),
            Kind::Identified | Kind::Anonymous => {
                Some(self.partition(EVENTS, record.key as usize % 3))
            }
            Kind::Invalid => Some(self.partition(DEAD_LETTERS, 0)),
            Kind::Noise => None,
        };
        assert_eq!(
            (record, Some(on)),
            (sent.record, home),
            "G1: record {serial} met another's fate"
        );
        assert!(!sent.is_stored, "G1: record {serial} is stored twice on {}", short(on));
        self.oracle.sent[serial].is_stored = true;
        if let Some(later) = self.oracle.latest.insert((sent.producer, on), serial) {
            assert!(later < serial, "G4: record {serial} lands after {later} on {}", short(on));
        }
        if record.kind == Kind::Identified
            && !self.is_plain(sent)
            && let Some(first) = self.oracle.holders.insert(record.key, serial)
        {
            let age_ms = self.now_ms - self.oracle.sent[first].at_ms;
            assert!(
                age_ms >= self.options.window_ms,
                "G3: record {serial} repeats {first} after {age_ms} ms"
            );
        }
    }

    /// Checks a batch as a leader acknowledges it. Among transactions that has to wait until the end,
    /// since one that is open holds the consumer up.
    pub(crate) fn acknowledge(&mut self, serials: Range<usize>, base: Offset) {
        self.note(format_args!("{serials:?} are acknowledged at {base}"));
        for (index, serial) in (0..).zip(serials) {
            let before = self.oracle.sent[serial].offset.replace(base + index);
            assert!(
                before.is_none_or(|at| at == base + index),
                "G1: record {serial} has two offsets"
            );
            if !self.options.transacts {
                self.check_acknowledged(serial);
            }
        }
    }

    fn check_acknowledged(&mut self, serial: usize) {
        let sent = self.oracle.sent[serial];
        let (Some(offset), history) = (sent.offset, &self.oracle.histories[&sent.to]) else {
            return;
        };
        let named = history.serials.get(&offset).copied();
        assert!(offset < history.end, "G4: record {serial} is acknowledged before its commit");
        assert!(
            named.is_none_or(|named| named == serial),
            "G5: record {serial}'s offset names {named:?}"
        );
        match sent.record.kind {
            _ if !self.counts(sent) => {}
            _ if self.is_plain(sent) => {
                assert!(named.is_some(), "G1: record {serial} is not at its offset")
            }
            Kind::Anonymous => {
                assert!(sent.is_stored, "G4: record {serial} is acknowledged and not readable")
            }
            Kind::Identified if !sent.is_stored => {
                let has_original = self.oracle.holders.contains_key(&sent.record.key);
                assert!(
                    has_original,
                    "G2: record {serial} is dropped as a copy of none that is stored"
                );
                self.mark(Mark::DuplicateDropped);
            }
            _ => {}
        }
    }
}
