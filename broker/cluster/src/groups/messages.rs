//! What is asked of groups, and what they answer. Nothing here depends on an API's version.

use std::sync::Arc;

use bytes::Bytes;
use weirlog_records::{Incarnation, LeaderEpoch, Offset, Timestamp, TopicId};

use crate::coordination::{Setback, Ticket, TopicPartition, Voucher};

/// Why a request was refused. Each is one of Kafka's error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum GroupError {
    #[error("another node coordinates the group")]
    NotCoordinator,
    #[error("the coordinator is reading its groups from the log")]
    Loading,
    #[error("the coordinator cannot store this now")]
    Unavailable,
    #[error("the group's id is empty or too long")]
    InvalidGroupId,
    #[error("the request contradicts itself, or a name in it is too long")]
    InvalidRequest,
    #[error("the group does not exist")]
    NotFound,
    #[error("the group has members")]
    NotEmpty,
    #[error("the group has group.max.size members")]
    MaxSizeReached,
    #[error("the group has no such member")]
    UnknownMember,
    #[error("the member must join again, with the id that it is given")]
    MemberIdRequired,
    #[error("another member has taken over the instance id")]
    FencedInstance,
    #[error("the group is in another generation")]
    IllegalGeneration,
    #[error("the group is rebalancing")]
    RebalanceInProgress,
    #[error("the member has no protocol in common with the group")]
    InconsistentProtocol,
    #[error(
        "the session timeout is outside group.min.session.timeout.ms and group.max.session.timeout.ms"
    )]
    InvalidSessionTimeout,
    #[error("the group is subscribed to the topic")]
    Subscribed,
    #[error("the offset's metadata is over offset.metadata.max.bytes")]
    MetadataTooLarge,
    #[error("the records are over the offsets topic's max.message.bytes")]
    TooLarge,
    #[error("a later epoch of the producer has written")]
    ProducerFenced,
    #[error("the transaction has ended meanwhile")]
    Overtaken,
}

impl From<Setback> for GroupError {
    fn from(setback: Setback) -> GroupError {
        match setback {
            Setback::NotCoordinator => GroupError::NotCoordinator,
            Setback::Loading => GroupError::Loading,
            Setback::Unavailable => GroupError::Unavailable,
            Setback::TooLarge => GroupError::TooLarge,
            Setback::Fenced => GroupError::ProducerFenced,
            Setback::Overtaken => GroupError::Overtaken,
        }
    }
}

/// Where a group is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It has no members, and may have offsets.
    Empty,
    /// It waits for its members to join.
    PreparingRebalance,
    /// It waits for its leader's assignment.
    CompletingRebalance,
    /// Every member has its assignment.
    Stable,
}

impl State {
    /// Its name in Kafka's protocol.
    pub fn name(self) -> &'static str {
        match self {
            State::Empty => "Empty",
            State::PreparingRebalance => "PreparingRebalance",
            State::CompletingRebalance => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }
}

/// Who a request says that it is from.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    /// Empty for a client that is not a member.
    pub member_id: &'a str,
    /// A static member's `group.instance.id`.
    pub instance_id: Option<&'a str>,
    /// Negative for a client that is not a member.
    pub generation: i32,
}

/// What a member says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// A static member's `group.instance.id`.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub client_host: String,
    /// How long it may be silent.
    pub session_timeout_ms: i32,
    /// How long it may take to join again.
    pub rebalance_timeout_ms: i32,
    /// The protocols that it speaks, the preferred one first, each with its metadata.
    pub protocols: Vec<(String, Bytes)>,
}

/// A request to join.
#[derive(Clone, Debug, Default)]
pub struct Join {
    /// Empty for a member that has none yet.
    pub member_id: String,
    /// Makes the id of such a member unique.
    pub nonce: String,
    /// `consumer` for consumers.
    pub protocol_type: String,
    /// The member.
    pub profile: Profile,
    /// Whether the client knows to come back with the id that it is given (KIP-394).
    pub takes_member_id: bool,
    /// Whether it can be told to lead without assigning (KIP-814).
    pub can_skip_assignment: bool,
}

/// A member's place in a generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Joined {
    /// The generation.
    pub generation: i32,
    /// The group's protocol type.
    pub protocol_type: String,
    /// The protocol that won the vote.
    pub protocol: String,
    /// The member that assigns.
    pub leader: String,
    /// This member.
    pub member_id: String,
    /// For the leader, every member.
    pub members: Vec<MemberSummary>,
    /// Whether the leader must leave the assignment as it is.
    pub skip_assignment: bool,
}

/// Why a member did not join.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinRefusal {
    /// The reason.
    pub error: GroupError,
    /// The id that it is told, if any.
    pub member_id: String,
}

impl From<GroupError> for JoinRefusal {
    fn from(error: GroupError) -> JoinRefusal {
        JoinRefusal { error, member_id: String::new() }
    }
}

/// A request for a member's assignment.
#[derive(Clone, Debug)]
pub struct Sync<'a> {
    /// The member.
    pub claim: Claim<'a>,
    /// The protocol type that it believes in, if it says.
    pub protocol_type: Option<&'a str>,
    /// The protocol that it believes in, if it says.
    pub protocol: Option<&'a str>,
    /// From the leader, each member's assignment.
    pub assignments: Vec<(&'a str, &'a [u8])>,
}

/// A member's assignment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synced {
    /// The group's protocol type.
    pub protocol_type: String,
    /// Its protocol.
    pub protocol: String,
    /// What the leader gave this member.
    pub assignment: Bytes,
}

/// A partition, as offsets are filed under it.
pub type OffsetKey = TopicPartition;

/// A committed offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    /// The topic that bore the name then. A later topic of that name does not inherit the offset.
    pub topic_id: Option<TopicId>,
    /// The next offset to read.
    pub offset: Offset,
    /// The epoch of the last record read, or -1.
    pub leader_epoch: LeaderEpoch,
    /// Whatever the client wants kept with it.
    pub metadata: String,
    /// When it was committed.
    pub at: Timestamp,
    /// When it expires, if an old client chose that itself.
    pub expires_at: Option<Timestamp>,
}

/// A request to commit offsets.
#[derive(Clone, Debug)]
pub struct Commit<'a> {
    /// The member, or none.
    pub claim: Claim<'a>,
    /// The offsets.
    pub offsets: Vec<(OffsetKey, Committed)>,
    /// The producer whose transaction they are part of, if any.
    pub transaction: Option<(Incarnation, Voucher)>,
}

/// A group, as DescribeGroups shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Its state.
    pub state: State,
    /// Empty for a group that only stores offsets.
    pub protocol_type: String,
    /// Empty unless it is stable, as is its members' metadata.
    pub protocol: String,
    /// Its members.
    pub members: Vec<MemberSummary>,
}

/// A member, as others are told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberSummary {
    /// Its id.
    pub id: String,
    /// Its `group.instance.id`.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub client_host: String,
    /// Its metadata for the group's protocol.
    pub metadata: Bytes,
    /// What a leader last gave it.
    pub assignment: Bytes,
}

/// How a request that waited has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// For JoinGroup.
    Join(Result<Joined, JoinRefusal>),
    /// For SyncGroup.
    Sync(Result<Synced, GroupError>),
    /// For a request that waited for its records to be committed.
    Write(Result<(), GroupError>),
}

/// What an operator should be able to find in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A rebalance is over.
    Rebalanced {
        /// The new generation.
        generation: i32,
        /// How many members it has.
        members: usize,
    },
    /// This member was removed, as its session or the rebalance timed out.
    TimedOut(String),
    /// A request was refused for want of memory.
    OutOfMemory,
    /// A member was refused, as too many ids were handed out and have not come back.
    TooManyPending,
    /// A write of this many bytes was refused, as no batch may be so large.
    TooLarge(usize),
}

/// What comes out of [`Groups`](super::Groups), apart from batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// The answer to a request that waited.
    Answer(Ticket, Answer),
    /// Something that happened to this group.
    Notice(Arc<str>, Event),
}
