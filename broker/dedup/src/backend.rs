//! Lends one storage backend to redb again and again. After an I/O error redb must be reopened, and
//! closing it must neither close the file nor let go of its lock.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::Error;

/// Opens or creates the file, and locks it for as long as the backend lives.
pub(crate) fn open_file(path: &Path) -> Result<FileBackend, Error> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
    let file = file.map_err(Error::storage)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::Locked,
        TryLockError::Error(error) => Error::storage(error),
    })?;
    // A new file's name must be as durable as what is committed to it.
    if cfg!(unix) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        File::open(folder.unwrap_or(Path::new(".")))
            .and_then(|folder| folder.sync_all())
            .map_err(Error::storage)?;
    }
    Ok(FileBackend::new(file))
}

/// A handle on the backend, which is closed when the last handle is dropped.
#[derive(Clone, Debug)]
pub(crate) struct SharedBackend(Arc<Owner>);

#[derive(Debug)]
struct Owner(Box<dyn StorageBackend>);

impl Drop for Owner {
    fn drop(&mut self) {
        // Every commit was synced, so a failure to close loses nothing.
        let _ = self.0.close();
    }
}

impl SharedBackend {
    pub(crate) fn new(backend: impl StorageBackend) -> SharedBackend {
        SharedBackend(Arc::new(Owner(Box::new(backend))))
    }

    fn inner(&self) -> &dyn StorageBackend {
        &*self.0.0
    }
}

impl StorageBackend for SharedBackend {
    fn len(&self) -> Result<u64, BackendError> {
        self.inner().len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.inner().read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.inner().set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.inner().sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.inner().write(offset, data)
    }
}
