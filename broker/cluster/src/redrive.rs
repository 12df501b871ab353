//! Which dead letters a partition has taken back. It follows the journal, so a letter counts as taken
//! exactly when the write that holds its fate is in the log.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use weirlog_records::{Offset, PartitionId};

/// For each partition of a dead-letter topic, the offsets at which nothing is left to take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redriven(BTreeMap<PartitionId, Runs>);

/// Each run's start and end. No two overlap or touch.
type Runs = BTreeMap<Offset, Offset>;

impl Redriven {
    /// Whether the letter at this offset has been taken.
    pub fn contains(&self, letters: PartitionId, offset: Offset) -> bool {
        let before = self.0.get(&letters).and_then(|runs| runs.range(..=offset).next_back());
        before.is_some_and(|(_, end)| offset < *end)
    }

    /// Notes these offsets. Noting some twice, or in another order, comes to the same.
    pub fn insert(&mut self, letters: PartitionId, Range { mut start, mut end }: Range<Offset>) {
        if start >= end {
            return;
        }
        let runs = self.0.entry(letters).or_default();
        while let Some((&other_start, &other_end)) = runs.range(..=end).next_back()
            && other_end >= start
        {
            runs.remove(&other_start);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        runs.insert(start, end);
    }

    /// How many separate runs it holds, which is what it costs.
    pub fn runs(&self) -> usize {
        self.0.values().map(Runs::len).sum()
    }

    /// Forgets the dead-letter topics that were deleted.
    pub fn forget(&mut self, is_deleted: impl Fn(PartitionId) -> bool) {
        self.0.retain(|letters, _| !is_deleted(*letters));
    }
}
