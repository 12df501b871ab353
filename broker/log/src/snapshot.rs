//! What stands in for the writes that a log no longer has, so that another log can start at its floor.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, Position};

use crate::checkpoint::{self, Manifest};
use crate::segment::Extent;
use crate::{Log, LogError, Recovered, Trust};

/// A log with no write in it, at the floor of another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    head: Extent,
    epochs: Vec<Position>,
    /// The caller's state. [`Log::snapshot`] gives it as of the checkpoint, which may be above the floor.
    pub state: Bytes,
}

impl Snapshot {
    /// The offset at which it stands.
    pub fn floor(&self) -> Offset {
        self.head.base
    }
}

impl Log {
    /// The snapshot at this log's floor. It is read from the checkpoint, so all of it is committed.
    pub fn snapshot(&self) -> Result<Snapshot, LogError> {
        let missing = || self.folder.damaged(checkpoint::NAME, 0, "it is missing");
        let Manifest { head, mut epochs, state, .. } =
            Manifest::read(&self.folder)?.ok_or_else(missing)?;
        epochs.retain(|start| start.offset < head.base);
        Ok(Snapshot { head, epochs, state })
    }

    /// Durably drops every write, and opens an empty log at a snapshot that is beyond them all. No
    /// checkpoint may be in the writing. It blocks, and after it this log must be dropped.
    pub fn skip_to(&self, snapshot: Snapshot) -> Result<Recovered, LogError> {
        assert!(snapshot.floor() > self.end(), "a log only skips ahead");
        let Snapshot { head, epochs, state } = snapshot;
        let (empty, spool_end) = (Manifest::empty(self.partition, head), self.spool.end);
        Manifest { epochs, spool_end, state, ..empty }.write(&self.folder)?;
        Log::open(self.folder.disk.clone(), &self.folder.dir, self.partition, Trust::Cache)
    }
}
