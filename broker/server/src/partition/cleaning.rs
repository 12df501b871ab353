//! What is to be removed, by Kafka's rules. A leader chooses, the metadata commits the choice, and then
//! every replica carries it out on its own files.

use serde::{Deserialize, Serialize};
use weirlog_abi::Kind;
use weirlog_cluster::settings::TopicConfig;
use weirlog_cluster::{Cleaning, Mark};
use weirlog_log::Summary;
use weirlog_pipeline::Cleaner;
use weirlog_records::{Offset, PipelineVersion, Timestamp};

use super::Trouble;
use super::{Now, Partition, PartitionError, Rejection, State};

/// Which rules to apply.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Those of `cleanup.policy=delete`.
    pub retention: bool,
    /// Those of `cleanup.policy=compact`.
    pub compaction: bool,
    /// How soon.
    pub haste: Haste,
}

/// Why a partition is being cleaned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Haste {
    /// Its timer has run out, and it compacts only if enough is new.
    WhenDue,
    /// Someone asks for it.
    Now,
    /// Someone asks for it, whatever the stages' caps.
    Forced,
}

impl Partition {
    /// On a leader, what to ask of the controller so that the log starts at `start`, or with none at its end.
    pub fn delete_before(&self, start: Option<Offset>) -> Result<Cleaning, PartitionError> {
        let state = self.state()?;
        let (leadership, done) = (state.leadership()?, state.choice()?);
        if !state.plan.config.deletes {
            return Err(Rejection::Undeletable.into());
        }
        let is_known = |start| start <= state.log.committed().max(done.start);
        if !start.is_some_and(is_known) && !leadership.isr.is_established() {
            return Err(PartitionError::EndUnknown);
        }
        let start = start.unwrap_or(state.log.readable_end());
        if start < Offset(0) || !is_known(start) {
            return Err(PartitionError::OutOfRange);
        }
        Ok(state.starting_at(done.start.max(start), done))
    }

    /// Begins a new segment, if the present one has a write below `offset`.
    pub(crate) fn seal_below(&self, offset: Offset) -> Result<(), PartitionError> {
        Ok(self.state()?.log.seal_below(offset)?)
    }

    /// Notes what became of a stage's last pass under this version, for [`Partition::status`].
    pub(crate) fn note_trouble(
        &self,
        stage: Kind,
        version: PipelineVersion,
        trouble: Option<Trouble>,
    ) {
        if let Ok(mut state) = self.state() {
            state.troubles.remove(&stage);
            state.troubles.extend(trouble.map(|trouble| (stage, (version, trouble))));
        }
    }

    /// On a leader, what to ask of the controller if these rules call for anything more to go.
    pub fn next_cleaning(&self, rules: Rules, now: Now) -> Option<Cleaning> {
        let state = self.state().ok()?;
        let (config, log) = (&state.plan.config, &state.log);
        let leadership = state.leadership.as_ref()?;
        let done = state.choice().ok()?;
        let segments: Vec<_> = log.segments().filter(|s| s.offsets.end > done.dropped).collect();
        let mut next = done;
        if rules.retention && config.deletes {
            for segment in expired(&segments, config, now.wall) {
                if segment.offsets.end <= state.decided() {
                    if segment.records > 0 {
                        next.start = next.start.max(segment.records_end);
                    }
                    next.dropped = segment.offsets.end;
                }
            }
        }
        if rules.compaction && config.compacted && state.plan.cleaners.compaction.is_none() {
            // The last record always stays, so that the end which consumers see never moves back.
            let last_record = log.readable_end() + -1;
            let own = log.compacted().end;
            if let Some(everywhere) = leadership.isr.compacted_everywhere(own, now.monotonic_ms) {
                if age_ms(next.aging.at, now.wall) >= config.delete_retention_ms {
                    let offset = next.aging.offset.min(everywhere).min(last_record);
                    next.purged = next.purged.max(offset);
                }
                let offset = everywhere.min(done.compacted);
                if next.aging.offset <= next.purged && offset > next.aging.offset {
                    next.aging = Mark { offset, at: now.wall };
                }
            }
            if own >= done.compacted
                && let Some(end) = compactable(&segments, done.compacted, config, rules.haste, now.wall)
                && let end = end.min(state.settled())
                // Or a replica might let a record supersede others that a sieve is about to remove.
                && end >= log.sieves_end()
            {
                next.compacted = done.compacted.max(end);
            }
        }
        (next != done).then_some(next)
    }
}

pub(super) fn age_ms(then: Timestamp, now: Timestamp) -> i64 {
    now.0.saturating_sub(then.0)
}

/// The first segments, as far as they are too old, and then as far as the rest are large enough.
fn expired<'s>(segments: &'s [Summary], config: &TopicConfig, now: Timestamp) -> &'s [Summary] {
    let mut left_bytes: u64 = segments.iter().map(|segment| segment.log_bytes).sum();
    let goes = |segment: &&Summary| {
        left_bytes -= segment.log_bytes;
        config.retention_ms.is_some_and(|ms| age_ms(segment.newest, now) > ms as i64)
            || config.retention_bytes.is_some_and(|bytes| left_bytes >= bytes)
    };
    &segments[..segments.iter().take_while(goes).count()]
}

/// How far to compact, if enough has been written above `compacted`, or has waited for long enough.
pub(super) fn compactable(
    segments: &[Summary],
    compacted: Offset,
    config: &TopicConfig,
    haste: Haste,
    now: Timestamp,
) -> Option<Offset> {
    let (clean, dirty) =
        segments.split_at(segments.partition_point(|s| s.offsets.end <= compacted));
    let is_overdue = |s: &Summary| {
        haste != Haste::WhenDue || age_ms(s.first_append, now) >= config.max_compaction_lag_ms
    };
    let is_ripe = |segment: &&Summary| {
        let lag_ms = config.min_compaction_lag_ms;
        (segment.is_sealed || is_overdue(segment))
            && (lag_ms == 0 || age_ms(segment.newest, now) >= lag_ms)
    };
    let ripe = &dirty[..dirty.iter().take_while(is_ripe).count()];
    let bytes =
        |run: &[Summary]| run.iter().map(|s| s.log_bytes + s.journal_bytes).sum::<u64>() as f64;
    let ratio = bytes(ripe) / (bytes(clean) + bytes(ripe));
    let is_due = is_overdue(ripe.first()?) || ratio > config.min_cleanable_dirty_ratio;
    ripe.last().filter(|_| is_due).map(|last| last.offsets.end)
}

/// Holds a pass back if it would delete more than its stage allows.
pub(super) fn check_cap(cleaner: &Cleaner, going: u64, held: u64) -> Result<(), PartitionError> {
    match cleaner.max_delete.filter(|cap| !cap.allows(going, held)) {
        None => Ok(()),
        Some(cap) => Err(PartitionError::StageHeld(format!(
            "it would delete {going} of {held} records, and max_delete is {cap}; raise that, or run `weirlog topic clean --force`"
        ))),
    }
}

impl State {
    /// On a leader, what it builds its next choice on.
    pub(super) fn choice(&self) -> Result<Cleaning, PartitionError> {
        Ok(Cleaning {
            epoch: self.leadership()?.epoch,
            version: self.plan.version,
            ..self.cleaning()
        })
    }

    /// The choice after `done` that has the log start at `start`.
    pub(super) fn starting_at(&self, start: Offset, done: Cleaning) -> Cleaning {
        // A segment may end in offsets that hold no record, and so above the new start.
        let emptied = self.log.segments().take_while(|segment| {
            (segment.records == 0 || segment.records_end <= start)
                && segment.offsets.end <= self.log.committed()
        });
        let dropped = emptied.fold(done.dropped.max(start), |end, s| end.max(s.offsets.end));
        Cleaning { start, dropped, ..done }
    }

    /// What the metadata has removed from this log.
    pub(super) fn cleaning(&self) -> Cleaning {
        self.cleaning.within(self.log.end_of_epoch(self.cleaning.epoch).offset)
    }

    /// The writes below this offset are committed, their transactions ended, and their parcels delivered.
    pub(super) fn settled(&self) -> Offset {
        self.ledger.outbox.first_written().into_iter().fold(self.decided(), Offset::min)
    }

    /// The writes below this offset can go from the disk.
    pub(super) fn droppable(&self) -> Offset {
        self.cleaning().dropped.min(self.settled())
    }

    pub(super) fn has_droppable_segment(&self) -> bool {
        self.log.has_segment_below(self.cleaning.dropped)
            && self.log.has_segment_below(self.droppable())
    }
}
