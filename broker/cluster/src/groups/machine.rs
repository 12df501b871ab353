//! Keeps the groups in step with their log: they follow its records in order, whether those are read
//! back or have just been committed.

use std::sync::Arc;

use weirlog_records::{Body, Marker, ProducerId, Timestamp};

use super::Groups;
use super::group::Group;
use super::record::{self, Record};
use super::writes::{Envelope, Write};
use crate::coordination::{Machine, Outgoing, Setback, Time, Unreadable};

impl Machine for Groups {
    /// Kinds that other protocols write are passed over.
    fn replay(&mut self, body: &Body<'_>, open: Option<ProducerId>) -> Result<(), Unreadable> {
        let now = self.context.now;
        match record::decode(body)? {
            Record::Offset { group, key, value: Some(committed) } => {
                self.create(&group);
                self.with(&group, now, |group, _| match open {
                    Some(producer) => group.offsets.pending.add(key, producer, committed),
                    None => group.offsets.set(key, Some(committed)),
                });
                open.inspect(|producer| self.note_pending(*producer, group.into()));
            }
            Record::Offset { group, key, value: None } => {
                self.with(&group, now, |group, _| group.offsets.set(key, None));
            }
            Record::Group { group, value: Some(stored) } => {
                self.create(&group);
                self.with(&group, now, |group, _| group.restore(stored));
            }
            Record::Group { group, value: None } => {
                self.with(&group, now, |group, _| group.forget(false));
            }
            Record::Foreign => {}
        }
        Ok(())
    }

    /// Every member gets a whole session to find its new coordinator.
    fn resume(&mut self, now: Time) {
        self.with_each(now, Group::resume);
        self.next_expiry_ms =
            now.monotonic_ms + self.context.config.offsets_retention_check_interval_ms;
    }

    fn set_max_batch_bytes(&mut self, bytes: usize) {
        self.context.writes.max_batch_bytes = bytes;
    }

    fn set_room_bytes(&mut self, bytes: usize) {
        self.context.room_bytes = bytes;
    }

    fn weight_bytes(&self) -> usize {
        self.weight_bytes + self.context.writes.weight_bytes()
    }

    fn next_tick_ms(&self) -> Option<u64> {
        let alarm_ms = self.alarms.first().map(|(ms, _)| *ms);
        let expiry_ms = (!self.groups.is_empty()).then_some(self.next_expiry_ms);
        [alarm_ms, expiry_ms, self.context.writes.next_deadline_ms()].into_iter().flatten().min()
    }

    fn has_write(&self) -> bool {
        self.context.writes.has_write()
    }

    fn next_write(&mut self, now: Timestamp) -> Option<Outgoing> {
        self.context.writes.next_write(now)
    }

    fn written(&mut self, outcome: Result<(), Setback>, now: Time) {
        let fails_all = matches!(outcome, Err(setback) if !matches!(setback, Setback::Fenced | Setback::Overtaken));
        // A failure may lead to new writes, and those get their own chance.
        for _ in 0..self.context.writes.len() {
            let Some(write) = self.context.writes.finish_one(fails_all) else { break };
            let Write { group, changes, then, envelope, .. } = write;
            match envelope {
                _ if outcome.is_err() => {}
                Envelope::Plain => {
                    self.with(&group, now, |group, context| group.apply(changes, context));
                }
                Envelope::Transaction(producer, _) => {
                    self.with(&group, now, |group, _| group.hold(producer.id, changes));
                    self.note_pending(producer.id, group.clone());
                }
                Envelope::Marker(decision) => self.follow_marker(decision.marker, now),
            }
            self.conclude(&group, then, outcome.map_err(Into::into), now);
        }
    }
}

impl Groups {
    fn note_pending(&mut self, producer: ProducerId, group: Arc<str>) {
        self.transactions.entry(producer).or_default().insert(group);
    }

    fn follow_marker(&mut self, marker: Marker, now: Time) {
        for group in self.transactions.remove(&marker.producer.id).unwrap_or_default() {
            self.with(&group, now, |group, _| group.offsets.end_transaction(marker));
        }
    }
}
