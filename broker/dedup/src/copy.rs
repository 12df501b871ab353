//! Copies a window's committed ids to another node, a page at a time.

use std::ops::Range;

use weirlog_records::{Offset, PartitionId};

use crate::chunk::{self, Chunk};
use crate::disk::Reader;
use crate::{Error, IdStore, IdWindow};

/// The unexpired ids of a run of offsets.
#[derive(Debug, Default)]
pub struct Page {
    /// The ids, in the form that [`IdWindow::admit_page`] takes.
    pub chunks: Vec<Vec<u8>>,
    /// Where the run ends.
    pub end: Offset,
    /// Whether it ends early because the store has committed nothing beyond.
    pub is_last: bool,
}

impl IdStore {
    /// The committed ids from the start of `offsets`, as far as about `max_bytes` go. It blocks, and
    /// leaves the partition's window usable.
    pub fn page(
        &self,
        partition: PartitionId,
        offsets: Range<Offset>,
        max_bytes: usize,
    ) -> Result<Page, Error> {
        self.read(|reader| {
            let (stamp, numbers) = reader
                .head(partition)?
                .map_or((Offset(0), 0..0), |head| (head.stamp.offset, head.chunks));
            let end = stamp.clamp(offsets.start, offsets.end);
            let mut page = Page { chunks: Vec::new(), end, is_last: end < offsets.end };
            let mut bytes = 0;
            for number in
                first_reaching(reader, partition, numbers.clone(), offsets.start)?..numbers.end
            {
                let (mut part, mut reached) = (Chunk::default(), offsets.start);
                reader.chunk(partition, number, |stored| {
                    for (id, sighting) in chunk::entries(stored) {
                        reached = sighting.offset + 1;
                        // The first run's header can be longer here than it was in the middle of a chunk.
                        if offsets.contains(&sighting.offset) && !part.push(id, sighting) {
                            page.chunks.push(std::mem::take(&mut part).bytes().to_vec());
                            part.push(id, sighting);
                        }
                    }
                })?;
                bytes += part.bytes().len();
                page.chunks.push(part.bytes().to_vec());
                if reached >= end {
                    break;
                } else if bytes >= max_bytes {
                    return Ok(Page { end: reached, is_last: false, ..page });
                }
            }
            Ok(page)
        })
    }
}

/// The first of these chunks that has an id at `offset` or above.
fn first_reaching(
    reader: &Reader,
    partition: PartitionId,
    mut numbers: Range<u64>,
    offset: Offset,
) -> Result<u64, Error> {
    while !numbers.is_empty() {
        let middle = numbers.start.midpoint(numbers.end);
        reader.chunk(partition, middle, |stored| {
            match chunk::entries(stored).any(|(_, sighting)| sighting.offset >= offset) {
                true => numbers.end = middle,
                false => numbers.start = middle + 1,
            }
        })?;
    }
    Ok(numbers.start)
}

impl IdWindow {
    /// Admits one chunk of a [`Page`], whose ids must come after all that are here.
    pub fn admit_page(&mut self, chunk: &[u8]) {
        let entries: Vec<_> = chunk::entries(chunk).collect();
        for run in
            entries.chunk_by(|(_, one), (_, next)| (one.at, one.wall) == (next.at, next.wall))
        {
            let ids = run.iter().map(|(id, sighting)| (*id, sighting.offset));
            self.admit(ids, run[0].1.at, run[0].1.wall);
        }
    }
}
