//! A partition's part in filling the id windows: it derives ids from its own records, and admits
//! those that would meet it. Doing either twice changes nothing.

use std::ops::{ControlFlow, Range};

use serde::{Deserialize, Serialize};
use weirlog_log::{Origin, Stretch};
use weirlog_pipeline::Identified;
use weirlog_records::{Append, Offset, PartitionIndex, PipelineVersion, RecordId, Timestamp};

use super::{Now, Partition, PartitionError, Pen, Receipt};

/// One step of deriving ends after this much, so that it holds a thread only briefly.
const STEP_BYTES: usize = 4 << 20;
const STEP_IDS: usize = 10_000;
/// A step can end only between two calls, and a plugin may be slow on every record.
const CALL_RECORDS: usize = 64;
/// A fill leaves room for one id in so many bytes of the budget, so that it waits before producers do.
const BYTES_PER_SPARE_ID: usize = 256;

/// The ids of some stored records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Derived {
    /// Each record's offset, the partition where a resend of it would land, and its id.
    pub ids: Vec<(Offset, PartitionIndex, RecordId)>,
    /// How often a plugin faulted.
    pub faults: u64,
    /// The offset to go on from.
    pub next: Offset,
}

/// An id in the window.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Found {
    /// The offset that admitted it, and when.
    pub offset: Offset,
    pub at: Timestamp,
    /// The records that it was derived from, if a fill admitted it and the journal still says so.
    pub filled_from: Option<Stretch>,
}

impl Partition {
    /// The ids that this version gives to the first records at these offsets. It blocks, until it has
    /// a step's worth or `is_late`.
    pub(crate) fn derive(
        &self,
        version: PipelineVersion,
        offsets: Range<Offset>,
        is_late: impl Fn() -> bool,
    ) -> Result<Derived, PartitionError> {
        let plan = self.state()?.plan.clone();
        let pipeline = plan.pipeline_of(version)?;
        let mut derived = Derived { ids: Vec::new(), faults: 0, next: offsets.start };
        let mut bytes = 0;
        while derived.next < offsets.end && bytes < STEP_BYTES {
            let page = self.page(derived.next..offsets.end)?;
            let stopped_at = page.visit(|portion| {
                portion.records.chunks(CALL_RECORDS).try_for_each(|records| {
                    let source = plan.source(self.id, portion.offset_of(&records[0]), &[]);
                    let Identified { ids, faults } = pipeline.identify(records, source);
                    derived.faults += faults;
                    derived.ids.extend(records.iter().zip(ids).filter_map(|(record, placed)| {
                        placed.map(|(partition, id)| (portion.offset_of(record), partition, id))
                    }));
                    match derived.ids.len() >= STEP_IDS || is_late() {
                        true => {
                            ControlFlow::Break(portion.offset_of(&records[records.len() - 1]) + 1)
                        }
                        false => ControlFlow::Continue(()),
                    }
                })
            })?;
            if let Some(next) = stopped_at {
                return Ok(Derived { next, ..derived });
            }
            (derived.next, bytes) = (page.offsets.end, bytes + page.size_bytes());
            if is_late() {
                break;
            }
        }
        Ok(derived)
    }

    /// Admits the ids that this version gave to `records`. Each new one takes an empty offset, since
    /// the window is staged, cut and copied by offset.
    pub(crate) fn fill(
        &self,
        pen: &mut Pen,
        version: PipelineVersion,
        records: Stretch,
        ids: &[RecordId],
        now: Now,
    ) -> Result<Receipt, PartitionError> {
        self.make_do(pen)?;
        let basis = self.state()?.basis()?;
        basis.plan.pipeline_of(version)?;
        let fresh = ids.iter().zip(pen.screen(ids, None)?).filter(|(_, is_fresh)| *is_fresh);
        let ids: Vec<_> = (0..).zip(fresh).map(|(at, (id, _))| (*id, basis.base + at)).collect();
        if ids.is_empty() {
            return Ok(basis.receipt(basis.base));
        }
        pen.check_room(ids.len() + self.limits.dedup_memory_bytes as usize / BYTES_PER_SPARE_ID)?;
        let append = Append { reserved: ids.len() as u32, ids, ..Append::hole() };
        self.write(pen, append, Origin::Fill(records), &basis, now)
    }

    /// For each id, whether the window has it.
    pub(crate) fn knows(
        &self,
        pen: &mut Pen,
        ids: &[RecordId],
    ) -> Result<Vec<bool>, PartitionError> {
        self.state()?.leadership()?;
        ids.iter().map(|id| Ok(pen.window.lookup(*id)?.is_some())).collect()
    }

    /// Where and when the window admitted an id, if it has it. It blocks.
    pub(crate) fn find(
        &self,
        pen: &mut Pen,
        id: RecordId,
    ) -> Result<Option<Found>, PartitionError> {
        self.state()?.leadership()?;
        let Some(sighting) = pen.window.lookup(id)? else { return Ok(None) };
        let mut found = Found { offset: sighting.offset, at: sighting.wall, filled_from: None };
        let state = self.state()?;
        if (state.log.floor()..state.log.end()).contains(&found.offset)
            && let Some((entry, _)) = state.log.entries(found.offset)?.read()?
            && let Origin::Fill(records) = entry.context.origin
        {
            found.filled_from = Some(records);
        }
        Ok(Some(found))
    }
}
