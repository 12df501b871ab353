//! What can go wrong with the quorum, in words for whoever runs the node.

use std::path::PathBuf;

use weirlog_records::{ModuleHash, NodeId};

/// Why the quorum could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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
    /// A change that was under way may still be found in effect after a restart.
    #[error("the metadata quorum has stopped, and this node must be restarted: {reason}")]
    Failed { reason: String },
    /// A change that was under way may still be found in effect after a restart.
    #[error("the metadata quorum has been shut down")]
    ShutDown,
    /// Nothing was changed.
    #[error("this node does not lead the metadata quorum; try again")]
    NotLeader,
    #[error(
        "the metadata quorum changed its leader, so the change may or may not take effect; check and try again"
    )]
    LeaderChanged,
    #[error("a module of {len} bytes is over the limit of {limit} bytes; build it smaller")]
    ModuleTooLarge { len: usize, limit: usize },
    #[error(
        "the module was said to have the SHA-256 {claimed}, but it has {actual}; send it again"
    )]
    WrongHash { claimed: ModuleHash, actual: ModuleHash },
    #[error("other uploads displaced module {0} before it was whole; send it again")]
    UploadDisplaced(ModuleHash),
}
