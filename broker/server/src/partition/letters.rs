//! Dead letters that come back, and those that consumers make. One journal entry says both that a
//! letter was taken and what became of it, so none is taken twice or lost on the way.

use std::ops::ControlFlow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weirlog_cluster::Redriven;
use weirlog_log::{Origin, Stretch};
use weirlog_pipeline::{Past, Pipeline, Provenance};
use weirlog_records::{
    BatchBuilder, Body, Codec, Offset, PartitionId, PipelineVersion, Record, Tally, Timestamp,
};

use super::{Now, Partition, PartitionError, Pen, Reads, Receipt};

/// Each filtered redrive leaves gaps to remember, and the ledger is rewritten at every checkpoint.
const MAX_RUNS: usize = 100_000;

/// All of a partition's letters at some offsets of a dead-letter topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub offsets: Stretch,
    /// The dead-letter topic has deleted the letters below this offset.
    pub deleted: Offset,
    /// The codec that they share.
    pub codec: u8,
    pub letters: Vec<Returning>,
}

/// A dead letter on its way back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Returning {
    /// Its offset in the dead-letter topic.
    pub offset: Offset,
    pub timestamp: Timestamp,
    /// The record's body, as it was first sent.
    pub body: Bytes,
    pub past: Past,
}

impl Partition {
    /// The letters that it has taken back.
    pub(crate) fn redriven(&self) -> Result<Redriven, PartitionError> {
        let state = self.state()?;
        state.leadership()?;
        Ok(state.ledger.redriven.clone())
    }

    /// Judges the letters that it has not yet taken, by `version` or a later one. The receipt stands
    /// for those that it took before too.
    pub(crate) fn redrive(
        &self,
        pen: &mut Pen,
        version: PipelineVersion,
        run: &Run,
        now: Now,
    ) -> Result<(Receipt, Tally), PartitionError> {
        self.make_do(pen)?;
        let state = self.state()?;
        let (basis, taken) = (state.basis()?, &state.ledger.redriven);
        let Stretch { partition, from, end } = run.offsets;
        let letters: Vec<_> =
            run.letters.iter().filter(|letter| !taken.contains(partition, letter.offset)).collect();
        if letters.is_empty() {
            return Ok((basis.receipt(Offset(0)), Tally::default()));
        }
        let joins_a_run = letters.len() < run.letters.len()
            || taken.contains(partition, from + -1)
            || taken.contains(partition, end);
        if !joins_a_run && taken.runs() >= MAX_RUNS {
            return Err(PartitionError::Unavailable(format!(
                "filtered redrives have left {MAX_RUNS} gaps, which is all that a partition remembers; redrive without a filter"
            )));
        }
        self.check_pressure(&state, true, now)?;
        drop(state);
        if basis.plan.version < version {
            return Err(PartitionError::Busy(
                "the partition has yet to switch to the new pipeline",
            ));
        }

        let malformed = || PartitionError::Unavailable("a redriven record is malformed".to_owned());
        let (mut records, mut whole) = (Vec::new(), BatchBuilder::default());
        for (offset_delta, letter) in (0..).zip(&letters) {
            let body = Body::parse(&letter.body).ok_or_else(malformed)?;
            records.push(Record { offset_delta, timestamp: letter.timestamp, body });
            whole.push(basis.base + offset_delta.into(), letter.timestamp, &letter.body);
        }
        let codec = Codec::try_from(run.codec).map_err(|_| malformed())?;
        let whole = whole.finish(codec, None).ok_or_else(malformed)?;
        let pasts: Vec<_> = letters.iter().map(|letter| letter.past).collect();

        let (plan, no_stages) = (&basis.plan, Pipeline::empty(""));
        let dead_letter_partitions = &plan.dead_letter_partitions(self.id.index);
        let judged = (plan.pipeline()?.map_or(&no_stages, |pipeline| pipeline))
            .judge(&records, plan.source(self.id, basis.base, dead_letter_partitions))
            .map_err(|fault| PartitionError::Unavailable(fault.to_string()))?
            .redriven(&pasts);
        let fresh = pen.screen(&judged.local_ids(), None)?;
        let append = judged.into_append(whole, codec, &fresh, now.wall);
        let (tally, origin) =
            (append.tally, Origin::Redrive { letters: run.offsets, deleted: run.deleted });
        let receipt = self.write(pen, append, origin, &basis, now)?;
        Ok((Receipt { base: Offset(0), ..receipt }, tally))
    }

    /// Sends a copy of the record at `offset` to `destination`, as a consumer's dead letter. There is
    /// no receipt if that offset holds no record. It blocks.
    pub(crate) fn dead_letter(
        &self,
        pen: &mut Pen,
        (topic, offset): (&str, Offset),
        reason: &str,
        destination: PartitionId,
        now: Now,
    ) -> Result<Option<Receipt>, PartitionError> {
        self.make_do(pen)?;
        if !self.bounds(Reads::Committed, None, now)?.contains(&offset) {
            return Ok(None);
        }
        let state = self.state()?;
        let basis = state.basis()?;
        self.check_pressure(&state, true, now)?;
        drop(state);
        let (partition, version) = (self.id.index, basis.plan.version);
        let from = Provenance { topic, partition, version, time: now.wall };
        let append = self.page(offset..offset + 1)?.visit(|portion| {
            portion.records.first().map_or(ControlFlow::Continue(()), |record| {
                ControlFlow::Break(from.consumers_letter(
                    (offset, record),
                    reason,
                    destination,
                    basis.base,
                ))
            })
        })?;
        append.map(|append| self.write(pen, append, Origin::Consumer, &basis, now)).transpose()
    }
}
