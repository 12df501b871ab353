//! How far a log was known to be on disk, so that recovery can tell damage from a torn write.
//!
//! The file is written after a sync and is not synced itself. So it may say too little, or nothing,
//! and never says too much.

use bytes::{Buf, BufMut};
use weirlog_records::Offset;

use crate::disk::Access;
use crate::folder::Folder;
use crate::{Log, LogError};

const NAME: &str = "synced";
const BODY_BYTES: usize = 12;

/// The end of the writes that a sync covered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    /// The offset after them.
    pub end: Offset,
    /// That of the segment which holds the last of them, just after that write.
    pub(crate) places_crc: u32,
}

impl Synced {
    /// It is the start of the log, unless the file is there and whole.
    pub(crate) fn read(folder: &Folder) -> Synced {
        let mut bytes = [0; 4 + BODY_BYTES];
        let read = folder.open(NAME, Access::Read).and_then(|file| file.read(&mut bytes, 0));
        let mut rest = &bytes[..];
        if read.is_err() || rest.get_u32_le() != crc32c::crc32c(rest) {
            return Synced::default();
        }
        Synced { end: Offset(rest.get_i64_le()), places_crc: rest.get_u32_le() }
    }

    /// A failure leaves a file that says less.
    pub(crate) fn write(self, folder: &Folder) {
        let mut body = Vec::with_capacity(BODY_BYTES);
        body.put_i64_le(self.end.0);
        body.put_u32_le(self.places_crc);
        let parts = [&crc32c::crc32c(&body).to_le_bytes()[..], &body];
        let _ = folder.open(NAME, Access::Write).and_then(|file| file.write(&parts, 0));
    }

    /// Durably takes back what the file says, before the log is cut.
    pub(crate) fn retract(folder: &Folder) -> Result<(), LogError> {
        folder.create(NAME)?.sync()
    }

    /// What is wrong with a log whose whole writes do not lead here.
    pub(crate) fn missed(self, folder: &Folder, name: &str, at: u64) -> LogError {
        let what = format!("the writes up to offset {} are not as they were synced", self.end);
        folder.damaged(name, at, what)
    }
}

impl Log {
    /// What a sync of every write so far would cover.
    pub(crate) fn written(&self) -> Synced {
        let last = self.segments.iter().rfind(|segment| !segment.extent.is_empty());
        Synced { end: self.end(), places_crc: last.map_or(0, |last| last.extent.places_crc) }
    }
}
