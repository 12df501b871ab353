//! Keeps the transactional ids in step with their log. One batch is out at a time, and the changes that
//! gather meanwhile share the next.

use weirlog_records::{BatchBuilder, Body, Codec, Offset, ProducerId, Timestamp};

use super::{Transactions, record};
use crate::coordination::fields::RECORD_OVERHEAD_BYTES;
use crate::coordination::{Machine, Outgoing, Setback, Time, Unreadable};

impl Machine for Transactions {
    fn replay(&mut self, body: &Body<'_>, _: Option<ProducerId>) -> Result<(), Unreadable> {
        let (id, stored) = record::decode(body).ok_or(Unreadable)?;
        self.with(&id, |entry| entry.stored = stored);
        Ok(())
    }

    /// The markers of every transaction that was decided and not completed are sent again.
    fn resume(&mut self, now: Time) {
        // One leadership may read its log more than once, and its serials must still ascend.
        self.decisions = now.monotonic_ms << 20;
        for id in self.ids.keys().cloned().collect::<Vec<_>>() {
            self.take_up(&id, now);
        }
    }

    fn set_max_batch_bytes(&mut self, bytes: usize) {
        self.max_batch_bytes = bytes;
    }

    fn set_room_bytes(&mut self, bytes: usize) {
        self.room_bytes = bytes;
    }

    fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    fn next_tick_ms(&self) -> Option<u64> {
        self.alarms.first().map(|(ms, _)| *ms)
    }

    fn has_write(&self) -> bool {
        self.sent.is_empty() && !self.waiting.is_empty()
    }

    fn next_write(&mut self, now: Timestamp) -> Option<Outgoing> {
        let mut batch = self.has_write().then(BatchBuilder::default)?;
        while let Some(id) = self.waiting.front() {
            let change = self.ids.get_mut(id)?.change.as_mut()?;
            let body = record::encode(id, change.next.as_ref());
            let fits =
                batch.size_bytes() + RECORD_OVERHEAD_BYTES + body.len() <= self.max_batch_bytes;
            if !fits && !self.sent.is_empty() {
                break;
            }
            batch.push(Offset(self.sent.len() as i64), now, &body);
            change.is_sent = true;
            self.sent.extend(self.waiting.pop_front());
        }
        Some(Outgoing::Batch(batch.finish(Codec::None, None)?.to_vec(), None))
    }

    fn written(&mut self, outcome: Result<(), Setback>, now: Time) {
        for id in std::mem::take(&mut self.sent) {
            self.end_change(&id, outcome.map_err(Into::into), now);
        }
    }
}
