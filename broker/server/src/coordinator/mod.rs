//! The coordinator of the consumer groups whose partitions of the offsets topic this node leads.

#[derive(Default)]
pub(crate) struct Coordinator {}
