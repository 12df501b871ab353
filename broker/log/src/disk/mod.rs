//! The disk, as the log sees it. Nothing is assumed durable until it is synced: a file's bytes by
//! [`File::sync`], its name by [`Disk::sync_dir`]. Unsynced writes may survive in any part and order.

mod memory;
mod os;

use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub use memory::{MemoryDisk, Operation};
pub use os::OsDisk;

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading. It must exist.
    Read,
    /// Reading and writing. It is created if it does not exist.
    Write,
}

/// A tree of files.
pub trait Disk: Debug + Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// The names in a folder.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Creates a folder and its parents, if need be.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Removes a folder with all that it holds.
    fn remove_dir(&self, dir: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Renames a file or a folder, atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Makes a folder's names durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
}

/// An open file.
pub trait File: Debug + Send + Sync {
    /// Fills `out` from position `at`.
    fn read(&self, out: &mut [u8], at: u64) -> io::Result<()>;
    /// Writes `parts`, one after another, from position `at`.
    fn write(&self, parts: &[&[u8]], at: u64) -> io::Result<()>;
    /// Its size.
    fn size(&self) -> io::Result<u64>;
    /// Cuts it to a size.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes its bytes durable. After a failure, a later success covers only later writes.
    fn sync(&self) -> io::Result<()>;
    /// Its descriptor, for `sendfile`, if it is a real file.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}
