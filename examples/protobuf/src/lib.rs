//! Places each payment by its account, which is a field of its Protobuf value.

use prost::{Message, encoding::decode_varint};
use weirlog_sdk::{Fields, Partitions, Record, Reject, partition_for};

/// The part of payment.proto that matters here.
#[derive(Message)]
struct Payment {
    #[prost(string, tag = "3")]
    account: String,
}

fn place(record: &Record, partitions: Partitions) -> Result<u32, Reject> {
    let Some(value) = record.value else { return Ok(partitions.chosen) };
    let payment = Payment::decode(without_registry_prefix(value)?)
        .map_err(|error| format!("the value is not a Payment: {error}"))?;
    if payment.account.is_empty() {
        return Err("the payment has no account".into());
    }
    Ok(partition_for(payment.account.as_bytes(), partitions.count))
}

/// The prefix is a zero byte, which begins no message, a schema id, and a list of indexes that
/// names a message in that schema. Its numbers are zigzag varints, and its length comes first.
fn without_registry_prefix(value: &[u8]) -> Result<&[u8], Reject> {
    let [0, _, _, _, _, rest @ ..] = value else { return Ok(value) };
    let mut rest = rest;
    let mut number = || decode_varint(&mut rest).map_err(|_| "the schema's prefix is cut short");
    for _ in 0..number()? / 2 {
        number()?;
    }
    Ok(rest)
}

weirlog_sdk::export!(partitioner: fn place, Fields::VALUE);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_is_found_behind_any_prefix() {
        for prefix in [&[][..], &[0, 0, 0, 0, 7, 0], &[0, 0, 0, 0, 7, 4, 2, 0]] {
            let value = [prefix, b"\x0a\x01x\x1a\x0221"].concat();
            let record = Record { value: Some(&value), ..Record::default() };
            assert_eq!(place(&record, Partitions { count: 1000, chosen: 0 }), Ok(340));
        }
    }
}
