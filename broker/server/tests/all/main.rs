//! Runs a node in this process, and speaks the Kafka protocol to it.

mod bad_input;
mod dedup;
mod faults;
mod idempotence;
mod pipelines;
mod reading;
mod replication;
mod support;
mod topics;
mod versions;
mod writing;
