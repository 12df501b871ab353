//! Which of a log's sieves have been carried out.
//!
//! A sieve is a write that says which earlier records stay. Only sieves come before it in its segment,
//! so carrying it out never rewrites it, and the floor passes it only afterwards.

use std::ops::Range;

use weirlog_records::Offset;

use crate::Log;
use crate::segment::Extent;

impl Log {
    /// The offset after its last sieve, committed or not.
    pub fn sieves_end(&self) -> Offset {
        self.active().sieves_end
    }

    /// The sieves below this offset have been carried out.
    pub fn sieved(&self) -> Offset {
        self.head.sieved.max(self.head.floor.sieves_end)
    }

    /// Notes that the sieves below `end` have been carried out. The next checkpoint makes that last.
    pub fn sieved_to(&mut self, end: Offset) {
        self.head.sieved = self.head.sieved.max(end);
    }

    /// For each segment with sieves that are yet to be carried out, the offsets that they take.
    pub fn pending_sieves(&self) -> impl Iterator<Item = Range<Offset>> {
        self.with_pending_sieves().map(|extent| extent.base.max(self.sieved())..extent.sieves_end)
    }

    /// Those sieves remove no record from this offset on.
    pub fn sieves_reach(&self) -> Offset {
        self.with_pending_sieves().map(|extent| extent.sieves_reach).max().unwrap_or_default()
    }

    fn with_pending_sieves(&self) -> impl Iterator<Item = &Extent> {
        let later = self.segments.partition_point(|it| it.extent.sieves_end <= self.sieved());
        let extents = self.segments[later..].iter().map(|segment| &segment.extent);
        extents.filter(|extent| extent.sieves_end > extent.base)
    }
}
