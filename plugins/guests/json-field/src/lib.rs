//! Places a record by a field of its JSON value, as the Java client would place that key.

use serde::Deserialize;
use weirlog_sdk::{Fields, Partitioner, Partitions, Record, Reject, json::Pointer, partition_for};

#[derive(Deserialize)]
struct JsonField {
    pointer: Pointer,
}

impl Partitioner for JsonField {
    fn fields(&self) -> Fields {
        Fields::KEY | Fields::VALUE
    }

    fn place(&self, record: &Record, partitions: Partitions) -> Result<u32, Reject> {
        Ok(match (record.value, record.key) {
            (Some(_), _) => partition_for(&record.field(&self.pointer)?, partitions.count),
            (None, Some(key)) => partition_for(key, partitions.count),
            (None, None) => partitions.by_seed(record),
        })
    }
}

weirlog_sdk::export!(partitioner: JsonField);
