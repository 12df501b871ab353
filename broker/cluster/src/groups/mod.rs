//! Consumer groups, on Kafka's classic protocol.

/// The compacted topic that holds every group's offsets and members.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
