//! Keeps the newest few records of each device, which a header names, or else of each key.

use serde::Deserialize;
use weirlog_sdk::{Compaction, Record, Reject, Standing};

/// The stage's `config` table.
#[derive(Deserialize)]
#[serde(default)]
struct Plugin {
    header: String,
    keep: u32,
}

impl Default for Plugin {
    fn default() -> Self {
        Self { header: "device".into(), keep: 2 }
    }
}

impl Compaction for Plugin {
    fn standing<'a>(&self, record: &Record<'a>) -> Result<Standing<'a>, Reject> {
        let group = record.header(&self.header).map(Into::into);
        Ok(if record.value.is_some_and(<[u8]>::is_empty) {
            Standing::Drop
        } else if group.is_none() && record.key.is_none() {
            Standing::Keep
        } else {
            Standing::Rank { group, rank: record.timestamp_ms, keep: self.keep }
        })
    }
}

weirlog_sdk::export!(compaction: Plugin);

#[cfg(test)]
mod tests {
    use weirlog_sdk::Header;

    use super::*;

    #[test]
    fn a_record_is_ranked_by_time_among_those_of_its_device() {
        let plugin: Plugin = weirlog_sdk::configure(r#"{"header": "unit", "keep": 3}"#).unwrap();
        let headers = &[Header { key: b"unit", value: Some(b"pump-1") }];
        assert_eq!(
            plugin.standing(&Record { headers, timestamp_ms: 1700, ..Record::default() }),
            Ok(Standing::Rank { group: Some(b"pump-1".into()), rank: 1700, keep: 3 }),
        );
        assert_eq!(plugin.standing(&Record::default()), Ok(Standing::Keep));
    }
}
