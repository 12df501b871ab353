//! What stands in for the writes that a log no longer has, so that another log can start at its floor.
//!
//! That log then has a gap below its floor, if this one has compacted records there, until it has
//! copied them with a [`Rewrite`](crate::Rewrite).

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_records::Offset;

use crate::checkpoint::{Head, Manifest};
use crate::disk::Access;
use crate::epochs::Epochs;
use crate::segment::{Extent, LOG};
use crate::{Compacted, Log, LogError, Recovered, Trust};

/// A log with no write in it, at the floor of another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    floor: Extent,
    /// The other log has no record below this.
    origin: Offset,
    compacted: Compacted,
    epochs: Epochs,
    /// The caller's state. [`Log::snapshot`] gives it as of the checkpoint, which may be above the floor.
    pub state: Bytes,
}

impl Snapshot {
    /// The offset at which it stands.
    pub fn floor(&self) -> Offset {
        self.floor.base
    }

    /// The offset after the last record below that.
    pub fn records_end(&self) -> Offset {
        self.floor.records_end
    }
}

impl Log {
    /// The snapshot at this log's floor. It is read from the checkpoint, so all of it is committed.
    pub fn snapshot(&self) -> Result<Snapshot, LogError> {
        let Manifest { head, segments, epochs, state, .. } = Manifest::reread(&self.folder)?;
        let (Head { floor, compacted, .. }, origin) = (head, segments[0].base);
        Ok(Snapshot { floor, origin, compacted, epochs: epochs.below(floor.base), state })
    }

    /// The records from this offset to the floor are yet to be copied, if any are.
    pub fn gap(&self) -> Option<Offset> {
        self.head.gap
    }

    /// Gives up on the gap. The next checkpoint makes that last.
    pub fn forget_gap(&mut self) {
        self.head.gap = None;
    }

    /// Durably moves the floor to a snapshot that is beyond the end, and opens the log there. Of its
    /// records it keeps those that are checkpointed, unless the other log has none so old, or has
    /// carried out a sieve that this one now never will. No checkpoint may be in the writing. It
    /// blocks, and after it this log must be dropped.
    pub fn skip_to(&self, snapshot: Snapshot) -> Result<Recovered, LogError> {
        assert!(snapshot.floor() > self.end(), "a log only skips ahead");
        let Snapshot { floor, origin, compacted, epochs, state } = snapshot;
        let old = Manifest::reread(&self.folder)?;
        let misses_a_sieve = floor.sieves_end > self.sieved();
        let held = if misses_a_sieve { origin } else { old.head.gap.unwrap_or(old.last().end) };
        let mut segments = old.segments;
        segments.retain(|extent| !extent.is_empty() && held > origin);
        let compacted = if segments.is_empty() { compacted } else { old.head.compacted };
        let gap = Some(held.max(origin)).filter(|from| *from < floor.base);
        let last_kept = segments.last().copied();
        segments.push(floor);
        let head = Head { floor, compacted, gap, ..old.head };
        let (spool_end, undelivered) = (self.spool.end, Vec::new());
        Manifest { head, segments, epochs, spool_end, undelivered, state, ..old }
            .write(&self.folder)?;
        if let Some(last) = last_kept {
            self.folder.open(&last.file(LOG), Access::Write)?.truncate(last.log_bytes)?;
        }
        self.reopen()
    }

    /// Durably drops the records below the gap, to copy them all afresh from a log that is `compacted`
    /// this far. It is called as [`Log::skip_to`] is.
    pub fn widen_gap(&self, compacted: Compacted) -> Result<Recovered, LogError> {
        let mut manifest = Manifest::reread(&self.folder)?;
        manifest.segments.retain(|extent| extent.base >= manifest.head.floor.base);
        (manifest.head.gap, manifest.head.compacted) = (Some(Offset(0)), compacted);
        manifest.write(&self.folder)?;
        self.reopen()
    }

    pub(crate) fn reopen(&self) -> Result<Recovered, LogError> {
        Log::open(self.folder.disk.clone(), &self.folder.dir, self.partition, Trust::Cache)
    }
}
