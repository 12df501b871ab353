//! Turns times and sizes with units into the plain numbers that Kafka's settings hold.

use bytesize::ByteSize;

/// A time or a size that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum UnitError {
    #[error("{0:?} is not a time: write it as in \"500ms\", \"15min\", \"24h\" or \"30 days\"")]
    Time(String),
    #[error("{0:?} is not a size: write it as in \"512KiB\", \"64MiB\" or \"1GB\"")]
    Size(String),
}

/// A setting's value as Kafka would write it. One whose name ends in `.ms`, `.bytes` or
/// `.bytes.per.second` may have a unit; all else is passed on as it is.
pub fn setting_value(name: &str, value: &str) -> Result<String, UnitError> {
    let number = match name.rsplit_once('.') {
        _ if value.parse::<i64>().is_ok() => return Ok(value.to_owned()),
        Some((_, "ms")) => time_ms(value)?,
        Some((_, "bytes")) => size_bytes(value)?,
        _ if name.ends_with(".bytes.per.second") && value.parse::<f64>().is_err() => {
            size_bytes(value)?
        }
        _ => return Ok(value.to_owned()),
    };
    Ok(number.to_string())
}

/// A length of time with its unit, in milliseconds that fit an `i64`.
pub fn time_ms(text: &str) -> Result<u64, UnitError> {
    // To some "30M" is months and to others minutes, so it is neither.
    let ambiguous = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M");
    let spelling = text.trim().to_lowercase().replace("milliseconds", "ms");
    humantime::parse_duration(&spelling)
        .ok()
        .filter(|time| !ambiguous && time.subsec_nanos() % 1_000_000 == 0)
        .and_then(|time| i64::try_from(time.as_millis()).ok())
        .map(i64::cast_unsigned)
        .ok_or_else(|| UnitError::Time(text.to_owned()))
}

pub(super) fn size_bytes(text: &str) -> Result<u64, UnitError> {
    let size = text.trim().parse::<ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|bytes| i64::try_from(*bytes).is_ok())
        .ok_or_else(|| UnitError::Size(text.to_owned()))
}

/// A share below the whole, given as `"0.5%"` or `0.005`, in parts per million.
pub(super) fn per_million(given: &serde_json::Value) -> Option<u32> {
    let share = match given.as_str().and_then(|text| text.trim().strip_suffix('%')) {
        Some(percent) => percent.trim().parse::<f64>().ok()? / 100.0,
        None => given.as_f64()?,
    };
    Some((share * 1e6).round()).filter(|parts| (0.0..1e6).contains(parts)).map(|parts| parts as u32)
}

/// A length of time as people write it, such as "7d" or "1h 30m".
pub fn time_text(ms: u64) -> String {
    const DAY_MS: u64 = 24 * 60 * 60 * 1000;
    match ms {
        DAY_MS => "24h".to_owned(),
        _ if ms.is_multiple_of(DAY_MS) => format!("{}d", ms / DAY_MS),
        _ => humantime::format_duration(std::time::Duration::from_millis(ms)).to_string(),
    }
}
