//! Who may join a group, and whether that takes a rebalance.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::group::{Group, dismiss};
use super::members::Member;
use super::writes::Then;
use super::{
    Answer, Claim, Context, Event, GroupError, Join, JoinRefusal, Joined, MAX_STRING_BYTES,
    Profile, State, Ticket,
};

/// How long a new member may wait for its first generation. Its client may be long gone.
const NEW_MEMBER_TIMEOUT_MS: u64 = 5 * 60 * 1000;
/// How many ids a group may have handed out that have not come back.
const MAX_PENDING: usize = 10_000;
/// How much of a client's or an instance's id goes into a member's.
const MAX_PREFIX_CHARS: usize = 1000;

impl Group {
    /// Unless it refuses, `ticket` is answered now or later.
    pub fn join(
        &mut self,
        mut join: Join,
        ticket: Ticket,
        context: &mut Context,
    ) -> Result<(), JoinRefusal> {
        let mut seen = BTreeSet::new();
        join.profile.protocols.retain(|(name, _)| seen.insert(name.clone()));
        let instance_id = join.profile.instance_id.as_ref();
        let names = [&join.protocol_type, &join.profile.client_id].into_iter().chain(instance_id);
        if names.chain(&seen).any(|name| name.len() > MAX_STRING_BYTES) {
            return Err(GroupError::InvalidRequest.into());
        }
        let holder = instance_id.and_then(|name| self.members.holder_of(name)).cloned();
        let known_id =
            holder.as_ref().filter(|_| join.member_id.is_empty()).unwrap_or(&join.member_id);
        if !self.has_place_for(known_id, context.config.group_max_size) {
            self.remove(&join.member_id, context);
            self.end_join_if_all_came(context);
            return Err(GroupError::MaxSizeReached.into());
        }
        if !self.can_agree_with(&join) {
            let error = GroupError::InconsistentProtocol;
            return Err(JoinRefusal { error, member_id: join.member_id });
        }
        let sizes = join.profile.protocols.iter().map(|(_, metadata)| metadata.len());
        context.check_fits(&self.id, sizes.max().unwrap_or(0))?;
        let held_bytes = self.members.get(known_id).map_or(0, |it| it.profile().weight_bytes());
        context.check_room(&self.id, join.profile.weight_bytes().saturating_sub(held_bytes))?;

        if !join.member_id.is_empty() {
            return self.join_again(join, ticket, context);
        }
        let prefix = instance_id.unwrap_or(&join.profile.client_id).chars().take(MAX_PREFIX_CHARS);
        let id = format!("{}-{}", prefix.collect::<String>(), join.nonce);
        match holder {
            Some(holder) => self.take_over(holder, id, join, ticket, context),
            None if instance_id.is_some() || !join.takes_member_id => {
                self.add(id, join, ticket, context)
            }
            None if self.pending() >= MAX_PENDING => {
                context.notice(&self.id, Event::TooManyPending);
                return Err(GroupError::Unavailable.into());
            }
            None => {
                self.expect(
                    id.clone(),
                    context.after(join.profile.session_timeout_ms.max(0) as u64),
                );
                return Err(JoinRefusal { error: GroupError::MemberIdRequired, member_id: id });
            }
        }
        Ok(())
    }

    /// Answers a static member that took over an instance, now that the log has it or has refused.
    pub fn admitted(
        &mut self,
        joined: Joined,
        outcome: Result<(), GroupError>,
        context: &mut Context,
    ) {
        if outcome.is_err() {
            self.save_later(context);
        }
        // Otherwise a rebalance has begun, and answers it.
        if self.state == State::Stable && self.generation == joined.generation {
            let id = joined.member_id.clone();
            self.answer_join(&id, outcome.map(|()| joined).map_err(JoinRefusal::from), context);
        }
    }

    /// During a rebalance only those that have joined count, so a group that is too large shrinks.
    fn has_place_for(&self, id: &str, max_size: usize) -> bool {
        let member = self.members.get(id);
        match self.state {
            State::Empty => true,
            State::PreparingRebalance => {
                member.and_then(Member::join_ticket).is_some() || self.members.joining() < max_size
            }
            State::CompletingRebalance | State::Stable => {
                member.is_some() || self.members.len() < max_size
            }
        }
    }

    fn can_agree_with(&self, Join { protocol_type, profile, .. }: &Join) -> bool {
        let has_type = match self.state {
            State::Empty => !protocol_type.is_empty(),
            _ => *protocol_type == self.protocol_type,
        };
        has_type && profile.protocols.iter().any(|(name, _)| self.members.all_speak(name))
    }

    fn add(&mut self, id: String, join: Join, ticket: Ticket, context: &mut Context) {
        let mut member =
            Member::new(Profile::default(), Bytes::new()).joining(join.profile, ticket);
        let expires_ms = context.after(NEW_MEMBER_TIMEOUT_MS);
        (member.is_new, member.expires_ms) = (true, Some(expires_ms));
        self.wake_by(expires_ms);
        if let Some(gathering) = &mut self.gathering {
            gathering.has_newcomer = true;
        }
        self.protocol_type = join.protocol_type;
        self.leader.get_or_insert_with(|| id.clone());
        self.members.insert(id, member);
        self.rebalance(context);
    }

    fn join_again(
        &mut self,
        join: Join,
        ticket: Ticket,
        context: &mut Context,
    ) -> Result<(), JoinRefusal> {
        let (id, instance_id) = (join.member_id.clone(), join.profile.instance_id.as_deref());
        if self.is_pending(&id) {
            if instance_id.is_some() {
                return Err(GroupError::InvalidRequest.into());
            }
            self.remove(&id, context);
            self.add(id, join, ticket, context);
            return Ok(());
        }
        if let Err(error) =
            self.members.check(Claim { member_id: &id, instance_id, generation: -1 })
        {
            return Err(JoinRefusal { error, member_id: id });
        }
        let is_same = self
            .members
            .get(&id)
            .is_some_and(|it| it.profile().protocols == join.profile.protocols);
        // A leader joins again to have the partitions assigned afresh, as when a topic has grown.
        let is_follower = self.leader.as_ref() != Some(&id);
        if is_same
            && (self.state == State::CompletingRebalance
                || self.state == State::Stable && is_follower)
        {
            context.answer(ticket, Answer::Join(Ok(self.joined(&id))));
        } else if let Some(member) = self.members.remove(&id) {
            if let Some(earlier) = member.join_ticket() {
                let refusal =
                    JoinRefusal { error: GroupError::RebalanceInProgress, member_id: id.clone() };
                context.answer(earlier, Answer::Join(Err(refusal)));
            }
            let instance_id = member.profile().instance_id.clone();
            self.members
                .insert(id, member.joining(Profile { instance_id, ..join.profile }, ticket));
            self.rebalance(context);
        }
        Ok(())
    }

    /// Gives a static member's place to its successor. A stable group goes on as it is, unless the
    /// vote would now choose another protocol.
    fn take_over(
        &mut self,
        old_id: String,
        id: String,
        join: Join,
        ticket: Ticket,
        context: &mut Context,
    ) {
        let Some(mut member) = self.members.remove(&old_id) else { return };
        let old_leader = self.leader.clone().unwrap_or_default();
        let is_leader = old_leader == old_id;
        dismiss(
            &member,
            JoinRefusal { error: GroupError::FencedInstance, member_id: old_id },
            context,
        );
        (member.syncing, member.is_new) = (None, false);
        self.members.insert(id.clone(), member.joining(join.profile, ticket));
        self.renew_session(&id, context);
        if is_leader {
            self.leader = Some(id.clone());
        }
        let vote = || self.leader.as_ref().and_then(|leader| self.members.vote(leader));
        if self.state != State::Stable || vote() != self.protocol {
            return self.rebalance(context);
        }
        self.read_subscriptions();
        let joined = match join.can_skip_assignment {
            true => Joined { skip_assignment: is_leader, ..self.joined(&id) },
            // An older client would assign if it knew that it leads, and a stable group would ignore that.
            false => Joined { leader: old_leader, members: Vec::new(), ..self.joined(&id) },
        };
        if let Err(error) =
            context.write(&self.id, vec![self.record(None)], Vec::new(), Then::Admit(joined))
        {
            self.answer_join(&id, Err(error.into()), context);
        }
    }
}
