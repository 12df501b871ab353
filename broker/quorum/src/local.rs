//! This node's own member: what it knows of the quorum, and how it answers the others. It takes part
//! in Raft only under its own seat.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::{Instant as _, RaftMetrics};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use weirlog_cluster::Metadata;

use crate::Error;
use crate::message::{Contact, Envelope, Request, Status, decode, encode};
use crate::modules::Catalog;
use crate::network::Network;
use crate::seat::{self, Seat};
use crate::store::Store;
use crate::transfer::Incoming;
use crate::types::{Raft, Types, Vote};
use crate::upkeep::{LEASE, MAX_LEADER_SILENCE};

pub(crate) type Metrics = RaftMetrics<Types>;

pub(crate) struct Local {
    pub(crate) raft: Raft,
    pub(crate) store: Store,
    pub(crate) network: Network,
    pub(crate) metadata: watch::Receiver<Arc<Metadata>>,
    pub(crate) catalog: watch::Receiver<Arc<Catalog>>,
    /// Uploads take turns, so that they neither displace one another nor crowd out commands.
    pub(crate) uploading: Mutex<()>,
    /// Changes of membership take turns, since each is made of several entries.
    pub(crate) reseating: Mutex<()>,
    pub(crate) incoming: Mutex<Incoming>,
    /// When a leader last called on this node as a member.
    pub(crate) led_at: parking_lot::Mutex<Option<Instant>>,
    /// The vote of the last leader that was found dead.
    pub(crate) suspected: watch::Sender<Option<Vote>>,
    /// Why a module could not be read. Raft itself never reads one, and so runs on.
    pub(crate) unreadable: watch::Sender<Option<Error>>,
}

impl Local {
    pub(crate) fn me(&self) -> Seat {
        self.network.me
    }

    /// Looks at Raft's latest metrics.
    pub(crate) fn look<T>(&self, look: impl FnOnce(&Metrics) -> T) -> T {
        look(&self.raft.metrics().borrow_watched())
    }

    /// Waits until Raft's metrics meet a condition, or Raft stops.
    pub(crate) async fn wait(&self, condition: impl Fn(&Metrics) -> bool) -> Result<(), Error> {
        let mut metrics = self.raft.metrics();
        loop {
            {
                let now = metrics.borrow_and_update();
                now.running_state.clone()?;
                if condition(&now) {
                    return Ok(());
                }
            }
            // Raft reports every end but a panic before it closes the channel.
            metrics.changed().await.map_err(|_| Fatal::<Types>::Panicked)?;
        }
    }

    /// [`wait`](Self::wait) with a limit. It says whether the condition was met.
    pub(crate) async fn wait_for(
        &self,
        limit: Duration,
        condition: impl Fn(&Metrics) -> bool,
    ) -> Result<bool, Error> {
        Ok(tokio::time::timeout(limit, self.wait(condition)).await.ok().transpose()?.is_some())
    }

    /// The last leader that this node knows of, which may be gone.
    pub(crate) fn last_leader(&self) -> Option<Contact> {
        self.look(|now| {
            let seat = now.current_leader?;
            Some(self.network.contact(seat, now.membership_config.get_node(&seat)))
        })
    }

    /// The leader, if this node is it or has just heard from it.
    pub(crate) fn live_leader(&self) -> Option<Contact> {
        if self.look(leads) {
            return Some(self.network.own_contact());
        }
        self.led_at.lock().filter(|at| at.elapsed() < LEASE)?;
        self.last_leader().filter(|leader| leader.seat != self.me())
    }

    pub(crate) async fn status(&self) -> Result<Status, Error> {
        let (is_founded, is_fresh) = self
            .raft
            .with_raft_state(|state| {
                let is_founded = state.membership_state.effective().log_id().is_some();
                (is_founded, state.vote_ref().leader_id.term == 0)
            })
            .await?;
        let is_founded =
            is_founded || self.network.cluster.as_ref().is_some_and(|it| it.is_founded);
        let can_found = !is_founded && is_fresh && self.wants_vote();
        Ok(Status { seat: self.me(), is_founded, can_found, leader: self.live_leader() })
    }

    pub(crate) fn wants_vote(&self) -> bool {
        let cluster = self.network.cluster.as_ref();
        cluster.is_some_and(|cluster| cluster.voters.contains_key(&seat::node(self.me())))
    }

    pub(crate) async fn serve(self: &Arc<Self>, message: &[u8]) -> Result<Bytes, String> {
        let Envelope { from, to, request } = decode(message)?;
        self.network.hear(&from);
        match request {
            Request::Status => answer(self.status().await),
            _ if to != self.me() => Err(format!(
                "node {} has another metadata file than the quorum knows it by, and has yet to join",
                seat::node(self.me())
            )),
            Request::Append(request) => {
                *self.led_at.lock() = Some(Instant::now());
                answer(self.raft.append_entries(request).await)
            }
            Request::Vote(request) => answer(self.raft.vote(request).await),
            Request::PreVote(request) => answer(self.raft.pre_vote(request).await),
            Request::TransferLeader(request) => {
                answer(self.raft.handle_transfer_leader(request).await)
            }
            Request::Snapshot(part) => {
                let local = self.clone();
                let taken = tokio::spawn(async move {
                    local.incoming.lock().await.take(&local.raft, &local.store, part).await
                });
                answer(taken.await.map_err(|error| error.to_string())?)
            }
            Request::Ask(ask) => encode(&self.answer_for(from.seat, ask).await),
            Request::Join(join) => encode(&self.admit(&from, join).await),
        }
    }
}

fn answer(result: Result<impl serde::Serialize, impl ToString>) -> Result<Bytes, String> {
    encode(&result.map_err(|error| error.to_string())?)
}

/// Whether this node leads, has applied all that earlier leaders committed, and still hears from a
/// majority. A leader opens its term with an entry, which is applied after all the earlier ones.
pub(crate) fn leads(now: &Metrics) -> bool {
    now.running_state.is_ok()
        && now.state.is_leader()
        && now.last_applied.is_some_and(|last| last.leader_id == now.vote.leader_id)
        && (is_sole_voter(now)
            || now.last_quorum_acked.is_some_and(|at| at.elapsed() < MAX_LEADER_SILENCE))
}

pub(crate) fn is_sole_voter(now: &Metrics) -> bool {
    now.membership_config.voter_ids().eq([now.id])
}
