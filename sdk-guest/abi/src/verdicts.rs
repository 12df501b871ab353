//! A table of verdicts that owns their bytes. Once warm, filling it allocates nothing.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use crate::host::Verdict;

/// The verdicts for a batch, in the order of its records.
#[derive(Clone, Debug, Default)]
pub struct Verdicts {
    rows: Vec<Row>,
    bytes: Vec<u8>,
    text: String,
}

/// A [`Verdict`] with ranges of the arenas in place of borrows.
#[derive(Clone, Debug)]
enum Row {
    Pass,
    Drop,
    Reject(Range<usize>),
    Id(Range<usize>),
    Partition(u32),
    Topic(u32),
    Keep,
    RankByKey { rank: i64, keep: u32 },
    Rank { group: Range<usize>, rank: i64, keep: u32 },
    Fault(Range<usize>),
}

impl Verdicts {
    /// Empties the table and keeps its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.rows.clear();
        self.bytes.clear();
        self.text.clear();
    }

    /// Appends a verdict, copying what it borrows.
    #[inline(always)]
    pub fn push(&mut self, verdict: Verdict<'_>) {
        let row = match verdict {
            Verdict::Pass => Row::Pass,
            Verdict::Drop => Row::Drop,
            Verdict::Reject(reason) => Row::Reject(self.store_text(reason)),
            Verdict::Id(id) => Row::Id(self.store_bytes(id)),
            Verdict::Partition(partition) => Row::Partition(partition),
            Verdict::Topic(index) => Row::Topic(index),
            Verdict::Keep => Row::Keep,
            Verdict::Rank { group: None, rank, keep } => Row::RankByKey { rank, keep },
            Verdict::Rank { group: Some(group), rank, keep } => {
                Row::Rank { group: self.store_bytes(group), rank, keep }
            }
            Verdict::Fault(cause) => Row::Fault(self.store_text(cause)),
        };
        self.rows.push(row);
    }

    /// Runs `fill`, and takes back whatever it pushed if it fails.
    #[inline]
    pub fn push_all_or_none<E>(
        &mut self,
        fill: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let (rows, bytes, text) = (self.rows.len(), self.bytes.len(), self.text.len());
        fill(self).inspect_err(|_| {
            self.rows.truncate(rows);
            self.bytes.truncate(bytes);
            self.text.truncate(text);
        })
    }

    /// The number of verdicts.
    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The verdict for the record at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`len`](Self::len).
    #[inline]
    pub fn get(&self, index: usize) -> Verdict<'_> {
        self.view(&self.rows[index])
    }

    /// Every verdict, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Verdict<'_>> + Clone {
        self.rows.iter().map(|row| self.view(row))
    }

    #[inline]
    fn view(&self, row: &Row) -> Verdict<'_> {
        match *row {
            Row::Pass => Verdict::Pass,
            Row::Drop => Verdict::Drop,
            Row::Reject(ref reason) => Verdict::Reject(&self.text[reason.clone()]),
            Row::Id(ref id) => Verdict::Id(&self.bytes[id.clone()]),
            Row::Partition(partition) => Verdict::Partition(partition),
            Row::Topic(index) => Verdict::Topic(index),
            Row::Keep => Verdict::Keep,
            Row::RankByKey { rank, keep } => Verdict::Rank { group: None, rank, keep },
            Row::Rank { ref group, rank, keep } => {
                Verdict::Rank { group: Some(&self.bytes[group.clone()]), rank, keep }
            }
            Row::Fault(ref cause) => Verdict::Fault(&self.text[cause.clone()]),
        }
    }

    fn store_bytes(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    fn store_text(&mut self, text: &str) -> Range<usize> {
        // A bad batch tends to fail for one reason throughout, which is then stored once.
        if !self.text.ends_with(text) {
            self.text.push_str(text);
        }
        self.text.len() - text.len()..self.text.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_verdict_reads_back_as_it_was_pushed() {
        let pushed = [
            Verdict::Pass,
            Verdict::Drop,
            Verdict::Reject("no café"),
            Verdict::Reject("no café"),
            Verdict::Fault("é"),
            Verdict::Id(b"\xff\x00"),
            Verdict::Partition(7),
            Verdict::Topic(1),
            Verdict::Keep,
            Verdict::Rank { group: None, rank: -1, keep: 2 },
            Verdict::Rank { group: Some(b""), rank: 9, keep: 1 },
        ];
        let mut table = Verdicts::default();
        table.push(Verdict::Id(b"from an earlier batch"));
        table.clear();
        pushed.into_iter().for_each(|verdict| table.push(verdict));
        assert!(table.iter().eq(pushed));
    }

    #[test]
    fn a_failed_fill_leaves_the_table_as_it_was() {
        let mut table = Verdicts::default();
        table.push(Verdict::Reject("kept"));
        let result = table.push_all_or_none(|table| {
            table.push(Verdict::Reject("taken back"));
            Err(())
        });
        assert_eq!(result, Err(()));
        assert!(table.iter().eq([Verdict::Reject("kept")]));
    }
}
