//! Points in time, as people type and read them. All are in UTC.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use weirlog_pipeline::file::time_ms;
use weirlog_records::Timestamp;

/// A smaller number is a year, a date or a count of seconds, and would mean "from the start".
const LEAST_EPOCH_MS: i64 = 100_000_000_000;

/// The last millisecond of the year 9999.
const LATEST_MS: i64 = 253_402_300_799_999;

/// Accepts a date, a time, an age or milliseconds since 1970.
pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    time(text, SystemTime::now())
}

/// As in "2026-03-01T12:00:00Z", which [`parse`] reads back.
pub fn show(Timestamp(ms): Timestamp) -> String {
    match (0..=LATEST_MS).contains(&ms) {
        true => humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(ms as u64))
            .to_string(),
        false => ms.to_string(),
    }
}

fn time(text: &str, now: SystemTime) -> Result<Timestamp, &'static str> {
    let since_epoch =
        |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let text = text.trim();
    let ms = if let Ok(ms) = text.parse::<i64>() {
        Some(ms).filter(|ms| *ms >= LEAST_EPOCH_MS)
    } else if let Some(age) = text.strip_suffix("ago") {
        time_ms(age).ok().map(|age| (since_epoch(now) - age as i64).max(0))
    } else {
        // The parser would read past an offset from UTC that follows a fraction of a second.
        let has_offset = text.contains('+') || text.matches('-').count() > 2;
        let parse = |text: &str| humantime::parse_rfc3339_weak(text).ok();
        let parsed = parse(text).or_else(|| parse(&format!("{text}T00:00:00")));
        parsed.filter(|_| !has_offset).map(since_epoch)
    };
    ms.map(Timestamp).ok_or(
        "write a time in UTC as in 2026-03-01T12:00:00Z or 2026-03-01, an age as in \"2h ago\", or milliseconds since 1970",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_only_if_it_can_mean_one_thing() {
        const NOON_MS: i64 = 1_772_366_400_000;
        let read = |text| time(text, UNIX_EPOCH + Duration::from_millis(NOON_MS as u64)).ok();
        for noon in ["2026-03-01T12:00:00Z", "2026-03-01 12:00:00", "1772366400000", "0s ago"] {
            assert_eq!(read(noon), Some(Timestamp(NOON_MS)), "{noon}");
        }
        for midnight in ["2026-03-01", "12h ago", "12 hours ago"] {
            assert_eq!(read(midnight), Some(Timestamp(NOON_MS - 12 * 3_600_000)), "{midnight}");
        }
        for unclear in ["1772366400", "2026", "2h", "1M ago", "2026-03-01T12:00:00.5+02:00", "é"] {
            assert_eq!(read(unclear), None, "{unclear}");
        }
    }
}
