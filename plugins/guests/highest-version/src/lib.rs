//! Keeps the highest version of each key, whichever arrived last.

use serde::Deserialize;
use weirlog_sdk::{Compaction, Fields, Record, Reject, Standing, json::Pointer};

#[derive(Deserialize)]
struct Config {
    header: Option<String>,
    pointer: Option<Pointer>,
}

#[derive(Deserialize)]
#[serde(try_from = "Config")]
enum Version {
    Header(String),
    Field(Pointer),
}

impl TryFrom<Config> for Version {
    type Error = &'static str;

    fn try_from(config: Config) -> Result<Self, Self::Error> {
        match (config.header, config.pointer) {
            (Some(name), None) => Ok(Self::Header(name)),
            (None, Some(pointer)) => Ok(Self::Field(pointer)),
            _ => Err("give one of the config keys `header` and `pointer`"),
        }
    }
}

fn decimal(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Compaction for Version {
    fn fields(&self) -> Fields {
        Fields::VALUE | if matches!(self, Self::Header(_)) { Fields::HEADERS } else { Fields::NONE }
    }

    fn standing<'a>(&self, record: &Record<'a>) -> Result<Standing<'a>, Reject> {
        let rank = match self {
            _ if record.value.is_none() => 0,
            Self::Field(pointer) => decimal(&record.field(pointer)?)
                .ok_or_else(|| format!("field {pointer} is not a whole number"))?,
            Self::Header(name) => {
                let bytes =
                    record.header(name).ok_or_else(|| format!("header {name} is missing"))?;
                // Eight bytes that begin like text, such as "v1.2.345", are no Java long.
                let long = bytes.try_into().ok().filter(|it: &[u8; 8]| !it[0].is_ascii_graphic());
                (decimal(bytes).or(long.map(i64::from_be_bytes)))
                    .ok_or_else(|| format!("header {name} is not a whole number"))?
            }
        };
        Ok(Standing::Rank { group: None, rank, keep: 1 })
    }
}

weirlog_sdk::export!(compaction: Version);
