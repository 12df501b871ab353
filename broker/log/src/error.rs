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
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, LogError::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}
