//! Runs a node in this process, and speaks the Kafka protocol to it.

mod access;
mod bad_input;
mod cleaning;
mod configs;
mod dedup;
mod faults;
mod fetch_sessions;
mod fills;
mod groups;
mod idempotence;
mod partitions;
mod pipelines;
mod reading;
mod redrive;
mod repair;
mod replication;
mod support;
mod threads;
mod topics;
mod transactions;
mod versions;
mod writing;
