//! Holds disk blocks ready past the end of the metadata file. Raft stops at its first failed write, and
//! a node on a full disk must still be able to delete a topic or hand a partition over.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const HEADROOM_BYTES: u64 = 4 << 20;

pub(crate) struct Headroom {
    file: File,
    /// The file's size when the blocks were last taken.
    held_for_bytes: AtomicU64,
}

impl Headroom {
    pub(crate) fn open(path: &Path) -> io::Result<Headroom> {
        let file = File::options().write(true).open(path)?;
        Ok(Headroom { file, held_for_bytes: AtomicU64::new(0) })
    }

    /// Takes more blocks if the file has changed its size, and there are any to take.
    pub(crate) fn renew(&self) {
        let Ok(size) = self.file.metadata().map(|it| it.len()) else { return };
        if self.held_for_bytes.load(Relaxed) != size && allocate(&self.file, size + HEADROOM_BYTES)
        {
            self.held_for_bytes.store(size, Relaxed);
        }
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, bytes: u64) -> bool {
    rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, bytes).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn allocate(_: &File, _: u64) -> bool {
    true
}
