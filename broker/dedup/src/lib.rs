//! Each partition's exact window of record ids, on redb.
//!
//! Ids lie in chunks, in the order in which they arrived, behind an index of fingerprints in
//! memory. Every hit in the index is confirmed against the full id, so a new id is never taken for
//! a duplicate. The crate has no thread, clock or randomness: its caller gives
//! [`IdStore::commit`] a thread, and replays the journal from [`IdWindow::stamp`] after a restart.

mod backend;
mod budget;
mod chunk;
mod copy;
mod disk;
mod error;
mod history;
mod index;
mod salvage;
mod store;
mod window;

pub use chunk::Sighting;
pub use copy::Page;
pub use error::Error;
pub use store::{IdStore, Options};
pub use window::IdWindow;
