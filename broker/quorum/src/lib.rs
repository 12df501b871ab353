//! The metadata quorum: openraft over one redb file.
//!
//! The file holds the Raft log, the last snapshot and the plugin modules. The metadata itself lives
//! in memory, and a start rebuilds it from the snapshot and the entries after that.

mod error;
mod log;
mod machine;
mod modules;
mod network;
mod quorum;
mod store;
#[cfg(test)]
mod tests;
mod types;
mod upkeep;

pub use error::Error;
pub use modules::MAX_MODULE_BYTES;
pub use quorum::Quorum;
