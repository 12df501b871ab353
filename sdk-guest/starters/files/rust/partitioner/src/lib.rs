//! Gives one key the last partition to itself, and spreads the others over the rest.

use serde::Deserialize;
use weirlog_sdk::{Fields, Partitioner, Partitions, Record, Reject, partition_for};

/// The stage's `config` table.
#[derive(Deserialize)]
#[serde(default)]
struct Plugin {
    vip: String,
}

impl Default for Plugin {
    fn default() -> Self {
        Self { vip: "acme".into() }
    }
}

impl Partitioner for Plugin {
    fn fields(&self) -> Fields {
        Fields::KEY
    }

    fn place(&self, record: &Record, partitions: Partitions) -> Result<u32, Reject> {
        let last = partitions.count - 1;
        Ok(match record.key {
            None => partitions.by_seed(record),
            Some(key) if key == self.vip.as_bytes() => last,
            Some(key) => partition_for(key, last),
        })
    }
}

weirlog_sdk::export!(partitioner: Plugin);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vip_has_the_last_partition_to_itself() {
        let plugin: Plugin = weirlog_sdk::configure(r#"{"vip": "zenith"}"#).unwrap();
        let place = |key: &[u8]| {
            let record = Record { key: Some(key), ..Record::default() };
            plugin.place(&record, Partitions { count: 1001, chosen: 0 })
        };
        assert_eq!(place(b"zenith"), Ok(1000));
        assert_eq!(place(b"21"), Ok(340));
    }
}
