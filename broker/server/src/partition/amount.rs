//! Counts the records at some offsets.

use std::ops::Range;

use weirlog_records::{Batch, Offset};

use super::Amount;
use super::batches::unreadable;
use super::{Partition, PartitionError};

impl Partition {
    /// What this replica's files hold at these offsets. It reads the segments that they cut, and blocks.
    pub(crate) fn amount(&self, offsets: Range<Offset>) -> Result<Amount, PartitionError> {
        let state = self.state()?;
        let (mut amount, mut cut, rewrites) = (Amount::default(), Vec::new(), state.log.rewrites());
        for segment in state.log.segments().filter(|segment| segment.records > 0) {
            let held = segment.offsets.start..segment.records_end;
            let shared = held.start.max(offsets.start)..held.end.min(offsets.end);
            if shared == held {
                amount += Amount { records: segment.records, bytes: segment.log_bytes };
            } else if !shared.is_empty() {
                cut.push((state.log.entries_within(shared.clone())?, shared));
            }
        }
        drop(state);
        let read = cut.into_iter().try_for_each(|(mut entries, shared)| {
            while let Some((_, batch)) =
                entries.read()?.filter(|(entry, _)| entry.base < shared.end)
            {
                amount += batch.map_or(Ok(Amount::default()), |batch| share(&batch, &shared))?;
            }
            Ok(())
        });
        self.state()?.check_rewrites(rewrites).and(read).map(|()| amount)
    }
}

/// A batch's records at these offsets, each taken to be as large as the others.
fn share(batch: &Batch<'_>, offsets: &Range<Offset>) -> Result<Amount, PartitionError> {
    let header = batch.header();
    let (all, mut scratch) = (header.record_count as u64, Vec::new());
    let mut records = all;
    if !(offsets.contains(&header.base_offset) && offsets.contains(&header.last_offset())) {
        for record in batch.records(&mut scratch, usize::MAX).map_err(unreadable)? {
            let offset = header.offset_of(&record.map_err(unreadable)?);
            records -= u64::from(!offsets.contains(&offset));
        }
    }
    Ok(Amount { records, bytes: header.size_bytes as u64 * records / all.max(1) })
}
