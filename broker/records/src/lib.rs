//! Kafka record batches and the names of things in Weirlog.

mod names;

pub use names::*;
