//! What can go wrong with a partition's files. Every error names its file.

use std::io;
use std::path::PathBuf;

/// A failure of storage.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum LogError {
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{path:?} is damaged at byte {at}: {what}")]
    Damaged { path: PathBuf, at: u64, what: String },
}

impl LogError {
    /// Whether stored bytes are wrong, gone or unreadable, which no second try will mend.
    pub fn is_damage(&self) -> bool {
        use io::ErrorKind::{NotFound, UnexpectedEof};
        let LogError::Io { action, cause, .. } = self else { return true };
        let is_bad_sector = cause.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error());
        matches!(cause.kind(), NotFound | UnexpectedEof) || *action == "read" && is_bad_sector
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, LogError::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}
