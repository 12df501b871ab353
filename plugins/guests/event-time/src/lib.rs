//! Ages segments against the stream's own time, so that a backfill is not deleted as it arrives.
//!
//! That time is the latest that two records vouch for. So one stray timestamp cannot move it.

use serde::Deserialize;
use weirlog_sdk::{Age, Log, Reject, Retention, Segment};

/// How far a producer's clock may run ahead of the broker's, and still be believed.
const SKEW_MS: i64 = 60 * 60 * 1000;

#[derive(Deserialize)]
struct EventTime {
    max_age: Age,
}

fn believed(time_ms: i64, segment: &Segment) -> Option<i64> {
    (0..=segment.last_append_ms.saturating_add(SKEW_MS)).contains(&time_ms).then_some(time_ms)
}

fn newest(segment: &Segment) -> Option<i64> {
    believed(segment.max_event_ms, segment)
}

fn stream_time(segments: &[Segment]) -> Option<i64> {
    let witnesses = |segment: &Segment| {
        // Equal times may be one record's.
        let has_two = segment.min_event_ms < segment.max_event_ms;
        [newest(segment), believed(segment.min_event_ms, segment).filter(|_| has_two)]
    };
    let mut times: Vec<i64> = segments.iter().flat_map(witnesses).flatten().collect();
    times.sort_unstable();
    times.into_iter().nth_back(1)
}

impl Retention for EventTime {
    fn start(&self, log: &Log) -> Result<i64, Reject> {
        let Some(now_ms) = stream_time(log.segments) else { return Ok(log.start_offset) };
        let mut start = log.start_offset;
        // A segment whose newest time is not believed goes with the next whose time is.
        for segment in log.segments {
            let is_old =
                |time_ms: i64| time_ms < now_ms && self.max_age.has_passed(time_ms, now_ms);
            match newest(segment) {
                Some(time_ms) if is_old(time_ms) => start = segment.last_offset + 1,
                None if believed(segment.min_event_ms, segment).is_none_or(is_old) => {}
                _ => break,
            }
        }
        Ok(start.clamp(log.start_offset, log.end_offset))
    }
}

weirlog_sdk::export!(retention: EventTime);
