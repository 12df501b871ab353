//! Plugin modules. A small replicated catalog says which exist, and a table holds their bytes.
//!
//! A chunk's contents follow from its hash and offset, so writing one twice is harmless, and so is
//! one that the catalog does not know. The table has every chunk that the saved catalog names.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use bytes::Bytes;
use redb::{ReadTransaction, ReadableTable, WriteTransaction};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weirlog_cluster::{Command, Refusal};
use weirlog_records::ModuleHash;

use crate::store::{CHUNKS, ChunkTable, Fault};

/// The size of the largest module that is stored.
pub const MAX_MODULE_BYTES: usize = 32 << 20;

/// redb rounds a row up to a power of two, so this leaves room for what surrounds the bytes.
pub(crate) const CHUNK_BYTES: usize = (512 - 4) << 10;

/// One upload more than this displaces the oldest, which is how abandoned ones go. Every node must
/// use the same number.
pub(crate) const MAX_UNFINISHED: usize = 4;

/// A run of a module's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub(crate) hash: ModuleHash,
    pub(crate) offset: u32,
    pub(crate) bytes: Bytes,
}

/// A chunk on its way through the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) chunk: Chunk,
    pub(crate) module_bytes: u32,
}

impl Piece {
    /// The piece that starts at `offset`, of a module within the size limit.
    pub(crate) fn cut(hash: ModuleHash, module: &Bytes, offset: u32) -> Piece {
        let start = module.len().min(offset as usize);
        let bytes = module.slice(start..module.len().min(start + CHUNK_BYTES));
        Piece { chunk: Chunk { hash, offset, bytes }, module_bytes: module.len() as u32 }
    }
}

/// Which modules the quorum holds, and how many bytes of each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Catalog {
    whole: BTreeMap<ModuleHash, u32>,
    /// The one that grew least lately comes first.
    unfinished: VecDeque<(ModuleHash, u32)>,
}

impl Catalog {
    /// The module's size, if it is whole.
    pub(crate) fn whole_bytes(&self, hash: ModuleHash) -> Option<u32> {
        self.whole.get(&hash).copied()
    }

    /// The whole modules, with their sizes.
    pub(crate) fn whole(&self) -> &BTreeMap<ModuleHash, u32> {
        &self.whole
    }

    /// Refuses a pipeline whose module was collected after it was checked.
    pub(crate) fn check(&self, command: &Command) -> Result<(), Refusal> {
        let Command::Apply { topics, .. } = command else { return Ok(()) };
        let pipelines = topics.iter().filter_map(|topic| topic.pipeline.as_ref());
        let mut modules = pipelines.flat_map(|pipeline| &pipeline.modules);
        let missing = modules.find(|module| !self.whole.contains_key(module));
        missing.map_or(Ok(()), |&module| Err(Refusal::MissingModule { module }))
    }

    /// Forgets modules. Their bytes go at the next snapshot.
    pub(crate) fn remove(&mut self, modules: impl Iterator<Item = ModuleHash>) {
        for module in modules {
            self.whole.remove(&module);
        }
    }

    /// How many of the module's first bytes are held.
    pub(crate) fn received_bytes(&self, hash: ModuleHash) -> u32 {
        self.held().find(|&(held, _)| held == hash).map_or(0, |(_, bytes)| bytes)
    }

    /// Takes the piece if it is the module's next, and says whether it was.
    pub(crate) fn take(&mut self, Piece { chunk, module_bytes }: &Piece) -> bool {
        if self.whole.contains_key(&chunk.hash) || chunk.offset != self.received_bytes(chunk.hash) {
            return false;
        }
        self.unfinished.retain(|&(hash, _)| hash != chunk.hash);
        let received_bytes = chunk.offset + chunk.bytes.len() as u32;
        if received_bytes == *module_bytes {
            self.whole.insert(chunk.hash, received_bytes);
        } else {
            if self.unfinished.len() == MAX_UNFINISHED {
                self.unfinished.pop_front();
            }
            self.unfinished.push_back((chunk.hash, received_bytes));
        }
        true
    }

    /// Removes from the table the chunks of the modules that this catalog does not name.
    pub(crate) fn sweep(&self, txn: &WriteTransaction) -> Result<(), Fault> {
        let mut table = txn.open_table(CHUNKS)?;
        // Only the gaps between the modules are visited, so that their bytes are not read.
        let mut hashes: Vec<[u8; 32]> = self.held().map(|(hash, _)| hash.0).collect();
        hashes.sort_unstable();
        let mut start = Bound::Unbounded;
        for hash in hashes {
            table.retain_in((start, Bound::Excluded((hash, 0))), |_, _| false)?;
            start = Bound::Excluded((hash, u32::MAX));
        }
        Ok(table.retain_in((start, Bound::Unbounded), |_, _| false)?)
    }

    /// Checks that the table has all that this catalog names.
    pub(crate) fn verify(&self, txn: &WriteTransaction) -> Result<(), Fault> {
        let table = txn.open_table(CHUNKS)?;
        self.whole
            .iter()
            .try_for_each(|(&hash, &bytes)| read_whole(&table, hash, bytes).map(drop))?;
        self.unfinished
            .iter()
            .try_for_each(|&(hash, bytes)| read_start(&table, hash, bytes).map(drop))
    }

    fn held(&self) -> impl Iterator<Item = (ModuleHash, u32)> {
        self.whole
            .iter()
            .map(|(&hash, &bytes)| (hash, bytes))
            .chain(self.unfinished.iter().copied())
    }
}

/// Chunks that are read one at a time, and may block, so that they need not fit in memory together.
pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Chunk, Fault>> + Send>;

/// Every chunk that the transaction sees.
pub(crate) fn all_chunks(txn: &ReadTransaction, table: ChunkTable) -> Result<Chunks, Fault> {
    Ok(Box::new(txn.open_table(table)?.range_owned(..)?.map(|row| {
        let (key, bytes) = row?;
        let (hash, offset) = key.value();
        Ok(Chunk { hash: ModuleHash(hash), offset, bytes: Bytes::copy_from_slice(bytes.value()) })
    })))
}

pub(crate) fn write_chunk(
    txn: &WriteTransaction,
    table: ChunkTable,
    chunk: &Chunk,
) -> Result<(), Fault> {
    txn.open_table(table)?.insert((chunk.hash.0, chunk.offset), &*chunk.bytes)?;
    Ok(())
}

/// The hash under which the cluster stores a module.
pub fn hash_of(module: &[u8]) -> ModuleHash {
    ModuleHash(Sha256::digest(module).into())
}

/// A whole module, checked against its hash.
pub(crate) fn read_whole(
    table: &impl ReadableTable<([u8; 32], u32), &'static [u8]>,
    hash: ModuleHash,
    module_bytes: u32,
) -> Result<Vec<u8>, Fault> {
    let module = read_start(table, hash, module_bytes)?;
    if hash_of(&module) != hash {
        return Err(format!("module {hash} does not match its hash").into());
    }
    Ok(module)
}

fn read_start(
    table: &impl ReadableTable<([u8; 32], u32), &'static [u8]>,
    hash: ModuleHash,
    wanted_bytes: u32,
) -> Result<Vec<u8>, Fault> {
    let mut module = Vec::with_capacity(MAX_MODULE_BYTES.min(wanted_bytes as usize));
    for offset in (0..wanted_bytes).step_by(CHUNK_BYTES) {
        let chunk = table.get((hash.0, offset))?;
        module.extend_from_slice(
            chunk.ok_or_else(|| format!("module {hash} lacks byte {offset}"))?.value(),
        );
    }
    Ok(module)
}
