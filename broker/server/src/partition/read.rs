//! What consumers see of a partition: committed records only, and never a hole at the end, or before
//! the last stable offset.

use serde::{Deserialize, Serialize};
use weirlog_cluster::Abort;
use weirlog_log::Span;
use weirlog_records::{LeaderEpoch, Offset, Position, Timestamp};

use super::PartitionStatus;
use super::{Now, Partition, PartitionError, State};

/// The answer to a fetch.
#[derive(Debug)]
pub struct Located {
    /// The log's first offset.
    pub start: Offset,
    /// The end that this consumer is told of.
    pub end: Offset,
    /// The last stable offset that it is told of.
    pub stable: Offset,
    /// The batches from its offset on, if there are any.
    pub span: Option<Span>,
    /// Under [`Reads::Committed`], the aborted transactions that may have records among those.
    pub aborts: Vec<Abort>,
}

/// What a consumer reads of transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reads {
    /// All that is stored.
    Uncommitted,
    /// Nothing from the first record of an open transaction on.
    Committed,
}

/// A place in a log that a client can ask for.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// The start.
    Earliest,
    /// The end.
    Latest,
    /// The record with the latest time.
    MaxTimestamp,
    /// The first record whose time is at least this.
    At(Timestamp),
}

impl Partition {
    /// Finds the batches from `offset` on. `epoch` is the leadership that the client believes in.
    pub fn locate(
        &self,
        offset: Offset,
        epoch: Option<LeaderEpoch>,
        reads: Reads,
    ) -> Result<Located, PartitionError> {
        let state = self.state()?;
        state.check_epoch(epoch)?;
        let (log, start) = (&state.log, state.cleaning().start);
        if offset < start || offset > log.end() {
            return Err(PartitionError::OutOfRange);
        }
        if offset < state.withheld_below() {
            return Err(PartitionError::Uncompacted);
        }
        // A consumer inside the trailing hole is at the end, and must not be told that it is past it.
        let end = log.readable_end().max(if offset <= log.committed() { offset } else { start });
        let hole = state.ledger.isolation.stable_end(log.committed());
        let stable = hole.as_ref().map_or(end, |hole| {
            hole.start.max(if offset <= hole.end { offset } else { start }).clamp(start, end)
        });
        let (mut scan, mut aborts, mut limit) = (log.scan_offset(offset)?, Vec::new(), None);
        if reads == Reads::Committed {
            let until = hole.map_or(log.committed(), |hole| hole.end);
            scan = scan.filter(|_| offset < until);
            if let Some(scan) = &scan {
                // The markers below this may be gone, and so are their records.
                let from = offset.max(state.cleaning().purged);
                let cut;
                (aborts, cut) = state.ledger.isolation.aborts_among(from..until.min(scan.end));
                if cut < scan.end {
                    limit = log.scan_offset(cut)?.map(|limit| (limit, cut));
                }
            }
        }
        drop(state);
        let span = match (scan, limit) {
            (Some(scan), Some(limit)) => scan.span_between(offset, limit)?,
            (scan, _) => scan.map(|scan| scan.span_from(offset)).transpose()?,
        };
        Ok(Located { start, end, stable, span, aborts })
    }

    /// Whether a consumer at `offset` can be served with no wait for the disk, as far as is known.
    pub fn is_warm(&self, offset: Offset, now: Now) -> bool {
        self.state().ok().is_none_or(|state| state.log.is_warm(offset, now.wall))
    }

    /// The offset of a moment, with its record's time and the epoch that wrote it. It may block.
    pub fn offset_at(
        &self,
        moment: Moment,
        epoch: Option<LeaderEpoch>,
        reads: Reads,
    ) -> Result<Option<(Offset, Timestamp, LeaderEpoch)>, PartitionError> {
        let state = self.state()?;
        let current = state.check_epoch(epoch)?;
        let (log, start) = (&state.log, state.cleaning().start);
        let end = state.end_for(reads);
        let time = match moment {
            Moment::Earliest => {
                return Ok(Some((start, Timestamp::NONE, log.epoch_at(start).unwrap_or(current))));
            }
            _ if !state.leadership()?.isr.is_established() => {
                return Err(PartitionError::EndUnknown);
            }
            Moment::Latest => return Ok(Some((end, Timestamp::NONE, current))),
            Moment::MaxTimestamp => log.max_timestamp(),
            Moment::At(time) => time,
        };
        drop(state);
        let mut from = start;
        // The segment that holds the start may have such a time only in records that are deleted.
        loop {
            let Some(scan) = self.state()?.log.scan_time(time, from)? else { return Ok(None) };
            let next = scan.end;
            if let Some((offset, time)) = scan.first_at(time, from)? {
                let epoch = self.state()?.log.epoch_at(offset).unwrap_or(current);
                return Ok((offset < end).then_some((offset, time, epoch)));
            }
            from = next;
        }
    }

    /// The last epoch up to `epoch` that wrote here, and where its offsets end, if that is known. A
    /// consumer beyond that end has read records that were cut.
    pub fn end_of_epoch(
        &self,
        epoch: LeaderEpoch,
        claimed: Option<LeaderEpoch>,
    ) -> Result<Option<Position>, PartitionError> {
        let state = self.state()?;
        let current = state.check_epoch(claimed)?;
        let mut end = state.log.end_of_epoch(epoch);
        if epoch == current || end.epoch.0 < 0 {
            end.epoch = epoch;
        }
        Ok((0..=current.0).contains(&epoch.0).then_some(end))
    }

    /// The log's first offset.
    pub fn start(&self) -> Result<Offset, PartitionError> {
        Ok(self.state()?.cleaning().start)
    }

    /// Whether consumers are waiting for it to be compacted.
    pub fn withholds_records(&self) -> bool {
        self.state().is_ok_and(|state| state.withheld_below() > Offset(0))
    }

    /// Its figures.
    pub fn status(&self) -> Result<PartitionStatus, PartitionError> {
        let state = self.state()?;
        let start_offset = state.cleaning().start;
        let is_current = |version| state.leadership.is_some() && version == state.plan.version;
        let troubles = state.troubles.values().filter(|(version, _)| is_current(*version));
        Ok(PartitionStatus {
            start_offset,
            end_offset: state.end_for(Reads::Uncommitted),
            stable_offset: state.end_for(Reads::Committed),
            reserved_end: state.log.end(),
            size_bytes: state.log.size_bytes(),
            undelivered_parcels: state.ledger.outbox.pending().count(),
            tally: state.log.tally(),
            troubles: troubles.map(|(_, trouble)| trouble.clone()).collect(),
        })
    }
}

impl State {
    /// Where the log ends, as such a consumer is told.
    fn end_for(&self, reads: Reads) -> Offset {
        let end = self.log.readable_end();
        let hole = self.ledger.isolation.stable_end(self.log.committed());
        let hole = hole.filter(|_| reads == Reads::Committed);
        hole.map_or(end, |hole| hole.start.min(end)).max(self.cleaning().start)
    }

    /// A leader serves nothing below this offset, where it may still have records that an earlier one
    /// had removed, or had removed the tombstones of.
    fn withheld_below(&self) -> Offset {
        let Some(leadership) = &self.leadership else { return Offset(0) };
        let purged =
            Some(self.cleaning().purged).filter(|purged| self.log.compacted().end < *purged);
        let (sieves_end, reach) = leadership.inherited_sieves;
        purged.max((self.log.sieved() < sieves_end).then_some(reach)).unwrap_or_default()
    }

    /// The epoch under which this replica leads, if the caller has no other in mind.
    pub(super) fn check_epoch(
        &self,
        claimed: Option<LeaderEpoch>,
    ) -> Result<LeaderEpoch, PartitionError> {
        let current = self.leadership()?.epoch;
        match claimed {
            Some(claimed) if claimed < current => Err(PartitionError::FencedEpoch),
            Some(claimed) if claimed > current => Err(PartitionError::UnknownEpoch),
            _ => Ok(current),
        }
    }
}
