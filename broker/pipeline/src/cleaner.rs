//! A stage that removes stored records, loaded and ready to be asked.

use std::sync::Arc;

use weirlog_abi::Fields;
use weirlog_abi::host::{Call, Log, Retention, Verdicts};
use weirlog_records::{Offset, Record};

use crate::view::{HeaderTable, mix};
use crate::{Cap, Policy};

/// A retention or compaction stage.
#[derive(Clone)]
pub struct Cleaner {
    pub(crate) policy: Arc<dyn Policy>,
    /// A pass that would delete more than this deletes nothing.
    pub max_delete: Option<Cap>,
}

impl Cleaner {
    /// The same stage, with its cap only if it `is_capped`.
    pub fn capped(&self, is_capped: bool) -> Cleaner {
        Cleaner { max_delete: self.max_delete.filter(|_| is_capped), ..self.clone() }
    }

    /// Where a log should start. An answer out of range is a fault. It blocks.
    pub fn retain(&self, log: &Log<'_>) -> Retention {
        let (first, last) = (log.start_offset, log.end_offset);
        match self.policy.retain(log) {
            Retention::Start(start) if !(first..=last).contains(&start) => Retention::Fault(
                format!("the plugin gave the log start {start}, which must be {first} to {last}"),
            ),
            answer => answer,
        }
    }

    /// Replaces the contents of `out` with a verdict for each record of the batch at `base`. It blocks.
    pub fn rank(&self, base: Offset, records: &[Record<'_>], out: &mut Verdicts) {
        let needs_headers = self.policy.fields().contains(Fields::HEADERS);
        let headers = HeaderTable::new(if needs_headers { records } else { &[] });
        let view = |index: usize| {
            let offset = base.0 + i64::from(records[index].offset_delta);
            headers.view(records, index, offset, mix(offset.cast_unsigned()))
        };
        self.policy.call(Call::Compact, &(0..records.len()).map(view).collect::<Vec<_>>(), out);
    }
}
