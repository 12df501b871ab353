//! What members say to one another. Each request is answered with the type that its variant names.

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weirlog_records::NodeId;

use crate::seat::Seat;
use crate::store;
use crate::transfer::Part;
use crate::types::{Proposal, Reply, Types};

#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) from: Contact,
    pub(crate) to: Seat,
    pub(crate) request: Request,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) seat: Seat,
    pub(crate) address: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// [`Status`]. It alone is answered whichever seat it was sent to.
    Status,
    /// `AppendEntriesResponse`
    Append(AppendEntriesRequest<Types>),
    /// `VoteResponse`
    Vote(VoteRequest<Types>),
    /// `VoteResponse`
    PreVote(VoteRequest<Types>),
    /// `TransferLeaderResponse`
    TransferLeader(TransferLeaderRequest<Types>),
    /// `Option<SnapshotResponse>`, which only the last part has.
    Snapshot(Part),
    /// `Result<Answer, Error>`
    Ask(Ask),
    /// `Result<(), Error>`
    Join(Join),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) seat: Seat,
    /// It has a log.
    pub(crate) is_founded: bool,
    /// It counts itself among the voters, and has never voted.
    pub(crate) can_found: bool,
    /// The leader, if this node is it or has just heard from it.
    pub(crate) leader: Option<Contact>,
}

/// What only the leader can do.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Ask {
    Propose(Proposal),
    CommitIndex,
    SetVoter { node: NodeId, is_voter: bool },
    Remove(NodeId),
}

impl Ask {
    /// Whether doing it twice is the same as doing it once.
    pub(crate) fn is_repeatable(&self) -> bool {
        !matches!(self, Ask::Propose(Proposal::Command(_)))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    /// A node that has applied this entry shows the effect.
    pub(crate) index: Option<u64>,
    pub(crate) reply: Reply,
}

/// Asks the leader to bring the sender's seat into line with how it was started.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Join {
    /// It has been a member since it started, so if it is none now, it was removed.
    pub(crate) was_member: bool,
    pub(crate) wants_vote: bool,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Bytes, String> {
    let encoded = store::encode(value).map(Bytes::from);
    encoded.map_err(|fault| format!("cannot encode a message of the metadata quorum: {fault}"))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    store::decode(bytes)
        .map_err(|fault| format!("cannot read a message of the metadata quorum: {fault}"))
}
