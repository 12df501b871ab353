//! Weirlog's partition storage: segments, indexes, journal and recovery.
//!
//! A partition is a folder. Everything below its checkpoint is on disk and trusted; everything
//! above is checked when the folder is opened, and cut at the first write that is not whole.
//! docs/storage.md gives the layouts.

mod checkpoint;
pub mod disk;
mod entry;
mod error;
mod folder;
mod index;
pub mod inspect;
mod log;
mod origin;
mod read;
mod recent;
mod recovery;
mod rewrite;
mod scratch;
mod segment;
mod sieves;
mod snapshot;
mod spool;
pub mod transfer;
mod truncate;
mod walk;

pub use checkpoint::Checkpoint;
pub use entry::{Context, Entry, Leaving, WindowClock};
pub use error::LogError;
pub use folder::{Handle, Trash};
pub use log::{Log, RollPolicy, SyncJob};
pub use origin::{Origin, Stretch};
pub use read::{Scan, Span};
pub use recent::Room;
pub use recovery::{Recovered, Trust};
pub use rewrite::{Compacted, Progress, Rewrite, Swap};
pub use scratch::Scratch;
pub use segment::Summary;
pub use snapshot::Snapshot;
pub use walk::Entries;
