//! What can go wrong. No error makes a window forget an id or guess an answer.

use std::io::ErrorKind::{InvalidData, UnexpectedEof};
use std::path::PathBuf;

use weirlog_records::PartitionId;

/// A failure of the id store.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// [`IdStore::open`](crate::IdStore::open) failed.
    #[error("cannot open {path:?}: {cause}")]
    Open {
        /// The store's file.
        path: PathBuf,
        /// Why it failed.
        cause: Box<Error>,
    },

    /// The file could not be opened, read or written. The next call tries again.
    #[error(
        "the id store's file failed: {0}; check the disk, its free space and the file's permissions"
    )]
    Storage(Box<redb::Error>),

    /// Another store has the file open.
    #[error("the id store's file is in use; stop the other broker that runs on this data folder")]
    Locked,

    /// redb cannot make sense of its own pages.
    #[error("the id store's file is damaged: {0}")]
    DamagedFile(String),

    /// One partition's rows are missing or fail their checksum. Other partitions are unaffected.
    #[error("the id window of partition {partition} is damaged: {fault}")]
    DamagedWindow {
        /// Whose window it is.
        partition: PartitionId,
        /// What is wrong with it.
        fault: String,
    },

    /// The partition's [`IdWindow`](crate::IdWindow) has not been dropped.
    #[error("the id window of partition {0} is in use; close the partition first")]
    InUse(PartitionId),
}

impl Error {
    /// Whether stored bytes are wrong, which no second try will mend.
    pub fn is_damage(&self) -> bool {
        matches!(self, Error::DamagedFile(_) | Error::DamagedWindow { .. })
    }

    pub(crate) fn storage(error: impl Into<redb::Error>) -> Error {
        match error.into() {
            redb::Error::Corrupted(fault) => Error::DamagedFile(fault.escape_debug().to_string()),
            redb::Error::Io(error) if !matches!(error.kind(), InvalidData | UnexpectedEof) => {
                Error::Storage(Box::new(redb::Error::Io(error)))
            }
            error @ (redb::Error::Io(_)
            | redb::Error::UpgradeRequired(_)
            | redb::Error::TableDoesNotExist(_)
            | redb::Error::TableIsMultimap(_)
            | redb::Error::TableTypeMismatch { .. }
            | redb::Error::TypeDefinitionChanged { .. }) => {
                Error::DamagedFile(error.to_string().escape_debug().to_string())
            }
            error => Error::Storage(Box::new(error)),
        }
    }
}
