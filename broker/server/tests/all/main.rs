//! Runs a node in this process, and speaks the Kafka protocol to it.

mod pipelines;
mod support;
