//! What is asked of the transaction coordinator, what it keeps, and what it answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weirlog_records::{Incarnation, ProducerId, Timestamp};

use crate::coordination::{Decision, Setback, Ticket, TopicPartition};

/// A request about one transactional id. Each is answered with the incarnation that holds the id then.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Request {
    /// Fences every earlier producer, and sets the `timeout_ms` of the transactions to come. A producer
    /// that only wants a new epoch says which it has `held`.
    Init { timeout_ms: i32, held: Option<Incarnation> },
    /// Adds `partitions` to the transaction of a `producer`, which begins if none is open.
    Add { producer: Incarnation, partitions: Vec<TopicPartition> },
    /// Asks whether a `partition` is in the open transaction of a `producer`.
    Verify { producer: Incarnation, partition: TopicPartition },
    /// Ends the transaction of a `producer`, which `commits` or aborts. If it `bumps` the epoch, as under
    /// KIP-890, nothing that is late can join the next.
    End { producer: Incarnation, commits: bool, bumps: bool },
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum TransactionError {
    #[error("another node coordinates the transactional id")]
    NotCoordinator,
    #[error("the coordinator is reading its transactions from the log")]
    Loading,
    #[error("the coordinator cannot store this now")]
    Unavailable,
    #[error("the node's transactional ids have used up weirlog.transactions.memory.bytes")]
    OutOfMemory,
    #[error("the coordinator has no new producer id at hand")]
    NeedsProducerId,
    #[error("the last change to the transaction is not finished")]
    Concurrent,
    #[error("the transactional id is empty or too long")]
    InvalidId,
    #[error("the timeout is not between 1 and transaction.max.timeout.ms")]
    InvalidTimeout,
    #[error("the transaction's partitions are over the transaction topic's max.message.bytes")]
    TooLarge,
    #[error("the transactional id does not belong to this producer")]
    UnknownProducer,
    #[error("a later epoch has replaced the producer's")]
    Fenced,
    #[error("the transaction has not begun, or has ended otherwise")]
    InvalidState,
    #[error("the partition is not in the producer's open transaction")]
    NotAdded,
}

impl From<Setback> for TransactionError {
    fn from(setback: Setback) -> TransactionError {
        match setback {
            Setback::NotCoordinator => TransactionError::NotCoordinator,
            Setback::Loading => TransactionError::Loading,
            Setback::TooLarge => TransactionError::TooLarge,
            Setback::Unavailable | Setback::Fenced | Setback::Overtaken => {
                TransactionError::Unavailable
            }
        }
    }
}

/// Where a transactional id is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant's sentence names its field")]
pub enum State {
    /// Its producer has begun no transaction.
    Empty,
    /// A transaction is open.
    Ongoing,
    /// It is decided whether that `commits`, and the markers are being written.
    Prepared { commits: bool },
    /// The markers are written, and say whether it `commits`.
    Complete { commits: bool },
}

impl State {
    /// Every state, with its name in Kafka's protocol, at its number in Kafka's log.
    pub const ALL: [(State, &str); 6] = [
        (State::Empty, "Empty"),
        (State::Ongoing, "Ongoing"),
        (State::Prepared { commits: true }, "PrepareCommit"),
        (State::Prepared { commits: false }, "PrepareAbort"),
        (State::Complete { commits: true }, "CompleteCommit"),
        (State::Complete { commits: false }, "CompleteAbort"),
    ];

    /// Its name in Kafka's protocol.
    pub fn name(self) -> &'static str {
        State::ALL[self.number()].1
    }

    pub(super) fn number(self) -> usize {
        State::ALL.iter().position(|(state, _)| *state == self).expect("every state is listed")
    }
}

/// All that is stored for a transactional id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// Who holds the id. Once a transaction is decided, it is who its markers name.
    pub producer: Incarnation,
    /// Where it is in its cycle.
    pub state: State,
    /// How long a transaction may stay open.
    pub timeout_ms: i32,
    /// The partitions of the transaction that is open, or being marked.
    pub partitions: BTreeSet<TopicPartition>,
    /// When the last transaction began, if there has been one.
    pub started_at: Timestamp,
    pub(super) updated_at: Timestamp,
    /// What the same producer was before its last new epoch, of which it may not have heard.
    pub(super) previous: Option<Incarnation>,
    /// The id that it goes on with once the markers are written, as its epochs have run out.
    pub(super) next_id: Option<ProducerId>,
}

/// Markers to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// The transactional id.
    pub id: Arc<str>,
    /// The marker.
    pub decision: Decision,
    /// Where to write it.
    pub partitions: Vec<TopicPartition>,
}

/// What comes out of [`Transactions`](super::Transactions), apart from batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// The answer to a request that was taken.
    Answer(Ticket, Result<Incarnation, TransactionError>),
    /// The markers must be written, and [`Transactions::marked`](super::Transactions::marked) then called.
    Decided(Order),
    /// This id's transaction is being aborted, as it has been open for too long.
    TimedOut(Arc<str>),
}
