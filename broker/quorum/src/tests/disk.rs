//! A disk in memory, whose syncs can fail and whose power can be cut.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::NODE;
use crate::store::{self, Store};
use crate::{Error, Quorum};

#[derive(Clone, Debug, Default)]
pub(super) struct Disk(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    written: Vec<u8>,
    synced: Vec<u8>,
    /// How many more syncs succeed, if not all.
    syncs_left: Option<usize>,
}

impl Disk {
    pub(super) fn formatted() -> Disk {
        let disk = Disk::default();
        store::format(&store::builder().create_with_backend(disk.clone()).unwrap(), NODE).unwrap();
        disk
    }

    pub(super) fn store(&self) -> Result<Store, Error> {
        let database = store::builder().create_with_backend(self.clone());
        let database = database.map_err(|error| Error::Failed { reason: error.to_string() })?;
        Store::new(Path::new("disk"), database, NODE)
    }

    pub(super) async fn start(&self) -> Result<Quorum, Error> {
        Quorum::start(self.store()?, NODE, None).await
    }

    pub(super) fn fail_after_syncs(&self, count: usize) {
        self.0.lock().syncs_left = Some(count);
    }

    /// A sound disk with only what this one has synced.
    pub(super) fn after_power_cut(&self) -> Disk {
        Disk::holding(self.0.lock().synced.clone())
    }

    /// A sound disk with all that was written to this one, as when only the process dies.
    pub(super) fn after_kill(&self) -> Disk {
        Disk::holding(self.0.lock().written.clone())
    }

    fn holding(bytes: Vec<u8>) -> Disk {
        Disk(Arc::new(Mutex::new(Contents {
            written: bytes.clone(),
            synced: bytes,
            syncs_left: None,
        })))
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().written.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        out.copy_from_slice(&self.0.lock().written[offset as usize..][..out.len()]);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        // `resize` goes byte by byte in an unoptimised build.
        let written = &mut self.0.lock().written;
        written.truncate(len as usize);
        written.extend_from_slice(&vec![0; len as usize - written.len()]);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let Contents { written, synced, syncs_left } = &mut *self.0.lock();
        if let Some(left) = syncs_left {
            *left =
                left.checked_sub(1).ok_or_else(|| io::Error::other("the sync was made to fail"))?;
        }
        synced.clone_from(written);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.lock().written[offset as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }
}
