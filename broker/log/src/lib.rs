//! Weirlog's partition storage: segments, indexes, journal and recovery.
//!
//! A partition is a folder. Everything below its checkpoint is on disk, and is checked when it is
//! read. Everything above is checked when the folder is opened, and cut at the first unsynced write
//! that is not whole. docs/formats.md gives the layouts.

mod audit;
mod checkpoint;
pub mod disk;
mod doubts;
mod entry;
mod epochs;
mod error;
mod folder;
mod index;
pub mod inspect;
mod log;
mod origin;
mod read;
mod reader;
mod recent;
mod recovery;
mod rewrite;
mod scan;
mod scratch;
mod segment;
mod sieves;
mod snapshot;
mod spool;
mod synced;
pub mod transfer;
mod truncate;
mod walk;

pub use audit::{Audit, Audited};
pub use checkpoint::Checkpoint;
pub use doubts::Part;
pub use entry::{Context, Entry, Leaving, WindowClock};
pub use error::LogError;
pub use folder::{Handle, Trash};
pub use log::{Log, RollPolicy, SyncJob};
pub use origin::{Origin, Stretch};
pub use recent::Room;
pub use recovery::{Recovered, Trust};
pub use rewrite::{Compacted, Progress, Rewrite, Swap};
pub use scan::{Scan, Span};
pub use scratch::Scratch;
pub use segment::Summary;
pub use snapshot::Snapshot;
pub use synced::Synced;
pub use walk::Entries;
