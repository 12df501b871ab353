//! Takes a record's id from a header or a JSON field. Every spelling of a UUID is the same id.

use serde::Deserialize;
use weirlog_sdk::{Dedup, Fields, Id, MAX_ID_BYTES, Record, Reject, json::Pointer, normalize_uuid};

#[derive(Deserialize)]
struct Config {
    header: Option<String>,
    pointer: Option<Pointer>,
    #[serde(default)]
    missing: Missing,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Missing {
    #[default]
    DeadLetter,
    Pass,
}

#[derive(Deserialize)]
#[serde(try_from = "Config")]
struct Guid(Config);

impl TryFrom<Config> for Guid {
    type Error = &'static str;

    fn try_from(config: Config) -> Result<Self, Self::Error> {
        if config.header.is_none() && config.pointer.is_none() {
            return Err("missing config key `header` or `pointer`");
        }
        Ok(Self(config))
    }
}

impl Guid {
    /// An empty id counts as missing: taken as an id, it would make unrelated records duplicates.
    fn find<'a>(&self, record: &Record<'a>) -> Result<Option<Id<'a>>, Reject> {
        let Config { header, pointer, .. } = &self.0;
        let in_header = header.as_ref().and_then(|name| record.header(name));
        if let Some(id) = in_header.filter(|id| !id.is_empty()) {
            return Ok(Some(id.into()));
        }
        let in_value = match pointer {
            Some(_) if record.value.is_none() => return Ok(None),
            Some(pointer) => match record.field(pointer) {
                Ok(id) if id.is_empty() => Some(format!("field {pointer} is empty")),
                Ok(id) => return Ok(Some(id)),
                Err(reason) => Some(reason.to_string()),
            },
            None => None,
        };
        let state = if in_header.is_some() { "empty" } else { "missing" };
        let in_header = header.as_ref().map(|name| format!("header {name} is {state}"));
        Err(in_header.into_iter().chain(in_value).collect::<Vec<_>>().join(", and ").into())
    }
}

impl Dedup for Guid {
    fn fields(&self) -> Fields {
        match (&self.0.header, &self.0.pointer) {
            (_, None) => Fields::HEADERS,
            (None, _) => Fields::VALUE,
            _ => Fields::HEADERS | Fields::VALUE,
        }
    }

    fn id<'a>(&self, record: &Record<'a>) -> Result<Option<Id<'a>>, Reject> {
        match self.find(record) {
            Ok(Some(id)) if id.len() > MAX_ID_BYTES => {
                Ok(Some(blake3::hash(&id).as_bytes().to_vec().into()))
            }
            Err(_) if self.0.missing == Missing::Pass => Ok(None),
            found => Ok(found?.map(normalize_uuid)),
        }
    }
}

weirlog_sdk::export!(dedup: Guid);
