//! Calls between nodes, on the cluster port. A call reaches only the node that it names, never one
//! that is known to be of another cluster, and is never sent twice.

mod error;
mod hello;
mod link;
mod secret;
mod serve;
mod stream;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use weirlog_records::NodeId;

use error::Cause;
pub use error::PeerError;
use hello::Identity;
use link::Link;
pub use secret::{ClusterKeys, MIN_SECRET_BYTES};

/// The size of the largest call or answer.
pub const MAX_PAYLOAD_BYTES: usize = 160 << 20;

/// How many calls a connection carries at once. More wait for their turn.
const MAX_CALLS: usize = 4096;

/// Each lane has its own connection to each peer, so that bulk data never delays a heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Heartbeats and the metadata quorum.
    Control,
    /// Followers' fetches.
    Replication,
    /// Records on their way to another node's partition.
    Delivery,
}

type Links = HashMap<(NodeId, Lane, String), Arc<Link>>;

/// This node's connections to the others. Clones share them, and they close with the last clone.
#[derive(Clone)]
pub struct Peers {
    identity: Identity,
    links: Arc<Mutex<Links>>,
}

impl Peers {
    /// The cluster id may be set later, and then holds for the connections that exist too.
    /// With `keys`, it talks only to nodes that hold the same secret, and in private.
    pub fn new(
        me: NodeId,
        cluster_id: Arc<OnceLock<[u8; 16]>>,
        keys: Option<ClusterKeys>,
    ) -> Peers {
        Peers { identity: Identity { node: me, cluster_id, keys }, links: Arc::default() }
    }

    /// Calls `node`, connecting if need be. A call that times out or is dropped cancels its handler,
    /// which may have run in part or in full by then.
    pub async fn call(
        &self,
        node: NodeId,
        address: &str,
        lane: Lane,
        kind: u16,
        payload: Bytes,
        timeout: Duration,
    ) -> Result<Bytes, PeerError> {
        let answer = if payload.len() > MAX_PAYLOAD_BYTES {
            Err(Cause::TooLarge(payload.len()))
        } else {
            let link = self.link(node, address, lane);
            let answer = tokio::time::timeout(timeout, link.call(kind, payload)).await;
            answer.unwrap_or(Err(Cause::TimedOut(timeout)))
        };
        answer.map_err(|cause| PeerError { node, address: address.to_owned(), cause })
    }

    /// Answers calls, each in a task of its own. The handler is given the caller, the kind and the
    /// payload, and answers in pieces that arrive as one. This runs until it is dropped, which closes
    /// its connections and cancels their handlers.
    /// `refused` is told of each caller that is no node of this cluster, and why.
    pub async fn serve(
        &self,
        listener: TcpListener,
        handler: impl Fn(NodeId, u16, Bytes) -> BoxFuture<'static, Result<Vec<Bytes>, String>>
        + Send
        + Sync
        + 'static,
        refused: impl Fn(std::net::IpAddr, &str),
    ) {
        serve::accept(&self.identity, listener, Arc::new(handler), refused).await;
    }

    fn link(&self, node: NodeId, address: &str, lane: Lane) -> Arc<Link> {
        let key = (node, lane, address.to_owned());
        let mut links = self.links.lock();
        if let Some(link) = links.get(&key).filter(|link| link.is_open()) {
            return link.clone();
        }
        links.retain(|_, link| link.is_open());
        let link = Arc::new(Link::open(self.identity.clone(), node, address.to_owned()));
        links.insert(key, link.clone());
        link
    }
}

impl std::fmt::Debug for Peers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Peers").field("me", &self.identity.node).finish_non_exhaustive()
    }
}
