//! Runs a node in this process, and speaks the Kafka protocol to it.

mod bad_input;
mod cleaning;
mod configs;
mod dedup;
mod faults;
mod fetch_sessions;
mod groups;
mod idempotence;
mod partitions;
mod pipelines;
mod reading;
mod replication;
mod support;
mod topics;
mod versions;
mod writing;
