//! Weirlog's pipelines: their configuration, and how verdicts become an append.
//!
//! Plugins decide and the broker remembers. Nothing here keeps state from one batch to the next.

mod dead_letter;
pub mod file;
mod judge;
mod parcel;
mod policy;
mod spec;

pub use judge::{Judged, Pipeline, PluginFault, Source};
pub use parcel::{Delivery, MalformedParcel};
pub use policy::{LoadError, Policy, PolicyLoader};
pub use spec::{DedupSpec, LimitsSpec, OnError, PipelineSpec, Scope, StageSpec, TopicSpec};
