//! Reads a partition of an internal topic into its machine. A record of an unknown format is reported
//! and passed over, so that it costs no other. Damage stops the load until the replica is mended.

use std::sync::Arc;

use tokio::time::Instant;
use weirlog_cluster::Voided;
use weirlog_records::{Batch, BatchError, BatchHeader, Offset};

use super::{FOREVER, Office, Term};
use crate::node::Node;
use crate::partition::{Partition, PartitionError, Pen, Reads, Receipt};
use crate::replica::WaitError;

/// How much is read at a time, unless one batch is larger.
const CHUNK_BYTES: usize = 1 << 20;

struct Loader<O> {
    term: Term,
    office: O,
    voided: Voided,
    next: Offset,
    end: Offset,
    max_decompressed_bytes: usize,
    /// How many records or batches were passed over, and where the first was.
    unreadable: Option<(u64, Offset)>,
}

/// Whatever earlier leaders left in the log will be committed under this one, so it waits for that.
pub(super) async fn load<O: Office>(node: &Arc<Node>, term: &Term) -> Result<O, WaitError> {
    // Markers go straight to a log that withholds records. With the pen, none is on its way there.
    let look = |partition: &Partition, _: &mut Pen, _| match partition.withholds_records() {
        true => Err(PartitionError::Uncompacted),
        false => partition.status(),
    };
    let (replica, status) = (&term.replica, term.replica.with_pen(node, look).await?);
    let (next, end) = (status.start_offset, status.reserved_end);
    let inherited = Receipt { epoch: term.epoch, base: end, end, log_append_time: None };
    replica.settled(inherited, true, Instant::now() + FOREVER).await?;

    let mut loader = Loader {
        term: term.clone(),
        office: O::empty(node.config, term.epoch),
        voided: replica.partition.voided()?,
        next,
        end,
        max_decompressed_bytes: node.config.decompressed_max_bytes,
        unreadable: None,
    };
    while loader.next < end {
        loader = node.on_disk(move || loader.read_chunk().map(|()| loader)).await?;
    }
    if let Some((count, first)) = loader.unreadable {
        tracing::error!(
            "{}: {count} records or batches cannot be read and are passed over, the first at offset {first}",
            replica.name
        );
    }
    loader.office.resume(node.now());
    Ok(loader.office)
}

impl<O: Office> Loader<O> {
    /// It blocks.
    fn read_chunk(&mut self) -> Result<(), PartitionError> {
        let replica = self.term.replica.clone();
        let partition = &replica.partition;
        let located = partition.locate(self.next, Some(self.term.epoch), Reads::Uncommitted)?;
        let Some(span) = located.span else {
            self.next = self.end;
            return Ok(());
        };
        let chunk = span.read(CHUNK_BYTES)?;

        let (mut rest, mut next) = (&chunk[..], self.next);
        while let Ok(header) = BatchHeader::parse(rest)
            && let Some(bytes) = rest.split_off(..header.size_bytes)
        {
            let is_open = header.is_transactional()
                && partition.is_open(header.stamp.id, header.base_offset)?;
            if self.replay(bytes, is_open).is_err() {
                self.pass_over(header.base_offset);
            }
            next = header.last_offset() + 1;
        }
        self.next = next;
        Ok(())
    }

    /// The partition knows how each transaction has ended, even if compaction has removed its marker.
    fn replay(&mut self, bytes: &[u8], is_open: bool) -> Result<(), BatchError> {
        let (batch, mut scratch) = (Batch::parse(bytes)?, Vec::new());
        if batch.header().is_control() || self.voided.contains(batch.header()) {
            return Ok(());
        }
        for record in batch.records(&mut scratch, self.max_decompressed_bytes)? {
            let record = record?;
            let offset = batch.header().offset_of(&record);
            if offset >= self.next
                && self
                    .office
                    .replay(&record.body, is_open.then_some(batch.header().stamp.id))
                    .is_err()
            {
                self.pass_over(offset);
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, offset: Offset) {
        self.unreadable.get_or_insert((0, offset)).0 += 1;
    }
}
