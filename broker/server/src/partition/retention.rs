//! The retention stage: a leader shows its segments to the plugin, which names the log's new start.

use weirlog_abi::Kind;
use weirlog_abi::host::{Group, Log, Retention, Segment};
use weirlog_cluster::Cleaning;
use weirlog_log::Summary;
use weirlog_pipeline::Cleaner;
use weirlog_records::Offset;

use super::batches::OVERTAKEN;
use super::cleaning::{Haste, check_cap};
use super::{Now, Partition, PartitionError};

impl Partition {
    /// On a leader, what to ask of the controller if the stage calls for more to go. `groups` has every
    /// group that has committed an offset here. It blocks.
    pub fn retain(
        &self,
        groups: &[Group<'_>],
        haste: Haste,
        now: Now,
    ) -> Result<Option<Cleaning>, PartitionError> {
        let state = self.state()?;
        let (before, plan) = (state.choice()?, state.plan.clone());
        drop(state);
        let cleaner = plan.cleaner(Kind::Retention)?.capped(haste != Haste::Forced);
        let start = self.find_start(&cleaner, groups, now)?;
        let state = self.state()?;
        let done = state.choice()?;
        if (done.epoch, done.version) != (before.epoch, before.version) {
            return Err(OVERTAKEN);
        }
        Ok((start > done.start).then(|| state.starting_at(start, done)))
    }

    /// Where `cleaner` would have the log start. A fault, or more than its cap, is an error. It blocks.
    pub(crate) fn find_start<'g>(
        &self,
        cleaner: &Cleaner,
        groups: &[Group<'g>],
        now: Now,
    ) -> Result<Offset, PartitionError> {
        let state = self.state()?;
        let old = state.choice()?.start;
        let end = state.log.readable_end().min(state.settled()).max(old);
        let held: Vec<_> =
            state.log.segments().filter(|s| s.records > 0 && s.records_end > old).collect();
        let reserved_end = state.log.end();
        drop(state);
        // An offset that the log has never reached says nothing of what its group has read.
        let believed = |group: &Group<'g>| match group.committed_offset {
            offset if offset > reserved_end.0 => Group { committed_offset: old.0, ..*group },
            _ => *group,
        };
        let groups = &groups.iter().map(believed).collect::<Vec<_>>();
        let segments = &held.iter().map(as_shown).collect::<Vec<_>>();
        let log =
            Log { now_ms: now.wall.0, start_offset: old.0, end_offset: end.0, segments, groups };
        let start = match cleaner.retain(&log) {
            Retention::Start(start) => Offset(start),
            // An empty log has nothing to wait for.
            Retention::Reject(_) if end == old => old,
            Retention::Reject(why) => return Err(PartitionError::StageHeld(why)),
            Retention::Fault(cause) => return Err(PartitionError::StageFault(cause)),
        };
        // The log starts just after its last deleted record, so a consumer that has read that stays in range.
        let reached = held.iter().rfind(|segment| segment.offsets.start < start);
        let start = reached.map_or(old, |segment| start.min(segment.records_end));
        if start > old && cleaner.max_delete.is_some() {
            let going = self.amount(old..start)?.records;
            check_cap(cleaner, going, self.amount(old..end)?.records)?;
        }
        Ok(start)
    }
}

fn as_shown(segment: &Summary) -> Segment {
    Segment {
        first_offset: segment.offsets.start.0,
        last_offset: segment.records_end.0 - 1,
        size_bytes: segment.log_bytes,
        min_event_ms: segment.timestamps[0].0,
        max_event_ms: segment.timestamps[1].0,
        first_append_ms: segment.first_append.0,
        last_append_ms: segment.last_append.0,
    }
}
