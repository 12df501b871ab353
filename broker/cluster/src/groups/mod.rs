//! Consumer groups, on Kafka's classic protocol.
//!
//! [`Groups`] holds the groups of one partition of the offsets topic. Requests and the time go in;
//! batches to append and answers come out. An offset counts, and an assignment is handed out, only
//! once its record is committed, so a write that fails leaves nothing to undo.

mod group;
mod join;
mod machine;
mod members;
mod messages;
mod offsets;
mod pending;
mod record;
mod sync;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirlog_records::{ProducerId, TopicId};

use self::group::Group;
pub use self::messages::*;
use self::writes::{Then, Writes};
use crate::coordination::fields::MAX_STRING_BYTES;
use crate::coordination::{Decision, Ticket, Time};
use crate::settings::NodeConfig;

/// The compacted topic that holds every group's offsets and members.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// What a group, member or offset is taken to cost beside its strings and bytes.
const ENTRY_BYTES: usize = 256;

/// The groups of one partition of the offsets topic, as its leader has them.
pub struct Groups {
    groups: BTreeMap<Arc<str>, Group>,
    /// When to look at each group that waits for anything.
    alarms: BTreeSet<(u64, Arc<str>)>,
    /// The groups that each open transaction has offsets for.
    transactions: BTreeMap<ProducerId, BTreeSet<Arc<str>>>,
    /// When to look for expired offsets, if there are groups.
    next_expiry_ms: u64,
    weight_bytes: usize,
    context: Context,
}

/// What a group sees of the world, and where it leaves what it has to say.
struct Context {
    config: NodeConfig,
    now: Time,
    room_bytes: usize,
    writes: Writes,
    outputs: Vec<Output>,
}

impl Context {
    fn after(&self, delay_ms: u64) -> u64 {
        self.now.monotonic_ms.saturating_add(delay_ms)
    }

    fn answer(&mut self, ticket: Ticket, answer: Answer) {
        self.outputs.push(Output::Answer(ticket, answer));
    }

    fn notice(&mut self, group: &Arc<str>, event: Event) {
        self.outputs.push(Output::Notice(group.clone(), event));
    }

    /// Refuses to grow past the node's memory for groups.
    fn check_room(&mut self, group: &Arc<str>, more_bytes: usize) -> Result<(), GroupError> {
        if more_bytes > self.room_bytes {
            self.notice(group, Event::OutOfMemory);
            return Err(GroupError::Unavailable);
        }
        Ok(())
    }
}

impl Groups {
    /// No groups yet.
    pub fn new(config: NodeConfig) -> Groups {
        let context = Context {
            config,
            now: Time::default(),
            room_bytes: usize::MAX,
            writes: Writes::new(),
            outputs: Vec::new(),
        };
        let (groups, alarms, transactions) = Default::default();
        Groups { groups, alarms, transactions, next_expiry_ms: 0, weight_bytes: 0, context }
    }

    /// JoinGroup. `ticket` gets an [`Answer::Join`].
    pub fn join(&mut self, group: &str, join: Join, ticket: Ticket, now: Time) {
        let member_id = join.member_id.clone();
        let exists = match member_id.is_empty() {
            true => self.create_within_bounds(group, now),
            false => Ok(()),
        };
        let outcome = exists.map_err(JoinRefusal::from).and_then(|()| {
            self.with(group, now, |group, context| group.join(join, ticket, context))
                .unwrap_or(Err(JoinRefusal { error: GroupError::UnknownMember, member_id }))
        });
        if let Err(refusal) = outcome {
            self.context.answer(ticket, Answer::Join(Err(refusal)));
        }
    }

    /// SyncGroup. `ticket` gets an [`Answer::Sync`].
    pub fn sync(&mut self, group: &str, sync: Sync<'_>, ticket: Ticket, now: Time) {
        let outcome = self.with(group, now, |group, context| group.sync(sync, ticket, context));
        if let Err(error) = outcome.unwrap_or(Err(GroupError::UnknownMember)) {
            self.context.answer(ticket, Answer::Sync(Err(error)));
        }
    }

    /// Heartbeat.
    pub fn heartbeat(
        &mut self,
        group: &str,
        claim: Claim<'_>,
        now: Time,
    ) -> Result<(), GroupError> {
        self.with(group, now, |group, context| group.heartbeat(claim, context))
            .unwrap_or(Err(GroupError::UnknownMember))
    }

    /// LeaveGroup, for members named by their id, their instance id or both.
    pub fn leave(
        &mut self,
        group: &str,
        leaving: &[(&str, Option<&str>)],
        now: Time,
    ) -> Vec<Result<(), GroupError>> {
        self.with(group, now, |group, context| group.leave(leaving, context))
            .unwrap_or_else(|| vec![Err(GroupError::UnknownMember); leaving.len()])
    }

    /// OffsetCommit. Gives whether each offset was taken; `ticket` then gets an [`Answer::Write`]
    /// that tells whether those were stored.
    pub fn commit(
        &mut self,
        group: &str,
        commit: Commit<'_>,
        ticket: Ticket,
        now: Time,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        if commit.claim.generation < 0 {
            self.create_within_bounds(group, now)?;
        }
        self.with(group, now, |group, context| group.commit(commit, ticket, context))
            .unwrap_or(Err(GroupError::NotFound))
    }

    /// Has a transaction's marker written, in its turn among the offsets. `ticket` gets an [`Answer::Write`].
    pub fn end_transaction(&mut self, decision: Decision, ticket: Ticket, now: Time) {
        self.context.now = now;
        self.context.write_marker(decision, ticket);
    }

    /// Whether an open transaction may yet change a group's offset for a partition.
    pub fn is_unstable(&self, group: &str, key: &OffsetKey) -> bool {
        self.groups.get(group).is_some_and(|group| group.offsets.pending.has(key))
    }

    /// The offset that a group has committed for a partition.
    pub fn offset(&self, group: &str, key: &OffsetKey) -> Option<&Committed> {
        self.groups.get(group)?.offsets.get(key)
    }

    /// All that a group has committed, by topic and partition.
    pub fn offsets(&self, group: &str) -> impl Iterator<Item = (&OffsetKey, &Committed)> {
        self.groups.get(group).into_iter().flat_map(|group| group.offsets.iter())
    }

    /// OffsetDelete. It answers as [`Groups::commit`] does.
    pub fn delete_offsets(
        &mut self,
        group: &str,
        keys: Vec<OffsetKey>,
        ticket: Ticket,
        now: Time,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.with(group, now, |group, context| group.delete_offsets(keys, ticket, context))
            .unwrap_or(Err(GroupError::NotFound))
    }

    /// DeleteGroups, for one group. Unless it is refused, `ticket` gets an [`Answer::Write`].
    pub fn delete(&mut self, group: &str, ticket: Ticket, now: Time) -> Result<(), GroupError> {
        self.with(group, now, |group, context| group.delete(ticket, context))
            .unwrap_or(Err(GroupError::NotFound))
    }

    /// Every group, by id, with its state and protocol type.
    pub fn list(&self) -> impl Iterator<Item = (&str, State, &str)> {
        self.groups.iter().map(|(id, group)| (&**id, group.state, &*group.protocol_type))
    }

    /// DescribeGroups, for one group.
    pub fn describe(&self, group: &str) -> Option<Description> {
        self.groups.get(group).map(Group::describe)
    }

    /// Removes the offsets of topics that are gone.
    pub fn drop_deleted(&mut self, was_deleted: impl Fn(TopicId) -> bool, now: Time) {
        self.with_each(now, |group, context| group.drop_deleted(&was_deleted, context));
    }

    /// Acts on all that has run out: writes, sessions, rebalances and offsets.
    pub fn tick(&mut self, was_deleted: impl Fn(TopicId) -> bool, now: Time) {
        for (group, then) in self.context.writes.time_out(now.monotonic_ms) {
            self.conclude(&group, then, Err(GroupError::Unavailable), now);
        }
        let is_due = |(ms, _): &&(u64, Arc<str>)| *ms <= now.monotonic_ms;
        let due: Vec<_> = self.alarms.iter().take_while(is_due).map(|(_, id)| id.clone()).collect();
        for group in due {
            self.with(&group, now, Group::tick);
        }
        if self.next_expiry_ms <= now.monotonic_ms {
            self.with_each(now, |group, context| group.expire(&was_deleted, context));
            self.next_expiry_ms =
                now.monotonic_ms + self.context.config.offsets_retention_check_interval_ms;
        }
    }

    /// The answers and notices since the last call.
    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.context.outputs)
    }

    fn conclude(&mut self, group: &str, then: Then, outcome: Result<(), GroupError>, now: Time) {
        if let Then::Answer(ticket) = then {
            return self.context.answer(ticket, Answer::Write(outcome));
        }
        self.with(group, now, |group, context| match then {
            Then::Assign { generation, assignments } => {
                group.assigned(generation, assignments, outcome, context)
            }
            Then::Admit(joined) => group.admitted(joined, outcome, context),
            Then::Insist if outcome.is_err() => group.save_later(context),
            Then::Insist | Then::Nothing | Then::Answer(_) => {}
        });
    }

    fn create_within_bounds(&mut self, id: &str, now: Time) -> Result<(), GroupError> {
        if self.groups.contains_key(id) {
            return Ok(());
        }
        if id.len() > MAX_STRING_BYTES {
            return Err(GroupError::InvalidGroupId);
        }
        self.context.check_room(&id.into(), group::BYTES + id.len())?;
        if self.groups.is_empty() {
            self.next_expiry_ms =
                now.monotonic_ms + self.context.config.offsets_retention_check_interval_ms;
        }
        self.create(id);
        Ok(())
    }

    fn create(&mut self, id: &str) {
        if !self.groups.contains_key(id) {
            let group = Group::new(id.into());
            self.weight_bytes += group.weight_bytes();
            self.groups.insert(group.id.clone(), group);
        }
    }

    /// The one way to change a group, which keeps the alarms and the weight in step with it.
    fn with<T>(
        &mut self,
        id: &str,
        now: Time,
        change: impl FnOnce(&mut Group, &mut Context) -> T,
    ) -> Option<T> {
        self.context.now = now;
        let group = self.groups.get_mut(id)?;
        let (alarm_ms, weight_bytes) = (group.alarm_ms, group.weight_bytes());
        let outcome = change(group, &mut self.context);
        let is_gone = std::mem::take(&mut group.is_gone);
        if is_gone {
            group.alarm_ms = None;
        }
        if group.alarm_ms != alarm_ms {
            if let Some(ms) = alarm_ms {
                self.alarms.remove(&(ms, group.id.clone()));
            }
            self.alarms.extend(group.alarm_ms.map(|ms| (ms, group.id.clone())));
        }
        self.weight_bytes -= weight_bytes;
        match is_gone {
            true => drop(self.groups.remove(id)),
            false => self.weight_bytes += group.weight_bytes(),
        }
        Some(outcome)
    }

    fn with_each(&mut self, now: Time, change: impl Fn(&mut Group, &mut Context)) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.with(&id, now, &change);
        }
    }
}
