//! A length of time in a plugin's config, spelt as everywhere else in a pipeline file.

use serde::{Deserialize, Deserializer, de::Error};

/// A length of time, which a config gives with its unit: `"90s"`, `"1h 30m"` or `"30 days"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Age {
    /// Its length in milliseconds.
    pub ms: i64,
}

impl Age {
    /// Whether at least this long passes from one time to another.
    pub fn has_passed(self, from_ms: i64, to_ms: i64) -> bool {
        to_ms.saturating_sub(from_ms) >= self.ms
    }
}

impl<'de> Deserialize<'de> for Age {
    fn deserialize<D: Deserializer<'de>>(config: D) -> Result<Self, D::Error> {
        let advice = || D::Error::custom(r#"expected a time with its unit, as in "90s" or "7d""#);
        let text = String::deserialize(config).map_err(|_| advice())?;
        // To some "30M" is months and to others minutes.
        if text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M") {
            return Err(advice());
        }
        let spelling = text.trim().to_ascii_lowercase().replace("milliseconds", "ms");
        let time = humantime::parse_duration(&spelling).map_err(|_| advice())?;
        Ok(Age { ms: time.as_millis().try_into().map_err(|_| advice())? })
    }
}
