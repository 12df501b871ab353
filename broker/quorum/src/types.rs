//! What the Raft log carries, and the types that tie it to openraft.

use std::fmt;

use openraft::type_config::alias;
use serde::{Deserialize, Serialize};
use weirlog_cluster::{Command, Outcome, Refusal};
use weirlog_records::ModuleHash;

use crate::machine::{Machine, SnapshotData};
use crate::modules::Piece;

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = Reply);

pub(crate) type Raft = openraft::Raft<Types, Machine>;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<u64, openraft::BasicNode>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, SnapshotData>;

/// A change to the replicated state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Proposal {
    Command(Command),
    Piece(Piece),
    /// Drop these modules, except those that a kept version uses.
    Collect(Vec<ModuleHash>),
}

/// openraft logs this. It names no topic, so that users' text stays out of the logs.
impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Proposal::Command(_) => f.write_str("a metadata command"),
            Proposal::Collect(modules) => write!(f, "the removal of {} modules", modules.len()),
            Proposal::Piece(piece) => {
                write!(f, "module {} from byte {}", piece.chunk.hash, piece.chunk.offset)
            }
        }
    }
}

/// What applying an entry came to.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The entry has no answer.
    Nothing,
    Command(Result<Outcome, Refusal>),
    /// How much of the module the quorum now holds, which is where the next piece starts.
    Piece {
        received_bytes: u32,
    },
}
