//! Room on a partition's disk for work that does not fit in memory.

use crate::folder::{Folder, Handle, numbered};
use crate::{Log, LogError};

/// A file with no name, which is made at the first write and goes when this is dropped.
#[derive(Debug)]
pub struct Scratch {
    folder: Folder,
    file: Option<Handle>,
    size_bytes: u64,
}

impl Log {
    /// A scratch file. Use one at a time.
    pub fn scratch(&self) -> Scratch {
        Scratch { folder: self.folder.clone(), file: None, size_bytes: 0 }
    }
}

impl Scratch {
    /// How much has been written.
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// Writes at the end. It blocks.
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), LogError> {
        let at = self.size_bytes;
        self.file()?.write(&[bytes], at)?;
        self.size_bytes += bytes.len() as u64;
        Ok(())
    }

    /// Fills `out` from position `at`. It blocks.
    pub fn read(&mut self, out: &mut [u8], at: u64) -> Result<(), LogError> {
        self.file()?.read(out, at)
    }

    fn file(&mut self) -> Result<&Handle, LogError> {
        let create = || {
            // Should a crash leave it, the next opening removes it like any draft.
            let name = numbered(0, "draft-scratch");
            let file = self.folder.create(&name)?;
            self.folder.remove(&name).map(|()| file)
        };
        let file = self.file.take().map_or_else(create, Ok)?;
        Ok(self.file.insert(file))
    }
}
