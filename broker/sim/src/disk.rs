//! A node's disk: its logs and its id store's file. Only what was synced is sure to outlive a power cut.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use weirlog_log::disk::{MemoryDisk, Operation};

use crate::random::Random;

const PAGE_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Disk {
    pub logs: MemoryDisk,
    pub ids: IdFile,
}

/// The operation that is to fail once, and how many of its kind succeed first.
#[derive(Clone, Debug, Default)]
struct Fuse(Arc<Mutex<Option<(Operation, u64)>>>);

impl Fuse {
    fn blows(&self, operation: Operation) -> bool {
        let mut fuse = self.0.lock();
        let Some((_, spared)) = fuse.filter(|(doomed, _)| *doomed == operation) else {
            return false;
        };
        *fuse = spared.checked_sub(1).map(|spared| (operation, spared));
        fuse.is_none()
    }
}

impl Disk {
    pub fn fail_once(&self, operation: Operation, spared: u64) {
        let fuse = self.ids.fuse.clone();
        *fuse.0.lock() = Some((operation, spared));
        self.logs.fail_when(move |operation, _| fuse.blows(operation));
    }

    pub fn fail_nothing(&self) {
        self.ids.fuse.0.lock().take();
    }

    pub fn is_about_to_fail(&self) -> bool {
        self.ids.fuse.0.lock().is_some()
    }

    /// Takes the id file from a process that has died, so that redb cannot close it in good order.
    pub fn disconnect(&mut self) {
        self.ids.state = Arc::new(Mutex::new(std::mem::replace(
            &mut *self.ids.state.clone().lock(),
            IdState { is_gone: true, ..IdState::default() },
        )));
    }

    /// Loses all of the unsynced writes, or with `luck` any part of them.
    pub fn cut_power(&mut self, mut luck: Option<&mut Random>) {
        self.fail_nothing();
        let mut choose = |bound| luck.as_mut().map_or(0, |luck| luck.below(bound as u64) as usize);
        self.logs = self.logs.after_power_cut(&mut choose);
        let IdState { written, synced, .. } = &mut *self.ids.state.lock();
        synced.pages.extend(written.pages.clone().into_iter().filter(|_| choose(2) == 1));
        written.clone_from(synced);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct IdFile {
    state: Arc<Mutex<IdState>>,
    fuse: Fuse,
}

#[derive(Debug, Default)]
struct IdState {
    written: Image,
    synced: Image,
    is_gone: bool,
}

/// Sparse, and cheap to copy.
#[derive(Clone, Debug, Default)]
struct Image {
    len: u64,
    pages: BTreeMap<usize, Arc<Vec<u8>>>,
}

impl IdFile {
    fn with<T>(
        &self,
        operation: Option<Operation>,
        act: impl FnOnce(&mut IdState) -> T,
    ) -> Result<T, BackendError> {
        let mut state = self.state.lock();
        if state.is_gone || operation.is_some_and(|operation| self.fuse.blows(operation)) {
            return Err(io::Error::other("injected disk fault").into());
        }
        Ok(act(&mut state))
    }
}

/// Splits a range of the file at its pages: each piece's page, its start there and in the range, and its length.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (usize, usize, usize, usize)> {
    let (start, end) = (offset as usize, offset as usize + len);
    (start / PAGE_BYTES..end.div_ceil(PAGE_BYTES)).map(move |page| {
        let (from, to) = (start.max(page * PAGE_BYTES), end.min((page + 1) * PAGE_BYTES));
        (page, from % PAGE_BYTES, from - start, to - from)
    })
}

impl StorageBackend for IdFile {
    fn len(&self) -> Result<u64, BackendError> {
        self.with(None, |state| state.written.len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.with(None, |state| {
            for (page, in_page, at, len) in pieces(offset, out.len()) {
                let page = state.written.pages.get(&page).map_or(&[0; PAGE_BYTES][..], |page| page);
                out[at..at + len].copy_from_slice(&page[in_page..in_page + len]);
            }
        })
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.with(None, |state| {
            state.written.len = len;
            state.written.pages.retain(|page, _| page * PAGE_BYTES < len as usize);
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.with(Some(Operation::Sync), |state| state.synced = state.written.clone())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.with(Some(Operation::Write), |state| {
            for (page, in_page, at, len) in pieces(offset, data.len()) {
                let page =
                    state.written.pages.entry(page).or_insert_with(|| vec![0; PAGE_BYTES].into());
                Arc::make_mut(page)[in_page..in_page + len].copy_from_slice(&data[at..at + len]);
            }
        })
    }
}
