//! What nodes ask of one another, over the cluster port. A node asks itself the same way, with no
//! socket, so one node and many run the same code.
//!
//! Messages are MessagePack with named fields, so a later release can add fields.

mod cleaning;
mod deliver;
mod fetch;
mod ids;
mod leader;
mod letters;
mod ping;
mod pipelines;
mod preview;
mod records;
mod topics;
mod transactions;
mod watching;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use weirlog_cluster::Broker;
use weirlog_records::NodeId;
use weirlog_wire::peer::{Lane, PeerError, Peers};

pub(crate) use cleaning::{ByPartition, CleanNow, Commits, Stocktake, Swept};
pub(crate) use fetch::{Feeds, Fetch, POLL};
pub(crate) use ids::{Admit, Derive, Find, Knows};
pub(crate) use leader::Inquiry;
use leader::{Addressed, Answered, Leader};
pub(crate) use letters::{GiveUp, TakeBack, Taken};
pub(crate) use ping::{PING_WAIT, Ping};
pub(crate) use pipelines::{Checkup, Filling, Overheard, Prepare};
pub(crate) use preview::Foresee;
pub(crate) use records::{Bounds, Read, Settle};
pub(crate) use topics::{CatchUp, Survey};
pub(crate) use transactions::{Conclude, Enrol};
pub(crate) use watching::{Echo, GroupReport, Readings, Roster};

use crate::node::{Node, View};
use crate::partition::Shipment;

/// The kind of the messages that only the quorum reads.
const RAFT: u16 = 0;

/// Something that one node asks of another.
pub(crate) trait Question: Serialize + DeserializeOwned + Send + 'static {
    const KIND: u16;
    const LANE: Lane;
    type Answer: Serialize + DeserializeOwned + Send;

    fn answer(
        self,
        node: Arc<Node>,
        from: NodeId,
    ) -> impl Future<Output = Result<Self::Answer, String>> + Send;

    fn pack(&self) -> Bytes {
        encode(self)
    }

    /// In pieces, which arrive as one.
    fn pack_answer(answer: Self::Answer) -> Vec<Bytes> {
        vec![encode(&answer)]
    }

    fn unpack_answer(bytes: Bytes) -> Result<Self::Answer, String> {
        decode(&bytes)
    }
}

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error("{0}")]
    Other(String),
}

impl Node {
    pub async fn ask<Q: Question>(
        self: &Arc<Self>,
        peer: NodeId,
        question: Q,
        timeout: Duration,
    ) -> Result<Q::Answer, AskError> {
        if peer == self.id {
            let answer = tokio::time::timeout(timeout, question.answer(self.clone(), peer)).await;
            return answer.unwrap_or_else(|late| Err(late.to_string())).map_err(AskError::Other);
        }
        let unknown = || AskError::Other(format!("node {peer} is not a member of the cluster"));
        let address = self.quorum.members().remove(&peer).ok_or_else(unknown)?.address;
        let answer =
            self.peers.call(peer, &address, Q::LANE, Q::KIND, question.pack(), timeout).await?;
        Q::unpack_answer(answer).map_err(AskError::Other)
    }

    /// Asks this node and every active one, all at once. One that is fenced meanwhile is not waited for.
    pub async fn ask_all<Q: Question + Clone>(
        self: &Arc<Self>,
        question: Q,
        timeout: Duration,
    ) -> Vec<(NodeId, Result<Q::Answer, AskError>)> {
        let metadata = self.quorum.metadata();
        let revision = metadata.revision();
        let asked =
            metadata.brokers().iter().filter(|(id, broker)| broker.is_active() || **id == self.id);
        let asked: Vec<(NodeId, Q)> = asked.map(|(id, _)| (*id, question.clone())).collect();
        let ask = |(id, question)| async move {
            let is_out = |view: &View| {
                id != self.id
                    && view.metadata.revision() > revision
                    && !view.metadata.brokers().get(&id).is_some_and(Broker::is_active)
            };
            let fenced = self.view_when(Instant::now() + 2 * timeout, is_out);
            tokio::select! {
                biased;
                answer = self.ask(id, question, timeout) => (id, answer),
                _ = fenced => (id, Err(AskError::Other(format!("node {id} has been fenced")))),
            }
        };
        join_all(asked.into_iter().map(ask)).await
    }
}

/// Answers another node.
pub(crate) fn dispatch(
    node: Arc<Node>,
    from: NodeId,
    kind: u16,
    payload: Bytes,
) -> BoxFuture<'static, Result<Vec<Bytes>, String>> {
    async fn answer<Q: Question>(
        node: Arc<Node>,
        from: NodeId,
        payload: Bytes,
    ) -> Result<Vec<Bytes>, String> {
        Ok(Q::pack_answer(decode::<Q>(&payload)?.answer(node, from).await?))
    }
    macro_rules! among {
        ($($question:ty),* $(,)?) => {
            match kind {
                RAFT => Box::pin(async move { Ok(vec![node.quorum.serve(payload).await?]) }),
                $(<$question>::KIND => Box::pin(answer::<$question>(node, from, payload)),)*
                _ => Box::pin(std::future::ready(Err(format!(
                    "this release does not know messages of kind {kind}"
                )))),
            }
        };
    }
    among! {
        Ping, Fetch, CatchUp, Survey, Prepare, Checkup, Filling, Overheard,
        Commits, Stocktake, CleanNow, Foresee, Echo, Readings, Roster,
        Addressed<Shipment>, Addressed<Settle>, Addressed<Bounds>, Addressed<Read>,
        Addressed<Derive>, Addressed<Admit>, Addressed<Knows>, Addressed<Find>,
        Addressed<Taken>, Addressed<TakeBack>, Addressed<GiveUp>,
        Addressed<Enrol>, Addressed<Conclude>,
    }
}

pub(crate) fn encode(message: &impl Serialize) -> Bytes {
    rmp_serde::to_vec_named(message).expect("a message is plain data").into()
}

/// With no field's name, for what is sent with every write. To add a field takes a new kind of message.
fn encode_tersely(message: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(512);
    rmp_serde::encode::write(&mut bytes, message).expect("a message is plain data");
    bytes.into()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(32);
    T::deserialize(&mut decoder)
        .map_err(|cause| format!("a message between nodes cannot be read: {cause}"))
}

/// Carries the quorum's messages.
pub(crate) struct RaftTransport(pub Peers);

#[async_trait::async_trait]
impl weirlog_quorum::Transport for RaftTransport {
    async fn call(
        &self,
        node: NodeId,
        address: &str,
        message: Bytes,
        timeout: Duration,
    ) -> Result<Bytes, String> {
        self.0
            .call(node, address, Lane::Control, RAFT, message, timeout)
            .await
            .map_err(|error| error.to_string())
    }
}
