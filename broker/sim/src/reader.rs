//! A `read_committed` consumer. It leaves out aborted records as Kafka's clients do: by the list that
//! comes with each fetch, and the markers that it meets.

use std::collections::BTreeSet;

use weirlog_records::{Batch, BatchHeader, Marker, Offset};
use weirlog_server::partition::{Partition, PartitionError, Reads};

use crate::Record;

/// What a consumer gets from one offset on.
#[derive(Default)]
pub(crate) struct Reading {
    /// Each record, with its offset and its serial number.
    pub records: Vec<(Offset, Record, usize)>,
    /// No other record will ever be read below this offset.
    pub end: Offset,
    pub has_skipped_aborted: bool,
}

pub(crate) fn read(partition: &Partition, mut from: Offset) -> Result<Reading, PartitionError> {
    let (mut reading, mut scratch) = (Reading::default(), Vec::new());
    loop {
        let mut located = partition.locate(from, None, Reads::Committed)?;
        let Some(span) = located.span else {
            let end = if located.stable < located.end { None } else { partition.committed() };
            return Ok(Reading { end: end.unwrap_or(located.stable).max(from), ..reading });
        };
        let (bytes, asked, mut aborting) = (span.read(usize::MAX)?, from, BTreeSet::new());
        for batch in batches(&bytes) {
            let (header, producer) = (batch.header(), batch.header().stamp.id);
            from = header.last_offset() + 1;
            let begun = located.aborts.extract_if(.., |abort| abort.first < from);
            aborting.extend(begun.map(|abort| abort.producer));
            if let Some(marker) = Marker::of(&batch) {
                aborting.retain(|other| marker.commits || *other != producer);
            } else if header.is_transactional() && aborting.contains(&producer) {
                reading.has_skipped_aborted = true;
            } else {
                for record in batch.records(&mut scratch, 1 << 20).expect("a served batch opens") {
                    let record = record.expect("a served record is whole");
                    let offset = header.offset_of(&record);
                    let (record, serial) = Record::from_body(&record.body);
                    reading.records.extend((offset >= asked).then_some((offset, record, serial)));
                }
            }
        }
        assert!(from > asked, "a fetch at {asked} made no progress");
    }
}

pub(crate) fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    std::iter::from_fn(move || {
        let header = (!bytes.is_empty()).then(|| BatchHeader::parse(bytes))?;
        let whole = bytes.split_off(..header.expect("a served batch has a header").size_bytes);
        Some(whole.and_then(|whole| Batch::parse(whole).ok()).expect("a served batch is whole"))
    })
}
