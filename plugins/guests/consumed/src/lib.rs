//! Deletes what every one of some consumer groups has read.

use serde::Deserialize;
use weirlog_sdk::{Age, Log, Reject, Retention};

#[derive(Deserialize)]
struct Consumed {
    groups: Groups,
    min_age: Option<Age>,
}

#[derive(Deserialize)]
#[serde(try_from = "Vec<String>")]
struct Groups(Vec<String>);

impl TryFrom<Vec<String>> for Groups {
    type Error = &'static str;

    fn try_from(names: Vec<String>) -> Result<Self, Self::Error> {
        if names.is_empty() { Err("name at least one group") } else { Ok(Self(names)) }
    }
}

impl Retention for Consumed {
    fn start(&self, log: &Log) -> Result<i64, Reject> {
        let mut start = log.end_offset;
        for name in &self.groups.0 {
            let group = log.groups.iter().find(|group| group.name == name);
            let group = group.ok_or_else(|| format!("group {name:?} has committed no offset"))?;
            start = start.min(group.committed_offset);
        }
        if let Some(age) = self.min_age {
            let young =
                log.segments.iter().find(|it| !age.has_passed(it.last_append_ms, log.now_ms));
            start = young.map_or(start, |segment| start.min(segment.first_offset));
        }
        Ok(start.max(log.start_offset))
    }
}

weirlog_sdk::export!(retention: Consumed);
