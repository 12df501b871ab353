//! Keeps the last few records of each key.

use std::num::NonZeroU32;

use serde::Deserialize;
use weirlog_sdk::{Compaction, Fields, Record, Reject, Standing};

#[derive(Deserialize)]
struct KeepLast {
    count: NonZeroU32,
}

impl Compaction for KeepLast {
    fn fields(&self) -> Fields {
        Fields::NONE
    }

    fn standing<'a>(&self, record: &Record<'a>) -> Result<Standing<'a>, Reject> {
        Ok(Standing::Rank { group: None, rank: record.offset, keep: self.count.get() })
    }
}

weirlog_sdk::export!(compaction: KeepLast);
