//! The second half of a rebalance: the leader's assignment is stored, and only then handed out.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::group::Group;
use super::writes::Then;
use super::{Answer, Context, Event, GroupError, State, Sync, Synced, Ticket};

impl Group {
    /// Unless it refuses, `ticket` is answered now or later.
    pub fn sync(
        &mut self,
        sync: Sync<'_>,
        ticket: Ticket,
        context: &mut Context,
    ) -> Result<(), GroupError> {
        let id = sync.claim.member_id;
        self.check(sync.claim)?;
        if sync.protocol_type.is_some_and(|claimed| claimed != self.protocol_type)
            || sync
                .protocol
                .zip(self.protocol.as_deref())
                .is_some_and(|(claimed, own)| claimed != own)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        if self.state == State::PreparingRebalance {
            return Err(GroupError::RebalanceInProgress);
        }
        let member = self.members.get_mut(id).ok_or(GroupError::UnknownMember)?;
        member.owes_sync = false;
        if let Some(earlier) = member.syncing.replace(ticket) {
            context.answer(earlier, Answer::Sync(Err(GroupError::RebalanceInProgress)));
        }
        if self.state == State::Stable {
            self.answer_sync(id, Ok(()), context);
        } else if self.leader.as_deref() == Some(id) && !self.is_assigning {
            self.assign(&sync.assignments, context);
        }
        Ok(())
    }

    /// Hands out an assignment that the log now has, or starts over if the log refused it.
    pub fn assigned(
        &mut self,
        generation: i32,
        assignments: BTreeMap<String, Bytes>,
        outcome: Result<(), GroupError>,
        context: &mut Context,
    ) {
        if self.state != State::CompletingRebalance || self.generation != generation {
            return;
        }
        if outcome.is_err() {
            self.answer_syncs(outcome, context);
            return self.rebalance(context);
        }
        self.members.assign(assignments);
        self.enter(State::Stable, context);
        self.answer_syncs(Ok(()), context);
        context.notice(&self.id, Event::Rebalanced { generation, members: self.members.len() });
    }

    pub fn answer_syncs(&mut self, outcome: Result<(), GroupError>, context: &mut Context) {
        for id in self.members.ids_where(|member| member.syncing.is_some()) {
            self.answer_sync(&id, outcome, context);
        }
    }

    fn assign(&mut self, shares: &[(&str, &[u8])], context: &mut Context) {
        let shares = shares.iter().filter(|(id, _)| self.members.get(id).is_some());
        let assignments: BTreeMap<_, _> =
            shares.map(|(id, share)| (id.to_string(), Bytes::copy_from_slice(share))).collect();
        let (generation, record) = (self.generation, self.record(Some(&assignments)));
        self.is_assigning = true;
        // As much as the members weigh is always allowed, so that a full coordinator still rebalances.
        let held_bytes = self.members.weight_bytes();
        let more_bytes =
            assignments.values().map(Bytes::len).sum::<usize>().saturating_sub(held_bytes);
        let then = Then::Assign { generation, assignments };
        let room = context.check_room(&self.id, more_bytes);
        if let Err(error) =
            room.and_then(|()| context.write(&self.id, vec![record], Vec::new(), then))
        {
            self.assigned(generation, BTreeMap::new(), Err(error), context);
        }
    }

    fn answer_sync(&mut self, id: &str, outcome: Result<(), GroupError>, context: &mut Context) {
        let Some(member) = self.members.get_mut(id) else { return };
        let Some(ticket) = member.syncing.take() else { return };
        let synced = outcome.map(|()| Synced {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().unwrap_or_default(),
            assignment: member.assignment().clone(),
        });
        context.answer(ticket, Answer::Sync(synced));
        self.renew_session(id, context);
    }
}
