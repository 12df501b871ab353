//! Keeps the last partition for keys that contain a text, and spreads the rest over the others.

use memchr::memmem::Finder;
use serde::Deserialize;
use weirlog_sdk::{Fields, Partitioner, Partitions, Record, Reject, partition_for};

#[derive(Deserialize)]
struct HotKey {
    contains: Needle,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Needle(Finder<'static>);

impl TryFrom<String> for Needle {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() {
            return Err("it is empty, so every key would be hot");
        }
        Ok(Self(Finder::new(&text).into_owned()))
    }
}

impl Partitioner for HotKey {
    fn fields(&self) -> Fields {
        Fields::KEY
    }

    fn place(&self, record: &Record, partitions: Partitions) -> Result<u32, Reject> {
        let key = record.key.ok_or("the record has no key")?;
        let last = partitions.count - 1;
        Ok(if self.contains.0.find(key).is_some() { last } else { partition_for(key, last) })
    }
}

weirlog_sdk::export!(partitioner: HotKey);
