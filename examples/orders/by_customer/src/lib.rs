//! Gives each large customer a partition of its own, so that its orders delay nobody else's.

#![forbid(unsafe_code)]

use std::sync::LazyLock;

use serde::Deserialize;
use weirlog_sdk::{Fields, Partitioner, Partitions, Record, Reject, json::Pointer, partition_for};

static CUSTOMER: LazyLock<Pointer> = LazyLock::new(|| "/customer".parse().expect("a pointer"));

/// The `config` table of the pipeline file.
#[derive(Deserialize)]
struct ByCustomer {
    /// The first gets the last partition, the second the one before it, and so on.
    #[serde(default)]
    large: Vec<String>,
}

impl Partitioner for ByCustomer {
    fn fields(&self) -> Fields {
        Fields::VALUE
    }

    fn place(&self, order: &Record, partitions: Partitions) -> Result<u32, Reject> {
        if order.value.is_none() {
            return Ok(partitions.chosen);
        }
        let customer = order.field(&CUSTOMER)?;
        // However long the list, one partition is left for everyone else.
        let large = &self.large[..self.large.len().min(partitions.count as usize - 1)];
        Ok(match large.iter().position(|name| name.as_bytes() == &*customer) {
            Some(rank) => partitions.count - 1 - rank as u32,
            None => partition_for(&customer, partitions.count - large.len() as u32),
        })
    }
}

weirlog_sdk::export!(partitioner: ByCustomer);

#[cfg(test)]
mod tests {
    use super::*;

    fn place(order: &str, count: u32) -> Result<u32, Reject> {
        let plugin: ByCustomer =
            weirlog_sdk::configure(r#"{"large": ["acme", "zenith"]}"#).unwrap();
        let order = Record { value: Some(order.as_bytes()), ..Record::default() };
        plugin.place(&order, Partitions { count, chosen: 0 })
    }

    #[test]
    fn large_customers_have_the_top_partitions_to_themselves() {
        assert_eq!(place(r#"{"customer": "acme"}"#, 6), Ok(5));
        assert_eq!(place(r#"{"customer": "zenith"}"#, 6), Ok(4));
        for shop in 0..100 {
            assert!(place(&format!(r#"{{"customer": "shop-{shop}"}}"#), 6).unwrap() < 4);
        }
    }

    #[test]
    fn large_customers_share_when_partitions_run_out() {
        assert_eq!(place(r#"{"customer": "acme"}"#, 2), Ok(1));
        assert_eq!(place(r#"{"customer": "zenith"}"#, 2), Ok(0));
    }

    #[test]
    fn an_order_without_a_customer_is_rejected() {
        assert_eq!(place(r#"{"total": 12.5}"#, 6), Err("field /customer is missing".into()));
    }
}
