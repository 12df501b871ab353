//! Reads long runs of a log without its lock, and notices when the log has changed under them.

use std::ops::Range;

use weirlog_records::{Batch, Offset};

use super::{Partition, PartitionError, State};

/// Is told how many bytes are about to be read or written. It may wait, and says whether to go on.
pub trait Pace: Fn(usize) -> bool {}
impl<F: Fn(usize) -> bool> Pace for F {}

impl Partition {
    /// Shows `visit` the batches from the start of `offsets` to the end of their last segment, until it says no.
    pub(super) fn read_batches(
        &self,
        offsets: Range<Offset>,
        generation: u64,
        goes_on: impl Pace,
        mut visit: impl FnMut(&Batch<'_>) -> Result<bool, PartitionError>,
    ) -> Result<(), PartitionError> {
        let mut entries = self.state()?.log.entries_within(offsets)?;
        while let Some((_, batch)) = entries.read()? {
            self.state()?.check_generation(generation)?;
            if !goes_on(batch.as_ref().map_or(0, |batch| batch.header().size_bytes)) {
                return Err(OVERTAKEN);
            }
            if !batch.map_or(Ok(true), |batch| visit(&batch))? {
                break;
            }
        }
        Ok(())
    }
}

pub(super) const OVERTAKEN: PartitionError =
    PartitionError::Busy("the log changed while it was being compacted");

pub(super) fn unreadable(cause: weirlog_records::BatchError) -> PartitionError {
    PartitionError::Unavailable(cause.to_string())
}

impl State {
    pub(super) fn check_generation(&self, generation: u64) -> Result<(), PartitionError> {
        if self.generation == generation { Ok(()) } else { Err(OVERTAKEN) }
    }

    pub(super) fn check_rewrites(&self, rewrites: u64) -> Result<(), PartitionError> {
        let is_same = self.log.rewrites() == rewrites;
        if is_same {
            Ok(())
        } else {
            Err(PartitionError::Busy("the log was compacted while it was being read"))
        }
    }
}
