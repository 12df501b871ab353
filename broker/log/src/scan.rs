//! Goes through the batches of one segment, with no access to the log. An index gives only a hint,
//! and nothing is passed over or handed out before it is checked.

use std::ops::Range;

use weirlog_records::{Batch, BatchHeader, Offset, Timestamp};

use crate::LogError;
use crate::epochs::Epochs;
use crate::folder::Handle;
use crate::index::Search;
use crate::reader::Reader;
use crate::segment::{Extent, INDEX_INTERVAL_BYTES};
use crate::walk::{READ_AHEAD_BYTES, read_header};

/// One read takes in every header between two rows of an index.
pub(crate) const SCAN_BYTES: usize = INDEX_INTERVAL_BYTES as usize + 2 * BatchHeader::BYTES;

/// A search through the batches of one segment, from near its target.
#[derive(Debug)]
pub struct Scan {
    pub(crate) reader: Reader,
    pub(crate) order: Order,
    /// Until it is taken, the search of the index.
    pub(crate) hint: Option<Search>,
    /// A batch's last offset and latest time, before which no time is later, according to the time index.
    pub(crate) hinted_time: Option<(Offset, Timestamp)>,
    pub(crate) more_follows: bool,
    /// The offset after the segment.
    pub end: Offset,
}

/// What the next batch's offset and epoch must be, since its CRC covers neither.
#[derive(Debug)]
pub(crate) struct Order {
    /// From the segment's start to the end of the last record that is scanned.
    records: Range<Offset>,
    next: Offset,
    may_have_holes: bool,
    epochs: Epochs,
}

impl Order {
    pub fn of(extent: &Extent, epochs: Epochs) -> Order {
        let may_have_holes = extent.journaled || extent.sparse;
        Order {
            records: extent.base..extent.records_end,
            next: extent.base,
            may_have_holes,
            epochs,
        }
    }

    fn check(&self, header: &BatchHeader, is_last: bool) -> Result<(), &'static str> {
        let (base, end) = (header.base_offset, self.records.end);
        let fits = (self.next..end).contains(&base)
            && (self.may_have_holes || base == self.next)
            && (base..end).contains(&header.last_offset())
            && is_last == (header.last_offset() + 1 == end);
        if fits { self.epochs.check(header) } else { Err("the batch's offsets are out of order") }
    }
}

/// Stored batches, which are handed out as they are once they have been checked.
#[derive(Debug)]
pub struct Span {
    /// It stands at the first.
    scan: Scan,
    /// Their size.
    pub size_bytes: usize,
    /// The size of the first.
    pub first_batch_bytes: usize,
    /// Whether a later segment has committed records.
    pub more_follows: bool,
}

impl Span {
    /// Checks the batches that lie within the first `len` bytes, and says where those bytes are. They
    /// are in the page cache afterwards. It may block.
    pub fn check(self, len: usize) -> Result<(Handle, Range<u64>), LogError> {
        self.visit(len, |_| {})
    }

    /// The first `max_bytes`, or the first batch if that is larger. It may block.
    pub fn read(self, max_bytes: usize) -> Result<Vec<u8>, LogError> {
        let len = self.size_bytes.min(max_bytes).max(self.first_batch_bytes);
        let mut bytes = Vec::with_capacity(len);
        self.visit(len, |checked| bytes.extend_from_slice(checked)).map(|_| bytes)
    }

    /// Shows the first `len` bytes to `visit`, each whole batch once it is checked.
    fn visit(
        mut self,
        len: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<(Handle, Range<u64>), LogError> {
        let scan = &mut self.scan;
        let range = scan.reader.at..scan.reader.at + len as u64;
        scan.reader.read_ahead_bytes = READ_AHEAD_BYTES.min(len + BatchHeader::BYTES);
        // The header after them is read too, as a batch whose offset has grown would overlap it.
        while let Some(header) = scan.header()? {
            let left = (range.end - scan.reader.at) as usize;
            if header.size_bytes > left {
                visit(scan.reader.peek(left)?);
                break;
            }
            scan.check_crc(header.size_bytes)?;
            visit(scan.reader.peek(header.size_bytes)?);
            scan.pass(&header);
        }
        Ok((self.scan.reader.file, range))
    }
}

impl Scan {
    /// The header of the batch that it stands at, if there is one.
    fn header(&mut self) -> Result<Option<BatchHeader>, LogError> {
        if self.reader.is_done() {
            return Ok(None);
        }
        let header = read_header(&mut self.reader)?;
        let checked = match (self.reader.end - self.reader.at).checked_sub(header.size_bytes as u64)
        {
            Some(bytes_after) => self.order.check(&header, bytes_after == 0),
            None => Err("the batch runs past the end of its segment"),
        };
        checked.map(|()| Some(header)).map_err(|cause| self.reader.damaged(cause))
    }

    fn check_crc(&mut self, size_bytes: usize) -> Result<(), LogError> {
        let parsed = Batch::parse(self.reader.peek(size_bytes)?).map(drop);
        parsed.map_err(|cause| self.reader.damaged(cause))
    }

    fn pass(&mut self, header: &BatchHeader) {
        self.reader.at += header.size_bytes as u64;
        self.order.next = header.last_offset() + 1;
    }

    fn rewind(&mut self) {
        (self.reader.at, self.order.next) = (0, self.order.records.start);
    }

    /// Moves to the batch that the index names, and says whether it is there.
    fn follow_hint(&mut self) -> bool {
        let Some((delta, at)) = self.hint.take().and_then(Search::finish) else { return false };
        self.reader.at = at.into();
        let last = self.order.records.start + delta;
        let is_hinted = |it: &BatchHeader| {
            self.order.records.contains(&it.base_offset) && it.last_offset() == last
        };
        let hinted = read_header(&mut self.reader).ok().filter(is_hinted);
        match hinted {
            Some(header) => self.order.next = header.base_offset,
            None => self.rewind(),
        }
        hinted.is_some()
    }

    /// Moves to the first batch that `wanted` accepts.
    pub(crate) fn seek(
        &mut self,
        wanted: impl Fn(&BatchHeader) -> bool,
    ) -> Result<Option<BatchHeader>, LogError> {
        let (mut is_hinted, mut passed_bytes) = (self.follow_hint(), 0);
        while let Some(header) = self.header()? {
            if !wanted(&header) {
                passed_bytes = if std::mem::take(&mut is_hinted) { 0 } else { header.size_bytes };
                self.pass(&header);
                continue;
            }
            if header.base_offset > self.order.next && passed_bytes > 0 {
                // The hole may be records of the last batch, which its header has lost count of.
                self.reader.at -= passed_bytes as u64;
                self.check_crc(passed_bytes)?;
                self.reader.at += passed_bytes as u64;
            }
            return Ok(Some(header));
        }
        Ok(None)
    }

    /// The batches from the one that holds `offset`, or follows it, to the end of the scan.
    pub fn span_from(mut self, offset: Offset) -> Result<Span, LogError> {
        let Some(header) = self.seek(|header| header.last_offset() >= offset)? else {
            return Err(self.reader.damaged(format!("the batch for offset {offset} is missing")));
        };
        let size_bytes = (self.reader.end - self.reader.at) as usize;
        let (first_batch_bytes, more_follows) = (header.size_bytes, self.more_follows);
        Ok(Span { scan: self, size_bytes, first_batch_bytes, more_follows })
    }

    /// The same, but only as far as `limit` finds the batch that holds `end`, or follows it. There are
    /// none if that is the first.
    pub fn span_between(
        self,
        offset: Offset,
        (limit, end): (Scan, Offset),
    ) -> Result<Option<Span>, LogError> {
        let is_same_segment = limit.end == self.end;
        let mut span = self.span_from(offset)?;
        if is_same_segment {
            let bytes_after = limit.span_from(end)?.size_bytes;
            (span.size_bytes, span.more_follows) =
                (span.size_bytes.saturating_sub(bytes_after), false);
        }
        Ok((span.size_bytes > 0).then_some(span))
    }

    /// The first record from `from` on whose time is at least `time`: its offset and its own time.
    pub fn first_at(
        mut self,
        time: Timestamp,
        from: Offset,
    ) -> Result<Option<(Offset, Timestamp)>, LogError> {
        if let Some((offset, latest)) = self.hinted_time {
            let found = self.seek(|header| header.last_offset() >= offset)?;
            if found.map(|header| (header.last_offset(), header.max_timestamp))
                != Some((offset, latest))
            {
                self.rewind();
            }
        }
        let mut scratch = Vec::new();
        while let Some(header) =
            self.seek(|h| h.max_timestamp >= time && h.last_offset() >= from)?
        {
            let found = Batch::parse(self.reader.peek(header.size_bytes)?).and_then(|batch| {
                // The batch was held to a limit when it was written.
                for record in batch.records(&mut scratch, usize::MAX)? {
                    let record = record?;
                    let offset = header.offset_of(&record);
                    if record.timestamp >= time && offset >= from {
                        return Ok(Some((offset, record.timestamp)));
                    }
                }
                Ok(None)
            });
            if let Some(found) = found.map_err(|cause| self.reader.damaged(cause))? {
                return Ok(Some(found));
            }
            self.pass(&header);
        }
        Ok(None)
    }
}
