//! What the leader does on request. It never changes the voters to a set of which no majority answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::errors::{ClientWriteError, RaftError};
use openraft::{BasicNode, ChangeMembers, Instant as _, ReadPolicy};
use tokio::sync::MutexGuard;
use weirlog_records::NodeId;

use crate::Error;
use crate::local::{Local, Metrics, leads};
use crate::message::{Answer, Ask, Contact, Join, Request, Status};
use crate::seat::{self, Seat};
use crate::types::{Membership, Proposal, Reply, Types};
use crate::upkeep::LEASE;

/// How long a node is given to catch up, or to show that it is alive.
const CATCH_UP: Duration = Duration::from_secs(2);

const HAND_OVER: Duration = Duration::from_secs(1);

impl Local {
    /// [`Error::NotLeader`] means that nothing was appended.
    pub(crate) async fn lead(&self, ask: Ask) -> Result<Answer, Error> {
        let index = match ask {
            Ask::Propose(proposal) => return self.replicate(proposal).await,
            Ask::CommitIndex => match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
                Ok(read) => Some(read.index()),
                Err(RaftError::Fatal(fatal)) => return Err(fatal.into()),
                Err(RaftError::APIError(_)) => return Err(Error::NotLeader),
            },
            Ask::SetVoter { node, is_voter } => {
                let (_turn, membership) = self.reseat().await?;
                let seats: BTreeSet<Seat> = seat::held_by(&membership, node).collect();
                let learner = seats.iter().find(|&&seat| !seat::votes(&membership, seat));
                match learner {
                    _ if seats.is_empty() => return Err(Error::NotMember(node)),
                    _ if !is_voter => self.demote(&membership, node).await?,
                    Some(&learner) => self.promote(&membership, learner).await?,
                    None => {}
                }
                self.look(membership_index)
            }
            Ask::Remove(node) => {
                let (_turn, membership) = self.reseat().await?;
                self.demote(&membership, node).await?;
                self.unseat(seat::held_by(&membership, node).collect()).await?;
                self.look(membership_index)
            }
        };
        Ok(Answer { index, reply: Reply::Nothing })
    }

    pub(crate) async fn replicate(&self, proposal: Proposal) -> Result<Answer, Error> {
        let written = self.raft.client_write(proposal).await.map_err(write_failure)?;
        Ok(Answer { index: Some(written.log_id.index), reply: written.data })
    }

    /// Seats a node as it asks, in place of any earlier file of its own.
    pub(crate) async fn admit(&self, joiner: &Contact, join: Join) -> Result<(), Error> {
        let node = seat::node(joiner.seat);
        let (turn, membership) = self.reseat().await?;
        let recorded = membership.get_node(&joiner.seat);
        if recorded.is_none() && join.was_member {
            return Err(Error::NotMember(node));
        }
        let earlier: BTreeSet<Seat> =
            seat::held_by(&membership, node).filter(|&seat| seat != joiner.seat).collect();
        for &seat in &earlier {
            let holder = self.network.contact(seat, membership.get_node(&seat));
            let status = self.network.call::<Status>(&holder, Request::Status, LEASE).await;
            if seat == self.me() || status.is_ok_and(|status| status.seat == seat) {
                return Err(Error::NodeIdTaken { node, address: holder.address });
            }
        }
        let (voting, idle): (BTreeSet<Seat>, _) =
            earlier.iter().partition(|&&seat| seat::votes(&membership, seat));
        self.unseat(idle).await?;
        if recorded.is_none_or(|recorded| recorded.addr != joiner.address) {
            let seated = BTreeMap::from([(joiner.seat, BasicNode::new(&joiner.address))]);
            self.change(ChangeMembers::SetNodes(seated)).await?;
        }
        if !voting.is_empty() || join.wants_vote && !seat::votes(&membership, joiner.seat) {
            // Others may change the membership while this one catches up.
            drop(turn);
            self.await_catch_up(joiner.seat).await?;
            let (_turn, membership) = self.reseat().await?;
            self.promote(&membership, joiner.seat).await?;
        }
        Ok(())
    }

    /// Takes the turn to change the membership, and finishes a change that was cut short.
    pub(crate) async fn reseat(&self) -> Result<(MutexGuard<'_, ()>, Membership), Error> {
        let turn = self.reseating.lock().await;
        if !self.look(leads) {
            return Err(Error::NotLeader);
        }
        // Not from the metrics, which may not show the last turn's change yet.
        let current = || {
            self.raft.with_raft_state(|state| state.membership_state.effective().as_ref().clone())
        };
        let index = current().await?.log_id().map(|id| id.index);
        if !self.wait_for(CATCH_UP, |now| now.last_applied.map(|id| id.index) >= index).await? {
            return Err(Error::NotLeader);
        }
        if current().await?.get_joint_config().len() > 1 {
            self.change(ChangeMembers::AddVoterIds(BTreeSet::new())).await?;
        }
        Ok((turn, current().await?.membership().clone()))
    }

    /// Passes the lead to the voter that has most of the log.
    pub(crate) async fn hand_over(&self) -> Result<(), Error> {
        let heir = self.look(|now| {
            let voters = now.membership_config.voter_ids();
            let others = voters.filter(|&seat| seat != now.id && is_alive(now, seat));
            others.max_by_key(|&seat| (matched_index(now, seat), answered_at(now, seat)))
        });
        if let Some(heir) = heir {
            self.raft.trigger().transfer_leader(heir).await?;
            let is_done = |now: &Metrics| now.current_leader.is_some_and(|seat| seat != now.id);
            self.wait_for(HAND_OVER, is_done).await?;
        }
        Ok(())
    }

    async fn await_catch_up(&self, seat: Seat) -> Result<(), Error> {
        let wanted = self.look(|now| now.last_log_index);
        let has_caught_up =
            |now: &Metrics| is_alive(now, seat) && matched_index(now, seat) >= wanted;
        if !self.wait_for(CATCH_UP, has_caught_up).await? {
            return Err(Error::Behind(seat::node(seat)));
        }
        Ok(())
    }

    /// Gives a seat the vote, and drops its node's other seat.
    async fn promote(&self, membership: &Membership, heir: Seat) -> Result<(), Error> {
        let node = seat::node(heir);
        if membership.get_node(&heir).is_none() {
            return Err(Error::NotMember(node));
        }
        self.await_catch_up(heir).await?;
        let voters = voters_but(membership, node).chain([heir]).collect();
        self.await_majority(&voters).await?;
        self.change(ChangeMembers::ReplaceAllVoters(voters)).await?;
        self.unseat(seat::held_by(membership, node).filter(|&seat| seat != heir).collect()).await
    }

    async fn demote(&self, membership: &Membership, node: NodeId) -> Result<(), Error> {
        let voters: BTreeSet<Seat> = voters_but(membership, node).collect();
        if voters.is_empty() {
            return Err(Error::LastVoter(node));
        }
        if voters.len() == membership.voter_ids().count() {
            return Ok(());
        }
        self.await_majority(&voters).await?;
        if node == seat::node(self.me()) {
            // The asker tries again, at the next leader.
            self.hand_over().await?;
            return Err(Error::NotLeader);
        }
        self.change(ChangeMembers::ReplaceAllVoters(voters)).await
    }

    async fn await_majority(&self, voters: &BTreeSet<Seat>) -> Result<(), Error> {
        let alive = |now: &Metrics| voters.iter().filter(|&&seat| is_alive(now, seat)).count();
        if !self.wait_for(CATCH_UP, |now| alive(now) > voters.len() / 2).await? {
            return Err(Error::TooFewAlive { alive: self.look(alive), voters: voters.len() });
        }
        Ok(())
    }

    async fn unseat(&self, learners: BTreeSet<Seat>) -> Result<(), Error> {
        if learners.is_empty() {
            return Ok(());
        }
        self.change(ChangeMembers::RemoveNodes(learners)).await
    }

    /// Returns once the metrics show the change. A voter that it drops stays as a learner.
    async fn change(&self, change: ChangeMembers<Seat, BasicNode>) -> Result<(), Error> {
        match self.raft.change_membership(change, true).await {
            Ok(written) => self.wait(|now| now.last_applied >= Some(written.log_id)).await,
            Err(RaftError::Fatal(fatal)) => Err(fatal.into()),
            // The first of its two entries may have been appended.
            Err(RaftError::APIError(_)) => Err(Error::InDoubt),
        }
    }
}

fn write_failure(error: RaftError<Types, ClientWriteError<Types>>) -> Error {
    match error {
        RaftError::Fatal(fatal) => fatal.into(),
        RaftError::APIError(ClientWriteError::ForwardToLeader(_)) => Error::NotLeader,
        RaftError::APIError(_) => Error::InDoubt,
    }
}

fn voters_but(membership: &Membership, node: NodeId) -> impl Iterator<Item = Seat> {
    membership.voter_ids().filter(move |&seat| seat::node(seat) != node)
}

fn membership_index(now: &Metrics) -> Option<u64> {
    now.membership_config.log_id().map(|id| id.index)
}

fn matched_index(now: &Metrics, seat: Seat) -> Option<u64> {
    now.replication.as_ref()?.get(&seat)?.map(|id| id.index)
}

fn answered_at(now: &Metrics, seat: Seat) -> Option<openraft::TokioInstant> {
    now.heartbeat.as_ref()?.get(&seat)?.map(|at| *at)
}

pub(crate) fn is_alive(now: &Metrics, seat: Seat) -> bool {
    seat == now.id || answered_at(now, seat).is_some_and(|at| at.elapsed() < LEASE)
}
