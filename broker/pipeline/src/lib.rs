//! Weirlog's pipelines: their configuration, and how verdicts become an append.
//!
//! Plugins decide and the broker remembers. Nothing here keeps state from one batch to the next.

mod cleaner;
mod dead_letter;
pub mod file;
mod judge;
mod parcel;
mod pipeline;
mod policy;
mod spec;
mod view;

pub use cleaner::Cleaner;
pub use dead_letter::{Letter, LetterFilter, Past, Provenance, SOURCE_HEADER};
pub use judge::{Identified, Judged, PluginFault, Prospect, Source};
pub use parcel::{Delivery, MalformedParcel};
pub use pipeline::{Health, Pipeline};
pub use policy::{Listener, LoadError, Policy, PolicyLoader, stage_name};
pub use spec::{
    Cap, CleanerSpec, DedupSpec, LimitsSpec, OnError, PipelineSpec, RollbackSpec, Scope, StageSpec,
    TopicSpec,
};
pub use view::{HeaderTable, mix};
