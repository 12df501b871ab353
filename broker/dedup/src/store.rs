//! The node's store, and the queue between its windows and its file. A staged chunk leaves the queue
//! only once it is durable, so whoever looks in the queue first and in the file second finds it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use weirlog_records::PartitionId;

use crate::budget::{Budget, Charge};
use crate::chunk::Chunk;
use crate::disk::{Disk, Head, Reader};
use crate::{Error, IdWindow, salvage};

/// redb's cache gets a sixteenth of the budget, up to this. It is there for the tree's branches.
const MAX_CACHE_BYTES: u64 = 32 << 20;

/// How to run an [`IdStore`].
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The memory that all windows together, and redb's cache, may take before
    /// [`IdWindow::has_room`] says no.
    pub memory_budget_bytes: u64,
}

impl Options {
    fn cache_bytes(self) -> usize {
        (self.memory_budget_bytes / 16).min(MAX_CACHE_BYTES) as usize
    }
}

/// The id windows of one node: one redb file and one memory budget. Clones share them.
#[derive(Clone)]
pub struct IdStore(Arc<Shared>);

struct Shared {
    disk: Disk,
    budget: Arc<Budget>,
    /// Held from the copying of the queue until what was written has left it.
    writing: Mutex<()>,
    /// Never held during I/O.
    queue: Mutex<BTreeMap<PartitionId, Staged>>,
    leased: Mutex<BTreeSet<PartitionId>>,
    _cache: Charge,
}

/// What a window has handed over, and no commit has yet made durable.
#[derive(Clone)]
struct Staged {
    head: Head,
    /// The head's last chunks, without a gap.
    chunks: BTreeMap<u64, Arc<StagedChunk>>,
}

struct StagedChunk {
    chunk: Chunk,
    _charge: Charge,
}

impl IdStore {
    /// Opens the file, or creates it, and locks it until the store and all its windows are dropped.
    /// Of a file that is damaged it keeps the windows that are whole.
    pub fn open(path: &Path, options: Options) -> Result<IdStore, Error> {
        match salvage::open(path, options.cache_bytes()) {
            Ok(disk) => Ok(IdStore::on(disk, options)),
            Err(cause) => Err(Error::Open { path: path.into(), cause: Box::new(cause) }),
        }
    }

    /// Opens a store on any backend, of which it must be the only user.
    pub fn with_backend(
        backend: impl redb::StorageBackend,
        options: Options,
    ) -> Result<IdStore, Error> {
        Ok(IdStore::on(Disk::open(backend, options.cache_bytes())?, options))
    }

    fn on(disk: Disk, options: Options) -> IdStore {
        let budget = Budget::new(options.memory_budget_bytes);
        IdStore(Arc::new(Shared {
            disk,
            _cache: budget.charge(options.cache_bytes()),
            budget,
            writing: Mutex::default(),
            queue: Mutex::default(),
            leased: Mutex::default(),
        }))
    }

    /// The first damage that any call has met. To [open](IdStore::open) the file again mends it.
    pub fn damage(&self) -> Option<&str> {
        self.0.disk.damage.get().map(String::as_str)
    }

    /// Loads a partition's window as of the last commit. What an earlier [`IdWindow`] staged after
    /// that is dropped. Fails with [`Error::InUse`] while that one lives.
    pub fn window(&self, partition: PartitionId) -> Result<IdWindow, Error> {
        IdWindow::load(self.lease(partition)?)
    }

    /// Makes all that was staged durable, and deletes expired chunks, in one transaction. It blocks,
    /// while the windows stay usable. After an error the next commit tries the same work again.
    pub fn commit(&self) -> Result<(), Error> {
        let _writing = self.0.writing.lock();
        let written = self.0.queue.lock().clone();
        if written.is_empty() {
            return Ok(());
        }
        self.0.disk.write(|writer| {
            written.iter().try_for_each(|(&partition, Staged { head, chunks })| {
                debug_assert!(
                    chunks
                        .keys()
                        .copied()
                        .eq(head.chunks.end - chunks.len() as u64..head.chunks.end)
                );
                writer.put(partition, head, chunks.values().map(|staged| staged.chunk.bytes()))
            })
        })?;
        for (partition, written) in &written {
            // The window may have staged more meanwhile, a longer copy of its last chunk too.
            let mut queue = self.0.queue.lock();
            let Some(staged) = queue.get_mut(partition) else { continue };
            staged.chunks.retain(|number, chunk| {
                written.chunks.get(number).is_none_or(|old| !Arc::ptr_eq(old, chunk))
            });
            if staged.chunks.is_empty() && staged.head == written.head {
                queue.remove(partition);
            }
        }
        Ok(())
    }

    /// Durably deletes a partition's window, even a damaged one. Fails with [`Error::InUse`] while its
    /// [`IdWindow`] lives.
    pub fn remove(&self, partition: PartitionId) -> Result<(), Error> {
        let _lease = self.lease(partition)?;
        if matches!(self.0.disk.read(|reader| reader.head(partition)), Ok(None)) {
            return Ok(());
        }
        self.0.disk.write(|writer| writer.remove(partition))
    }

    /// The partitions that have staged or committed anything, in order.
    pub fn partitions(&self) -> Result<Vec<PartitionId>, Error> {
        let mut partitions: BTreeSet<_> = self.0.queue.lock().keys().copied().collect();
        partitions.extend(self.0.disk.read(|reader| reader.partitions())?);
        Ok(partitions.into_iter().collect())
    }

    /// What counts against the budget: indexes, chunks not yet committed, and the size of redb's cache.
    pub fn memory_bytes(&self) -> u64 {
        self.0.budget.used_bytes()
    }

    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.0.disk.read(read)
    }

    /// Takes sole charge of a partition's rows, and drops what its last window left in the queue.
    fn lease(&self, partition: PartitionId) -> Result<Lease, Error> {
        if !self.0.leased.lock().insert(partition) {
            return Err(Error::InUse(partition));
        }
        // A commit that is writing this partition has left it in the queue, and must finish first.
        let is_queued = self.0.queue.lock().contains_key(&partition);
        if is_queued {
            let _writing = self.0.writing.lock();
            self.0.queue.lock().remove(&partition);
        }
        Ok(Lease { shared: Arc::clone(&self.0), partition })
    }
}

impl fmt::Debug for IdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdStore")
            .field("memory_bytes", &self.memory_bytes())
            .finish_non_exhaustive()
    }
}

/// The sole right to read and stage one partition's chunks.
pub(crate) struct Lease {
    shared: Arc<Shared>,
    partition: PartitionId,
}

impl Lease {
    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.shared.budget
    }

    pub(crate) fn durable_head(&self) -> Result<Option<Head>, Error> {
        self.shared.disk.read(|reader| reader.head(self.partition))
    }

    /// Queues a new head and chunks for the next commit, in place of older copies and expired chunks.
    pub(crate) fn stage(&self, head: Head, chunks: Vec<(u64, Chunk)>) {
        let chunks = chunks.into_iter().map(|(number, chunk)| {
            let charge = self.budget().charge(size_of::<StagedChunk>() + chunk.heap_bytes());
            (number, Arc::new(StagedChunk { chunk, _charge: charge }))
        });
        let chunks: Vec<_> = chunks.collect();
        let mut queue = self.shared.queue.lock();
        let staged = queue
            .entry(self.partition)
            .or_insert(Staged { head: head.clone(), chunks: BTreeMap::new() });
        staged.chunks = staged.chunks.split_off(&head.chunks.start);
        staged.chunks.extend(chunks);
        staged.head = head;
    }

    /// Visits each of these staged or committed chunks, in the order given.
    pub(crate) fn read(
        &self,
        numbers: &[u64],
        mut visit: impl FnMut(u64, &[u8]),
    ) -> Result<(), Error> {
        if numbers.is_empty() {
            return Ok(());
        }
        let queued: BTreeMap<u64, Arc<StagedChunk>> =
            match self.shared.queue.lock().get(&self.partition) {
                Some(staged) => numbers
                    .iter()
                    .filter_map(|&n| Some((n, Arc::clone(staged.chunks.get(&n)?))))
                    .collect(),
                None => BTreeMap::new(),
            };
        if queued.len() == numbers.len() {
            numbers.iter().for_each(|number| visit(*number, queued[number].chunk.bytes()));
            return Ok(());
        }
        self.shared.disk.read(|reader| {
            for &number in numbers {
                match queued.get(&number) {
                    Some(staged) => visit(number, staged.chunk.bytes()),
                    None => reader.chunk(self.partition, number, |bytes| visit(number, bytes))?,
                }
            }
            Ok(())
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shared.leased.lock().remove(&self.partition);
    }
}
