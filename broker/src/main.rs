//! A log broker that speaks the Kafka protocol and runs WebAssembly pipelines.
fn main() {}
