//! Why a call to another node failed.

use std::io;
use std::time::Duration;

use weirlog_records::NodeId;

use super::{MAX_PAYLOAD_BYTES, secret};

/// A failed call. Unless it was refused, the other node may have acted on it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the call to node {node} at {address:?} failed: {cause}")]
pub struct PeerError {
    pub(super) node: NodeId,
    pub(super) address: String,
    pub(super) cause: Cause,
}

impl PeerError {
    /// The port actively refused the connection, so the process is gone.
    pub fn is_refused(&self) -> bool {
        matches!(self.cause, Cause::Refused)
    }

    /// Another cluster, node or program answered, or one that shares no secret or protocol version.
    pub fn is_foreign(&self) -> bool {
        matches!(self.cause, Cause::Foreign(_))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("nothing listens there; check that the node is running")]
    Refused,
    #[error("{0}")]
    Foreign(String),
    #[error("the connection failed: {0}")]
    Broken(String),
    #[error("the connection was silent for {0:?}")]
    Silent(Duration),
    #[error("no answer came within {0:?}")]
    TimedOut(Duration),
    #[error("a message of {0} bytes is over the limit of {MAX_PAYLOAD_BYTES} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Handler(String),
}

impl Cause {
    pub(super) fn other_secret() -> Cause {
        Cause::Foreign("the two nodes do not have the same cluster secret".to_owned())
    }

    pub(super) fn closed() -> Cause {
        Cause::Broken("it was closed".to_owned())
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Cause {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Cause::Refused,
            _ if secret::is_mismatch(&error) => Cause::other_secret(),
            _ => Cause::Broken(error.to_string()),
        }
    }
}
