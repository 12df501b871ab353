//! How this member reaches the others. A node is called at the address that it last gave itself, so
//! that voters which have moved can still elect the leader that records their move.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use weirlog_records::NodeId;

use crate::machine::SnapshotData;
use crate::message::{Contact, Envelope, Request, decode, encode};
use crate::seat::{self, Seat};
use crate::transfer;
use crate::types::{Snapshot, Types, Vote};

/// openraft would allow a heartbeat's interval, which is too little for a slow disk's sync.
const RAFT_CALL_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_HEARD: usize = 1024;

/// Carries a message to [`Quorum::serve`](crate::Quorum::serve) on another node.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Delivers the message at most once, and returns the answer.
    async fn call(
        &self,
        node: NodeId,
        address: &str,
        message: Bytes,
        timeout: Duration,
    ) -> Result<Bytes, String>;
}

/// Where a node stands among others.
#[derive(Clone)]
pub struct Cluster {
    /// Where the others reach this node.
    pub address: String,
    /// The voters that found the quorum, and through which a new node finds it.
    pub voters: BTreeMap<NodeId, String>,
    /// Whether this node has been a member before. Then no new quorum is founded in its presence, even
    /// if it has lost its file.
    pub is_founded: bool,
    /// How this node reaches the others.
    pub transport: Arc<dyn Transport>,
}

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) me: Seat,
    pub(crate) cluster: Option<Arc<Cluster>>,
    heard: Arc<Mutex<BTreeMap<Seat, String>>>,
}

impl Network {
    pub(crate) fn new(me: Seat, cluster: Option<Cluster>) -> Network {
        Network { me, cluster: cluster.map(Arc::new), heard: Arc::default() }
    }

    pub(crate) fn own_contact(&self) -> Contact {
        let address = self.cluster.as_ref().map(|cluster| cluster.address.clone());
        Contact { seat: self.me, address: address.unwrap_or_default() }
    }

    pub(crate) fn hear(&self, from: &Contact) {
        let mut heard = self.heard.lock();
        if heard.insert(from.seat, from.address.clone()).is_none() && heard.len() > MAX_HEARD {
            heard.pop_first();
        }
    }

    /// Those who have called this node.
    pub(crate) fn heard(&self) -> Vec<Contact> {
        let heard = self.heard.lock();
        heard.iter().map(|(&seat, address)| Contact { seat, address: address.clone() }).collect()
    }

    /// Where to call a member, given what the membership records of it.
    pub(crate) fn contact(&self, seat: Seat, recorded: Option<&BasicNode>) -> Contact {
        let heard = self.heard.lock().get(&seat).cloned();
        let address = heard.or_else(|| recorded.map(|node| node.addr.clone()));
        Contact { seat, address: address.unwrap_or_default() }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        to: &Contact,
        request: Request,
        timeout: Duration,
    ) -> Result<T, String> {
        let cluster = self.cluster.as_ref().ok_or("this node has no cluster port")?;
        let message = encode(&Envelope { from: self.own_contact(), to: to.seat, request })?;
        decode(&cluster.transport.call(seat::node(to.seat), &to.address, message, timeout).await?)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, seat: Seat, recorded: &BasicNode) -> Peer {
        Peer { network: self.clone(), seat, recorded: recorded.clone() }
    }
}

pub(crate) struct Peer {
    network: Network,
    seat: Seat,
    recorded: BasicNode,
}

impl Peer {
    fn contact(&self) -> Contact {
        self.network.contact(self.seat, Some(&self.recorded))
    }

    async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, RPCError<Types>> {
        let answer = self.network.call(&self.contact(), request, RAFT_CALL_TIMEOUT).await;
        answer.map_err(|reason| Unreachable::from_string(reason).into())
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        self.call(Request::Append(request)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Request::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Request::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.call(Request::TransferLeader(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = transfer::send(&self.network, self.contact(), vote, snapshot) => {
                sent.map_err(|reason| Unreachable::from_string(reason).into())
            }
        }
    }
}
