//! A group's committed offsets: who may set them, and when they go. They change only as their records
//! are committed, and nothing that the coordinator removes by itself overtakes a commit on its way.

use std::collections::{BTreeMap, BTreeSet};

use weirlog_records::{Marker, ProducerId, TopicId};

use super::group::{CONSUMER, Group};
use super::pending::Pending;
use super::writes::{Change, Envelope, Then};
use super::{
    Answer, Claim, Commit, Committed, Context, ENTRY_BYTES, GroupError, MAX_STRING_BYTES,
    OffsetKey, State, Ticket, record,
};

#[derive(Default)]
pub(super) struct Offsets {
    by_key: BTreeMap<OffsetKey, Committed>,
    weight_bytes: usize,
    pub pending: Pending,
}

fn weight_bytes(committed: &Committed) -> usize {
    ENTRY_BYTES + committed.metadata.len()
}

impl Offsets {
    pub fn get(&self, key: &OffsetKey) -> Option<&Committed> {
        self.by_key.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OffsetKey, &Committed)> {
        self.by_key.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.pending.is_empty()
    }

    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes + self.pending.weight_bytes()
    }

    pub fn set(&mut self, key: OffsetKey, value: Option<Committed>) {
        self.pending.overtake(&key, value.is_none());
        self.replace(key, value);
    }

    pub fn end_transaction(&mut self, marker: Marker) {
        for (key, committed) in self.pending.end(marker) {
            self.replace(key, Some(committed));
        }
    }

    fn replace(&mut self, key: OffsetKey, value: Option<Committed>) {
        self.weight_bytes += value.as_ref().map_or(0, weight_bytes);
        let replaced = match value {
            Some(committed) => self.by_key.insert(key, committed),
            None => self.by_key.remove(&key),
        };
        self.weight_bytes -= replaced.as_ref().map_or(0, weight_bytes);
    }

    fn keys_where(
        &self,
        is_wanted: impl Fn(&OffsetKey, &Committed) -> bool,
    ) -> BTreeSet<OffsetKey> {
        self.iter().filter(|(key, it)| is_wanted(key, it)).map(|(key, _)| key.clone()).collect()
    }
}

impl Group {
    pub fn commit(
        &mut self,
        Commit { claim, offsets, transaction }: Commit<'_>,
        ticket: Ticket,
        context: &mut Context,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.check_committer(claim, transaction.is_some())?;
        self.renew_session(claim.member_id, context);
        let (mut verdicts, mut records, mut changes) = (Vec::new(), Vec::new(), Vec::new());
        let mut more_bytes = 0;
        for (key, committed) in offsets {
            // Kafka counts the metadata as Java does, whatever the setting's name says.
            let is_too_large = committed.metadata.len() > MAX_STRING_BYTES
                || committed.metadata.encode_utf16().count()
                    > context.config.offset_metadata_max_bytes;
            verdicts.push(if is_too_large { Err(GroupError::MetadataTooLarge) } else { Ok(()) });
            if !is_too_large {
                let replaced = self.offsets.get(&key).filter(|_| transaction.is_none());
                let held_bytes = replaced.map_or(0, weight_bytes);
                more_bytes += weight_bytes(&committed).saturating_sub(held_bytes);
                records.push(record::encode_offset(&self.id, &key, Some(&committed)));
                // Every record repeats the id, so a small request could make a great many bytes.
                context.check_fits(&self.id, records.len() * self.id.len())?;
                changes.push(Change::Offset(key, Some(committed)));
            }
        }
        if records.is_empty() {
            context.answer(ticket, Answer::Write(Ok(())));
            return Ok(verdicts);
        }
        context.check_room(&self.id, more_bytes)?;
        if context.writes.is_backed_up() {
            return Err(GroupError::Unavailable);
        }
        let envelope = transaction.map_or(Envelope::Plain, |(producer, voucher)| {
            Envelope::Transaction(producer, voucher)
        });
        context.write_in(envelope, &self.id, records, changes, Then::Answer(ticket))?;
        Ok(verdicts)
    }

    pub fn delete_offsets(
        &mut self,
        keys: Vec<OffsetKey>,
        ticket: Ticket,
        context: &mut Context,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        if self.state != State::Empty && self.protocol_type != CONSUMER {
            return Err(GroupError::NotEmpty);
        }
        let verdict = |key: &OffsetKey| match self.is_subscribed_to(&key.topic) {
            true => Err(GroupError::Subscribed),
            false => Ok(()),
        };
        let (verdicts, coming) =
            (keys.iter().map(verdict).collect(), context.writes.keys_of(&self.id));
        let exists = |key: &OffsetKey| {
            self.offsets.get(key).is_some() || self.offsets.pending.has(key) || coming.contains(key)
        };
        let doomed = keys.into_iter().filter(|key| verdict(key).is_ok() && exists(key));
        self.erase(doomed.collect(), false, Then::Answer(ticket), context)?;
        Ok(verdicts)
    }

    pub fn delete(&mut self, ticket: Ticket, context: &mut Context) -> Result<(), GroupError> {
        if self.state != State::Empty {
            return Err(GroupError::NotEmpty);
        }
        let mut keys = context.writes.keys_of(&self.id);
        keys.extend(self.offsets.keys_where(|_, _| true));
        keys.extend(self.offsets.pending.keys().cloned());
        self.erase(keys, true, Then::Answer(ticket), context)
    }

    pub fn drop_deleted(&mut self, was_deleted: impl Fn(TopicId) -> bool, context: &mut Context) {
        let doomed = self.offsets.keys_where(|_, it| it.topic_id.is_some_and(&was_deleted));
        self.tidy(doomed, false, context);
    }

    /// Removes the offsets that nobody needs any more (KIP-211), and then the group if it is empty.
    pub fn expire(&mut self, was_deleted: impl Fn(TopicId) -> bool, context: &mut Context) {
        let retention_ms = context.config.offsets_retention_minutes as i64 * 60_000;
        let has_expired = |key: &OffsetKey, committed: &Committed| {
            let unused_since = match self.state {
                _ if self.protocol_type.is_empty() => committed.at,
                // A commit to an empty group, such as a reset, is kept as long as any other.
                State::Empty => self.since.map_or(committed.at, |since| since.max(committed.at)),
                State::Stable
                    if self.subscriptions.is_some() && !self.is_subscribed_to(&key.topic) =>
                {
                    committed.at
                }
                _ => return false,
            };
            let due =
                committed.expires_at.map_or(unused_since.0.saturating_add(retention_ms), |at| at.0);
            due <= context.now.wall.0
        };
        let doomed = self
            .offsets
            .keys_where(|key, it| it.topic_id.is_some_and(&was_deleted) || has_expired(key, it));
        let is_unused = self.state == State::Empty
            && self.pending() == 0
            && self.offsets.pending.is_empty()
            && doomed.len() == self.offsets.by_key.len()
            && !context.writes.has_any_of(&self.id);
        self.tidy(doomed, is_unused, context);
    }

    /// Follows a write that is now committed.
    pub fn apply(&mut self, changes: Vec<Change>, context: &Context) {
        for change in changes {
            match change {
                Change::Offset(key, value) => self.offsets.set(key, value),
                Change::Forget { generation }
                    if self.state == State::Empty && self.generation == generation =>
                {
                    self.forget(context.writes.has_any_of(&self.id));
                }
                // A member has come meanwhile, and the group's next record will follow the tombstone.
                Change::Forget { .. } => {}
            }
        }
    }

    /// Follows a write that is now committed, and belongs to a producer's open transaction.
    pub fn hold(&mut self, producer: ProducerId, changes: Vec<Change>) {
        for change in changes {
            if let Change::Offset(key, Some(committed)) = change {
                self.offsets.pending.add(key, producer, committed);
            }
        }
    }

    /// A producer need not say which member it works for, and its older versions cannot.
    fn check_committer(&self, claim: Claim<'_>, is_producer: bool) -> Result<(), GroupError> {
        let is_anonymous = is_producer && claim.member_id.is_empty() && claim.instance_id.is_none();
        if claim.generation < 0 && (self.state == State::Empty || is_anonymous) {
            return Ok(());
        }
        self.check(claim)?;
        (is_producer || self.state != State::CompletingRebalance)
            .then_some(())
            .ok_or(GroupError::RebalanceInProgress)
    }

    /// Consumers whose subscriptions cannot be read may be reading anything.
    fn is_subscribed_to(&self, topic: &str) -> bool {
        self.subscriptions
            .as_ref()
            .map_or(self.protocol_type == CONSUMER, |topics| topics.contains(topic))
    }

    /// Erases what no client asked to have erased. What fails is tried again at the next expiry.
    fn tidy(&self, mut doomed: BTreeSet<OffsetKey>, with_group: bool, context: &mut Context) {
        if !doomed.is_empty() {
            doomed = &doomed - &context.writes.keys_of(&self.id);
            doomed.retain(|key| !self.offsets.pending.has(key));
        }
        let _ = self.erase(doomed, with_group, Then::Nothing, context);
    }

    fn erase(
        &self,
        keys: BTreeSet<OffsetKey>,
        with_group: bool,
        then: Then,
        context: &mut Context,
    ) -> Result<(), GroupError> {
        let offsets = keys
            .into_iter()
            .map(|key| (record::encode_offset(&self.id, &key, None), Change::Offset(key, None)));
        let group = with_group.then(|| {
            (
                record::encode_group_tombstone(&self.id),
                Change::Forget { generation: self.generation },
            )
        });
        context.write_in_parts(&self.id, offsets.chain(group), then)
    }
}
