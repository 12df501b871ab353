//! Places a key where the Java client would, whichever client sent it.

use weirlog_sdk::{Fields, Partitions, Record, Reject, partition_for};

fn place(record: &Record, partitions: Partitions) -> Result<u32, Reject> {
    Ok(match record.key {
        Some(key) => partition_for(key, partitions.count),
        None => partitions.by_seed(record),
    })
}

weirlog_sdk::export!(partitioner: fn place, Fields::KEY);
