//! Reads a topic's `rollback` table.

use super::Entry;
use super::units::{per_million, time_ms};
use crate::RollbackSpec;

const DEFAULT_WITHIN_MS: u64 = 5 * 60 * 1000;
const DEFAULT_MIN_RECORDS: u64 = 100;

pub(super) fn rollback(table: &Entry<'_>) -> Option<RollbackSpec> {
    table.allow(&["fault_rate", "within", "min_records"]);
    let within_ms = table.get("within").map_or(Some(DEFAULT_WITHIN_MS), |within| {
        let ms = within.check(time_ms(&within.scalar()?))?;
        within.check(if ms > 0 { Ok(ms) } else { Err("a trial of no length would catch nothing") })
    });
    let min_records = table
        .get("min_records")
        .map_or(Some(DEFAULT_MIN_RECORDS), |count| count.integer(1..=i64::MAX.cast_unsigned()));
    let Some(rate) = table.get("fault_rate") else {
        if table.is_table() {
            table.refuse("`fault_rate` is missing; give one such as \"1%\"");
        }
        return None;
    };
    let advice = "expected a share of the records below 100%, as in \"0.5%\" or 0.005";
    let faults_per_million = rate.check(per_million(&rate.json()?).ok_or(advice))?;
    Some(RollbackSpec { faults_per_million, within_ms: within_ms?, min_records: min_records? })
}
