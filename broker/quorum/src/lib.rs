//! The metadata quorum: openraft over one redb file.
//!
//! The file holds the Raft log, the last snapshot and the plugin modules. The metadata itself lives
//! in memory, and a start rebuilds it from the snapshot and the entries after that.

mod error;
mod forward;
mod headroom;
mod join;
mod lead;
mod local;
mod log;
mod machine;
mod message;
mod modules;
mod network;
mod quorum;
mod seat;
mod store;
#[cfg(test)]
mod tests;
mod transfer;
mod types;
mod upkeep;

pub use error::Error;
pub use modules::{MAX_MODULE_BYTES, hash_of};
pub use network::{Cluster, Transport};
pub use quorum::{Member, Quorum};
