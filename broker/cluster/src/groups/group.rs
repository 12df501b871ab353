//! One group: its state, its members' sessions, and the rebalances that take it from one generation
//! to the next. A request that waits is answered whenever its member goes, for whatever reason.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use weirlog_records::Timestamp;

use super::members::{Member, Members};
use super::offsets::Offsets;
use super::record::{self, StoredGroup};
use super::writes::Then;
use super::{
    Answer, Claim, Context, Description, ENTRY_BYTES, Event, GroupError, JoinRefusal, Joined, State,
};

/// What a group costs with nothing in it, the first nodes of its maps included.
pub(super) const BYTES: usize = 2048;
/// The protocol type whose metadata names the topics that a member reads.
pub(super) const CONSUMER: &str = "consumer";
/// How soon a group tries again to store itself, or to find a member that can lead it.
const RETRY_MS: u64 = 1000;

pub(super) struct Group {
    pub id: Arc<str>,
    pub state: State,
    /// When it last changed state.
    pub since: Option<Timestamp>,
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: Option<String>,
    pub leader: Option<String>,
    pub members: Members,
    /// The ids that were handed out and have yet to come back, each with when it lapses.
    pending: BTreeMap<String, u64>,
    pending_bytes: usize,
    /// The topics that its consumers read, if that is known.
    pub subscriptions: Option<BTreeSet<String>>,
    subscriptions_bytes: usize,
    pub offsets: Offsets,
    /// Set while the first rebalance waits for more members.
    pub gathering: Option<Gathering>,
    /// Whether this generation's assignment is on its way to the log.
    pub is_assigning: bool,
    /// When the members must have joined or, once they have, synced.
    deadline_ms: Option<u64>,
    save_at_ms: Option<u64>,
    /// No later than the first of all its deadlines. A heartbeat leaves it alone.
    pub alarm_ms: Option<u64>,
    /// Set when nothing is left of it.
    pub is_gone: bool,
}

pub(super) struct Gathering {
    pub has_newcomer: bool,
    /// By how much the wait may still be drawn out.
    remaining_ms: u64,
}

impl Group {
    pub fn new(id: Arc<str>) -> Group {
        Group {
            id,
            state: State::Empty,
            since: None,
            generation: 0,
            protocol_type: String::new(),
            protocol: None,
            leader: None,
            members: Members::default(),
            pending: BTreeMap::new(),
            pending_bytes: 0,
            subscriptions: None,
            subscriptions_bytes: 0,
            offsets: Offsets::default(),
            gathering: None,
            is_assigning: false,
            deadline_ms: None,
            save_at_ms: None,
            alarm_ms: None,
            is_gone: false,
        }
    }

    pub fn weight_bytes(&self) -> usize {
        let names = self.id.len() + self.protocol_type.len() + self.subscriptions_bytes;
        BYTES
            + names
            + self.pending_bytes
            + self.members.weight_bytes()
            + self.offsets.weight_bytes()
    }

    /// Becomes what a record says.
    pub fn restore(&mut self, stored: StoredGroup) {
        self.members = Members::default();
        stored.members.into_iter().for_each(|(id, member)| self.members.insert(id, member));
        self.state = if self.members.is_empty() { State::Empty } else { State::Stable };
        (self.since, self.generation) = (stored.since, stored.generation);
        (self.protocol_type, self.protocol) = (stored.protocol_type, stored.protocol);
        self.leader = stored.leader;
    }

    /// Follows its tombstone. Offsets that came after that keep it, as a group that never had members.
    pub fn forget(&mut self, has_writes: bool) {
        let offsets = std::mem::take(&mut self.offsets);
        let is_gone = offsets.is_empty() && !has_writes;
        *self = Group { offsets, is_gone, ..Group::new(self.id.clone()) };
    }

    pub fn resume(&mut self, context: &mut Context) {
        self.read_subscriptions();
        for id in self.members.ids_where(|_| true) {
            self.renew_session(&id, context);
        }
        if self.members.len() > context.config.group_max_size {
            self.rebalance(context);
        }
    }

    pub fn describe(&self) -> Description {
        let protocol = self.protocol.as_deref().filter(|_| self.state == State::Stable);
        Description {
            state: self.state,
            protocol_type: self.protocol_type.clone(),
            protocol: protocol.unwrap_or_default().to_owned(),
            members: self.members.iter().map(|(id, member)| member.summary(id, protocol)).collect(),
        }
    }

    /// Whether the claim is that of a member of this generation.
    pub fn check(&self, claim: Claim<'_>) -> Result<(), GroupError> {
        self.members.check(claim)?;
        (claim.generation == self.generation).then_some(()).ok_or(GroupError::IllegalGeneration)
    }

    pub fn heartbeat(&mut self, claim: Claim<'_>, context: &mut Context) -> Result<(), GroupError> {
        self.check(claim)?;
        self.renew_session(claim.member_id, context);
        (self.state != State::PreparingRebalance)
            .then_some(())
            .ok_or(GroupError::RebalanceInProgress)
    }

    pub fn leave(
        &mut self,
        leaving: &[(&str, Option<&str>)],
        context: &mut Context,
    ) -> Vec<Result<(), GroupError>> {
        let members = self.members.len();
        let leave = |&(member_id, instance_id): &(&str, Option<&str>)| {
            let id = match (member_id, instance_id) {
                ("", Some(name)) => {
                    self.members.holder_of(name).ok_or(GroupError::UnknownMember)?
                }
                _ if self.is_pending(member_id) => member_id,
                _ => self
                    .members
                    .check(Claim { member_id, instance_id, generation: -1 })
                    .map(|()| member_id)?,
            };
            self.remove(&String::from(id), context);
            Ok(())
        };
        let outcomes: Vec<_> = leaving.iter().map(leave).collect();
        self.go_on(members, context);
        outcomes
    }

    /// Rebalances if a member has gone, and else ends a join that waits for nobody.
    fn go_on(&mut self, members_before: usize, context: &mut Context) {
        match self.members.len() < members_before {
            true => self.rebalance(context),
            false => self.end_join_if_all_came(context),
        }
    }

    pub fn tick(&mut self, context: &mut Context) {
        let now_ms = context.now.monotonic_ms;
        let is_due = |ms: &mut u64| *ms <= now_ms;
        let lapsed = self.pending.iter().filter(|(_, ms)| **ms <= now_ms).map(|(id, _)| id.clone());
        for id in lapsed.collect::<Vec<_>>() {
            self.remove(&id, context);
        }
        let members = self.members.len();
        for id in self.members.ids_where(|member| member.expires_ms.is_some_and(|ms| ms <= now_ms))
        {
            match self.members.get_mut(&id) {
                Some(it) if !it.is_new && it.join_ticket().or(it.syncing).is_some() => {
                    it.expires_ms = None
                }
                _ => self.time_out(id, context),
            }
        }
        self.go_on(members, context);
        if self.deadline_ms.take_if(is_due).is_some() {
            self.end_phase(context);
        }
        if self.save_at_ms.take_if(is_due).is_some() {
            self.save(context);
        }
        let sessions = self.members.iter().filter_map(|(_, member)| member.expires_ms);
        let others = self.pending.values().copied().chain(self.deadline_ms).chain(self.save_at_ms);
        self.alarm_ms = sessions.chain(others).min();
    }

    pub fn is_pending(&self, id: &str) -> bool {
        self.pending.contains_key(id)
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Keeps a place for a member that will come back with this id.
    pub fn expect(&mut self, id: String, until_ms: u64) {
        self.pending_bytes += ENTRY_BYTES + id.len();
        self.pending.insert(id, until_ms);
        self.wake_by(until_ms);
    }

    pub fn renew_session(&mut self, id: &str, context: &Context) {
        let Some(member) = self.members.get_mut(id) else { return };
        let expires_ms = context.after(member.profile().session_timeout_ms.max(0) as u64);
        member.expires_ms = Some(expires_ms);
        self.wake_by(expires_ms);
    }

    pub fn wake_by(&mut self, ms: u64) {
        self.alarm_ms = Some(self.alarm_ms.map_or(ms, |alarm_ms| alarm_ms.min(ms)));
    }

    /// Removes a member, or the place that is kept for one.
    pub fn remove(&mut self, id: &str, context: &mut Context) {
        if self.pending.remove(id).is_some() {
            self.pending_bytes -= ENTRY_BYTES + id.len();
        }
        if let Some(member) = self.members.remove(id) {
            dismiss(&member, GroupError::UnknownMember.into(), context);
        }
        if self.leader.as_deref() == Some(id) {
            self.leader = self.members.iter().next().map(|(id, _)| id.clone());
        }
    }

    /// Starts a rebalance, or ends the one under way if it waits for nobody.
    pub fn rebalance(&mut self, context: &mut Context) {
        let timeout_ms = || self.members.rebalance_timeout_ms();
        match self.state {
            State::PreparingRebalance => return self.end_join_if_all_came(context),
            State::Empty => {
                let delay_ms = context.config.group_initial_rebalance_delay_ms;
                let remaining_ms = timeout_ms().saturating_sub(delay_ms);
                self.gathering = Some(Gathering { has_newcomer: false, remaining_ms });
                self.set_deadline(context.after(delay_ms));
            }
            State::Stable => self.set_deadline(context.after(timeout_ms())),
            State::CompletingRebalance => {
                self.set_deadline(context.after(timeout_ms()));
                self.members.assign(BTreeMap::new());
                self.answer_syncs(Err(GroupError::RebalanceInProgress), context);
            }
        }
        self.enter(State::PreparingRebalance, context);
        self.end_join_if_all_came(context);
    }

    pub fn end_join_if_all_came(&mut self, context: &mut Context) {
        let has_all = self.members.joining() == self.members.len() && self.pending.is_empty();
        if self.state == State::PreparingRebalance && self.gathering.is_none() && has_all {
            self.end_join(context);
        }
    }

    pub fn enter(&mut self, state: State, context: &Context) {
        (self.state, self.since, self.is_assigning) = (state, Some(context.now.wall), false);
    }

    /// What a member is told of this generation.
    pub fn joined(&self, id: &str) -> Joined {
        let is_leader = self.leader.as_deref() == Some(id);
        let members = self.members.iter().take_while(|_| is_leader);
        Joined {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().unwrap_or_default(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.to_owned(),
            members: members.map(|(id, it)| it.summary(id, self.protocol.as_deref())).collect(),
            skip_assignment: false,
        }
    }

    pub fn answer_join(
        &mut self,
        id: &str,
        answer: Result<Joined, JoinRefusal>,
        context: &mut Context,
    ) {
        if let Some(ticket) = self.members.take_join_ticket(id) {
            context.answer(ticket, Answer::Join(answer));
            self.renew_session(id, context);
        }
    }

    /// Its record, with these assignments in place of the members' own.
    pub fn record(&self, assignments: Option<&BTreeMap<String, Bytes>>) -> Vec<u8> {
        record::encode_group(self, assignments)
    }

    /// Has the group stored in a while, as the log is behind it.
    pub fn save_later(&mut self, context: &Context) {
        self.save_at_ms = Some(context.after(RETRY_MS));
        self.wake_by(context.after(RETRY_MS));
    }

    pub fn read_subscriptions(&mut self) {
        let protocol = self.protocol.as_deref().unwrap_or_default();
        let topics = self.members.iter().try_fold(BTreeSet::new(), |mut topics, (_, member)| {
            topics.extend(record::subscribed_topics(&member.metadata(protocol))?);
            Some(topics)
        });
        self.subscriptions = topics.filter(|_| self.protocol_type == CONSUMER);
        let weights =
            self.subscriptions.iter().flatten().map(|topic| size_of::<String>() + topic.len());
        self.subscriptions_bytes = weights.sum();
    }

    /// A rebalance stores the group when it ends, so there is nothing to do during one.
    fn save(&mut self, context: &mut Context) {
        if matches!(self.state, State::Empty | State::Stable) {
            // If it is too large, that has been noticed, and trying again would not help.
            let _ = context.write(&self.id, vec![self.record(None)], Vec::new(), Then::Insist);
        }
    }

    fn set_deadline(&mut self, ms: u64) {
        self.deadline_ms = Some(ms);
        self.wake_by(ms);
    }

    fn time_out(&mut self, id: String, context: &mut Context) {
        self.remove(&id, context);
        context.notice(&self.id, Event::TimedOut(id));
    }

    /// Goes on without those that have not joined, or synced, in time.
    fn end_phase(&mut self, context: &mut Context) {
        if self.state != State::PreparingRebalance {
            let late = self.members.ids_where(|member| member.owes_sync);
            if !late.is_empty() {
                late.into_iter().for_each(|id| self.time_out(id, context));
                self.rebalance(context);
            }
            return;
        }
        match self.gathering.take() {
            Some(Gathering { has_newcomer: true, remaining_ms: left_ms @ 1.. }) => {
                let delay_ms = context.config.group_initial_rebalance_delay_ms.min(left_ms);
                let remaining_ms = left_ms - delay_ms;
                self.gathering = Some(Gathering { has_newcomer: false, remaining_ms });
                self.set_deadline(context.after(delay_ms));
            }
            _ => self.end_join(context),
        }
    }

    /// Begins the next generation. A static member that has not joined stays until its session ends.
    fn end_join(&mut self, context: &mut Context) {
        let is_late =
            |it: &Member| it.join_ticket().is_none() && it.profile().instance_id.is_none();
        for id in self.members.ids_where(is_late) {
            self.time_out(id, context);
        }
        let present = self.members.ids_where(|member| member.join_ticket().is_some());
        let timeout_ms = self.members.rebalance_timeout_ms();
        if present.is_empty() && !self.members.is_empty() {
            return self.set_deadline(context.after(timeout_ms.max(RETRY_MS)));
        }
        self.leader =
            self.leader.take().filter(|id| present.contains(id)).or(present.first().cloned());
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.leader.as_ref().and_then(|leader| self.members.vote(leader));
        self.read_subscriptions();
        if self.members.is_empty() {
            self.deadline_ms = None;
            self.enter(State::Empty, context);
            context.notice(&self.id, Event::Rebalanced { generation: self.generation, members: 0 });
            return self.save(context);
        }
        self.enter(State::CompletingRebalance, context);
        self.set_deadline(context.after(timeout_ms));
        for id in self.members.ids_where(|_| true) {
            self.answer_join(&id, Ok(self.joined(&id)), context);
            self.renew_session(&id, context);
            if let Some(member) = self.members.get_mut(&id) {
                (member.is_new, member.owes_sync) = (false, true);
            }
        }
    }
}

/// Refuses whatever a member has waiting.
pub(super) fn dismiss(member: &Member, refusal: JoinRefusal, context: &mut Context) {
    if let Some(ticket) = member.syncing {
        context.answer(ticket, Answer::Sync(Err(refusal.error)));
    }
    if let Some(ticket) = member.join_ticket() {
        context.answer(ticket, Answer::Join(Err(refusal)));
    }
}
