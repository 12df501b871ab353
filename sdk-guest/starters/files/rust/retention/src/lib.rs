//! Deletes what a consumer group has read, except in segments that were written lately.

use serde::Deserialize;
use weirlog_sdk::{Log, Reject, Retention};

/// The stage's `config` table.
#[derive(Deserialize)]
#[serde(default)]
struct Plugin {
    group: String,
    keep_ms: i64,
}

impl Default for Plugin {
    fn default() -> Self {
        Self { group: "billing".into(), keep_ms: 3_600_000 }
    }
}

impl Retention for Plugin {
    fn start(&self, log: &Log) -> Result<i64, Reject> {
        let Some(group) = log.groups.iter().find(|group| group.name == self.group) else {
            return Err(format!("the group {} has committed nothing", self.group).into());
        };
        let recent = log.segments.iter().find(|it| it.last_append_ms > log.now_ms - self.keep_ms);
        let old_end = recent.map_or(log.end_offset, |segment| segment.first_offset);
        Ok(group.committed_offset.min(old_end).clamp(log.start_offset, log.end_offset))
    }
}

weirlog_sdk::export!(retention: Plugin);

#[cfg(test)]
mod tests {
    use weirlog_sdk::{Group, Segment};

    use super::*;

    #[test]
    fn only_what_is_both_read_and_old_goes() {
        let plugin: Plugin = weirlog_sdk::configure(r#"{"group": "g", "keep_ms": 100}"#).unwrap();
        let segments = &[Segment { first_offset: 10, last_append_ms: 950, ..Segment::default() }];
        let start = |committed_offset| {
            let groups = &[Group { name: "g", committed_offset }];
            plugin.start(&Log { now_ms: 1000, start_offset: 0, end_offset: 20, segments, groups })
        };
        assert_eq!((start(4), start(15)), (Ok(4), Ok(10)));
    }
}
