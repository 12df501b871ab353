//! What can go wrong with the quorum, in words for whoever runs the node.

use std::path::PathBuf;

use openraft::errors::Fatal;
use serde::{Deserialize, Serialize};
use weirlog_records::{ModuleHash, NodeId};

use crate::types::Types;

/// Why the quorum could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("node id {0} is negative; choose one from 0 to {max}", max = i32::MAX)]
    NegativeNode(NodeId),
    #[error(
        "the metadata file {path:?} is in use; stop the node that has it open, or choose another data folder"
    )]
    InUse { path: PathBuf },
    #[error(
        "the metadata file {path:?} belongs to node {owner}, not to node {node}; \
         start as node {owner}, or choose another data folder"
    )]
    WrongNode { path: PathBuf, owner: NodeId, node: NodeId },
    #[error(
        "the metadata file {path:?} has format {found}, and this release reads up to {known}; use a newer Weirlog"
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("cannot use the metadata file {path:?}: {reason}; check the file and its disk")]
    Storage { path: PathBuf, reason: String },
    #[error("the metadata file {path:?} is damaged: {reason}")]
    Damaged { path: PathBuf, reason: String },
    /// A change that was under way may still be found in effect after a restart.
    #[error("the metadata quorum has stopped, and this node must be restarted: {reason}")]
    Failed { reason: String },
    /// A change that was under way may still be found in effect after a restart.
    #[error("the metadata quorum has been shut down")]
    ShutDown,
    /// Nothing was changed.
    #[error("this node does not lead the metadata quorum; try again")]
    NotLeader,
    /// Nothing was changed.
    #[error("the metadata quorum has no leader; check that a majority of its voters are running")]
    NoLeader,
    #[error(
        "the metadata quorum's leader did not confirm the change, which may have taken effect; \
         check and try again"
    )]
    InDoubt,
    #[error("the change has taken effect, but this node is too far behind to show it yet")]
    NotShown,
    #[error("node {0} has not caught up with the metadata quorum; check it and try again")]
    Behind(NodeId),
    #[error("node {0} is not a member of the metadata quorum; it joins when it is started")]
    NotMember(NodeId),
    #[error("node {0} is the last voter of the metadata quorum; make another node a voter first")]
    LastVoter(NodeId),
    #[error(
        "only {alive} of the {voters} voters that the change would leave are running, which is no \
         majority; start the others, or remove them first"
    )]
    TooFewAlive { alive: usize, voters: usize },
    #[error("node {node} is running already, at {address:?}; choose another --node-id")]
    NodeIdTaken { node: NodeId, address: String },
    #[error(
        "the metadata file {path:?} belongs to a cluster with other nodes; \
         pass --cluster-listen and --voters"
    )]
    HasPeers { path: PathBuf },
    #[error("a module of {len} bytes is over the limit of {limit} bytes; build it smaller")]
    ModuleTooLarge { len: usize, limit: usize },
    #[error(
        "the module was said to have the SHA-256 {claimed}, but it has {actual}; send it again"
    )]
    WrongHash { claimed: ModuleHash, actual: ModuleHash },
    #[error("other uploads displaced module {0} before it was whole; send it again")]
    UploadDisplaced(ModuleHash),
}

impl From<Fatal<Types>> for Error {
    fn from(fatal: Fatal<Types>) -> Error {
        match fatal {
            Fatal::Stopped => Error::ShutDown,
            fatal => Error::Failed { reason: fatal.to_string() },
        }
    }
}
