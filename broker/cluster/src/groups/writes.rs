//! The writes on their way to the log. One batch is out at a time, and the writes that gather
//! meanwhile share the next. A write is never split, and lands only if those before it did.
//! A write of a transaction, and a marker, goes alone and may be refused alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use weirlog_records::{
    BatchBuilder, BatchHeader, Codec, Incarnation, Offset, ProducerStamp, Timestamp,
};

use super::{Answer, Committed, Context, Event, GroupError, Joined, OffsetKey, Ticket};
use crate::coordination::fields::RECORD_OVERHEAD_BYTES;
use crate::coordination::{Decision, Outgoing, Voucher};

/// Commits are refused while this much is waiting.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// What a record does to its group once it is committed.
pub(super) enum Change {
    Offset(OffsetKey, Option<Committed>),
    /// Deletes the group, as it was in this generation.
    Forget {
        generation: i32,
    },
}

/// What waits for a write's outcome.
pub(super) enum Then {
    Nothing,
    Answer(Ticket),
    /// The members' SyncGroup requests.
    Assign {
        generation: i32,
        assignments: BTreeMap<String, Bytes>,
    },
    /// The JoinGroup of a static member that has taken over an instance.
    Admit(Joined),
    /// Nobody waits, but a failure has the group stored again.
    Insist,
}

/// How a write goes into the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Envelope {
    Plain,
    Transaction(Incarnation, Voucher),
    /// It has no records, and no group.
    Marker(Decision),
}

pub(super) struct Write {
    pub envelope: Envelope,
    pub group: Arc<str>,
    pub changes: Vec<Change>,
    pub then: Then,
    records: Vec<Vec<u8>>,
    bytes: usize,
    /// `None` once it has timed out.
    deadline_ms: Option<u64>,
}

pub(super) struct Writes {
    pub max_batch_bytes: usize,
    sent: VecDeque<Write>,
    waiting: VecDeque<Write>,
    /// How many of both each group has.
    counts: BTreeMap<Arc<str>, usize>,
    bytes: usize,
}

impl Context {
    /// Whether records of this size fit in a batch.
    pub fn check_fits(&mut self, group: &Arc<str>, bytes: usize) -> Result<(), GroupError> {
        if BatchHeader::BYTES + bytes > self.writes.max_batch_bytes {
            self.notice(group, Event::TooLarge(BatchHeader::BYTES + bytes));
            return Err(GroupError::TooLarge);
        }
        Ok(())
    }

    /// Has the records committed, all or none.
    pub fn write(
        &mut self,
        group: &Arc<str>,
        records: Vec<Vec<u8>>,
        changes: Vec<Change>,
        then: Then,
    ) -> Result<(), GroupError> {
        self.write_in(Envelope::Plain, group, records, changes, then)
    }

    pub fn write_marker(&mut self, decision: Decision, ticket: Ticket) {
        let (envelope, then) = (Envelope::Marker(decision), Then::Answer(ticket));
        if let Err(error) = self.write_in(envelope, &"".into(), Vec::new(), Vec::new(), then) {
            self.answer(ticket, Answer::Write(Err(error)));
        }
    }

    pub fn write_in(
        &mut self,
        envelope: Envelope,
        group: &Arc<str>,
        records: Vec<Vec<u8>>,
        changes: Vec<Change>,
        then: Then,
    ) -> Result<(), GroupError> {
        let bytes = records.iter().map(|body| RECORD_OVERHEAD_BYTES + body.len()).sum();
        self.check_fits(group, bytes)?;
        let deadline_ms = Some(self.after(self.config.offsets_commit_timeout_ms));
        let writes = &mut self.writes;
        *writes.counts.entry(group.clone()).or_default() += 1;
        writes.bytes += bytes;
        writes.waiting.push_back(Write {
            envelope,
            group: group.clone(),
            changes,
            then,
            records,
            bytes,
            deadline_ms,
        });
        Ok(())
    }

    /// Has any number of records committed, in as many writes as that takes. `then` follows the last.
    pub fn write_in_parts(
        &mut self,
        group: &Arc<str>,
        all: impl Iterator<Item = (Vec<u8>, Change)>,
        then: Then,
    ) -> Result<(), GroupError> {
        let (mut records, mut changes, mut bytes) = (Vec::new(), Vec::new(), BatchHeader::BYTES);
        for (body, change) in all {
            let more_bytes = RECORD_OVERHEAD_BYTES + body.len();
            if bytes + more_bytes > self.writes.max_batch_bytes && !records.is_empty() {
                self.write(group, records.split_off(0), changes.split_off(0), Then::Nothing)?;
                bytes = BatchHeader::BYTES;
            }
            bytes += more_bytes;
            records.push(body);
            changes.push(change);
        }
        match then {
            _ if !records.is_empty() => self.write(group, records, changes, then)?,
            Then::Answer(ticket) => self.answer(ticket, Answer::Write(Ok(()))),
            _ => {}
        }
        Ok(())
    }
}

impl Writes {
    pub fn new() -> Writes {
        let (sent, waiting, counts) = Default::default();
        Writes { max_batch_bytes: usize::MAX, sent, waiting, counts, bytes: 0 }
    }

    /// A write is held both encoded and as the changes that it makes.
    pub fn weight_bytes(&self) -> usize {
        2 * self.bytes
    }

    pub fn is_backed_up(&self) -> bool {
        self.bytes >= MAX_WAITING_BYTES
    }

    pub fn has_any_of(&self, group: &str) -> bool {
        self.counts.contains_key(group)
    }

    /// The partitions whose offsets a group is about to change.
    pub fn keys_of(&self, group: &str) -> BTreeSet<OffsetKey> {
        let count = self.counts.get(group).copied().unwrap_or(0);
        let writes = self.iter().filter(|write| *write.group == *group).take(count);
        let keys = writes.flat_map(|write| &write.changes).filter_map(|change| match change {
            Change::Offset(key, _) => Some(key.clone()),
            Change::Forget { .. } => None,
        });
        keys.collect()
    }

    pub fn has_write(&self) -> bool {
        self.sent.is_empty() && !self.waiting.is_empty()
    }

    pub fn next_write(&mut self, now: Timestamp) -> Option<Outgoing> {
        let envelope = self.waiting.front().filter(|_| self.has_write())?.envelope;
        let (mut batch, mut offset) = (BatchBuilder::default(), Offset(0));
        while let Some(mut write) = self.waiting.pop_front_if(|write| {
            let may_share = envelope == Envelope::Plain && write.envelope == Envelope::Plain;
            self.sent.is_empty()
                || may_share && batch.size_bytes() + write.bytes <= self.max_batch_bytes
        }) {
            for body in std::mem::take(&mut write.records) {
                batch.push(offset, now, &body);
                offset = offset + 1;
            }
            self.sent.push_back(write);
        }
        Some(match envelope {
            Envelope::Plain => Outgoing::Batch(batch.finish(Codec::None, None)?.to_vec(), None),
            Envelope::Transaction(producer, voucher) => {
                let batch = batch.finish(Codec::None, Some(ProducerStamp::unnumbered(producer)))?;
                Outgoing::Batch(batch.into_transactional().to_vec(), Some(voucher))
            }
            Envelope::Marker(decision) => Outgoing::Marker(decision),
        })
    }

    /// The next of the writes that are out and then, if their failure `fails_all`, of the rest.
    pub fn finish_one(&mut self, fails_all: bool) -> Option<Write> {
        let write = match self.sent.pop_front() {
            None if fails_all => self.waiting.pop_front(),
            write => write,
        }?;
        self.release(&write);
        Some(write)
    }

    pub fn len(&self) -> usize {
        self.sent.len() + self.waiting.len()
    }

    pub fn next_deadline_ms(&self) -> Option<u64> {
        self.iter().find_map(|write| write.deadline_ms)
    }

    /// Gives up on the writes that are late. One that is out may still land, and then takes effect.
    pub fn time_out(&mut self, now_ms: u64) -> Vec<(Arc<str>, Then)> {
        let is_late = |write: &mut Write| write.deadline_ms.take_if(|ms| *ms <= now_ms).is_some();
        let mut late = Vec::new();
        for write in &mut self.sent {
            if is_late(write) {
                late.push((write.group.clone(), std::mem::replace(&mut write.then, Then::Nothing)));
            }
        }
        while let Some(write) = self.waiting.pop_front_if(is_late) {
            self.release(&write);
            late.push((write.group, write.then));
        }
        late
    }

    fn iter(&self) -> impl Iterator<Item = &Write> {
        self.sent.iter().chain(&self.waiting)
    }

    fn release(&mut self, write: &Write) {
        self.bytes -= write.bytes;
        match self.counts.get_mut(&write.group) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&write.group)),
        }
    }
}
