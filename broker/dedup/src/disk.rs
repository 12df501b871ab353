//! The layout in redb. A window's head and its chunks change in one transaction, so the file always
//! holds every unexpired id below the head's stamp, and no other.

use std::ops::{Bound, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{RwLock, RwLockWriteGuard};
use redb::{
    Database, ReadOnlyTable, ReadableDatabase, ReadableTable, StorageBackend, Table,
    TableDefinition,
};
use weirlog_records::{LeaderEpoch, Offset, PartitionId, PartitionIndex, Position, TopicId};

use crate::Error;
use crate::backend::SharedBackend;

type Key<const BYTES: usize> = &'static [u8; BYTES];
type Row = &'static [u8];

const HEADS: TableDefinition<Key<20>, Row> = TableDefinition::new("heads");
const CHUNKS: TableDefinition<Key<28>, Row> = TableDefinition::new("chunks");

/// What a window has on disk.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) stamp: Position,
    pub(crate) chunks: Range<u64>,
}

impl Head {
    fn encode(&self) -> Vec<u8> {
        let Head { stamp, chunks } = self;
        let (epoch, offset) = (stamp.epoch.0.to_le_bytes(), stamp.offset.0.to_le_bytes());
        [&epoch[..], &offset, &chunks.start.to_le_bytes(), &chunks.end.to_le_bytes()].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Head> {
        let (epoch, rest) = bytes.split_first_chunk()?;
        let (&[offset, start, end], []) = rest.as_chunks() else { return None };
        let (epoch, offset) =
            (LeaderEpoch(i32::from_le_bytes(*epoch)), Offset(i64::from_le_bytes(offset)));
        Some(Head {
            stamp: Position { epoch, offset },
            chunks: u64::from_le_bytes(start)..u64::from_le_bytes(end),
        })
    }
}

fn head_key(partition: PartitionId) -> [u8; 20] {
    let mut key = [0; 20];
    key[..16].copy_from_slice(&partition.topic.0);
    key[16..].copy_from_slice(&partition.index.0.to_be_bytes());
    key
}

fn partition_of(key: &[u8; 20]) -> PartitionId {
    let [topic @ .., a, b, c, d] = *key;
    PartitionId { topic: TopicId(topic), index: PartitionIndex(i32::from_be_bytes([a, b, c, d])) }
}

fn chunk_key(partition: PartitionId, number: u64) -> [u8; 28] {
    let mut key = [0; 28];
    key[..20].copy_from_slice(&head_key(partition));
    key[20..].copy_from_slice(&number.to_be_bytes());
    key
}

/// redb checks its own sums only when it repairs a file, so each row ends in one.
fn checksum(key: &[u8], payload: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(key), payload).to_le_bytes()
}

fn row(key: &[u8], payload: &[u8]) -> Vec<u8> {
    [payload, &checksum(key, payload)].concat()
}

fn checked<'a>(key: &[u8], row: &'a [u8]) -> Option<&'a [u8]> {
    row.split_last_chunk()
        .filter(|(payload, sum)| checksum(key, payload) == **sum)
        .map(|(payload, _)| payload)
}

/// redb, opened afresh by the first call after an error, since it refuses all work from then on.
pub(crate) struct Disk {
    database: RwLock<Option<Database>>,
    failed: AtomicBool,
    /// The first damage that a call has met.
    pub(crate) damage: OnceLock<String>,
    backend: SharedBackend,
    cache_bytes: usize,
}

impl Disk {
    pub(crate) fn open(backend: impl StorageBackend, cache_bytes: usize) -> Result<Disk, Error> {
        let backend = SharedBackend::new(backend);
        let disk = Disk {
            database: RwLock::new(None),
            failed: AtomicBool::new(false),
            damage: OnceLock::new(),
            backend,
            cache_bytes,
        };
        let is_new = disk.with_database(|database| {
            let transaction = database.begin_read().map_err(Error::storage)?;
            Ok(transaction.list_tables().map_err(Error::storage)?.next().is_none())
        })?;
        if is_new {
            disk.write(|_| Ok(()))?;
        }
        Ok(disk)
    }

    /// Checks every page.
    pub(crate) fn check(&self) -> Result<(), Error> {
        without_panic(|| {
            // It is closed on the way out of an error or a panic, and opened again by the next call.
            let mut open = self.database.write();
            let Some(mut database) = open.take() else { return Ok(()) };
            database.check_integrity().map_err(Error::storage)?;
            *open = Some(database);
            Ok(())
        })
    }

    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_database(|database| {
            let transaction = database.begin_read().map_err(Error::storage)?;
            let chunks = transaction.open_table(CHUNKS).map_err(Error::storage)?;
            read(&Reader { transaction, chunks })
        })
    }

    /// Runs one durable transaction. After an error it has happened wholly or not at all.
    pub(crate) fn write(
        &self,
        write: impl FnOnce(&mut Writer<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.with_database(|database| {
            let mut transaction = database.begin_write().map_err(Error::storage)?;
            transaction.set_quick_repair(true);
            write(&mut Writer {
                heads: transaction.open_table(HEADS).map_err(Error::storage)?,
                chunks: transaction.open_table(CHUNKS).map_err(Error::storage)?,
            })?;
            transaction.commit().map_err(Error::storage)
        })
    }

    fn with_database<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_open_database(work).inspect_err(|error| {
            if error.is_damage() {
                self.damage.get_or_init(|| error.to_string());
            }
        })
    }

    fn with_open_database<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut database = self.database.read();
        if database.is_none() || self.failed.load(Relaxed) {
            drop(database);
            let mut exclusive = self.database.write();
            if self.failed.swap(false, Relaxed) || exclusive.is_none() {
                without_panic(|| {
                    drop(exclusive.take());
                    let opened = Database::builder()
                        .set_cache_size(self.cache_bytes)
                        .create_with_backend(self.backend.clone());
                    *exclusive = Some(opened.map_err(Error::storage)?);
                    Ok(())
                })?;
            }
            database = RwLockWriteGuard::downgrade(exclusive);
        }
        let result = without_panic(|| work(database.as_ref().expect("it was opened above")));
        if matches!(result, Err(Error::Storage(_) | Error::DamagedFile(_))) {
            self.failed.store(true, Relaxed);
        }
        result
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Closing commits once more, and so reads pages.
        let database = self.database.get_mut().take();
        let _ = without_panic(|| {
            drop(database);
            Ok(())
        });
    }
}

/// redb trusts its pages, and may panic on one that is damaged.
fn without_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::DamagedFile("a page makes no sense".into())))
}

/// The file as of one commit.
pub(crate) struct Reader {
    transaction: redb::ReadTransaction,
    chunks: ReadOnlyTable<Key<28>, Row>,
}

impl Reader {
    pub(crate) fn partitions(&self) -> Result<Vec<PartitionId>, Error> {
        let heads = self.transaction.open_table(HEADS).map_err(Error::storage)?;
        let rows = heads.range(..).map_err(Error::storage)?;
        rows.map(|row| row.map(|(key, _)| partition_of(key.value())).map_err(Error::storage))
            .collect()
    }

    pub(crate) fn head(&self, partition: PartitionId) -> Result<Option<Head>, Error> {
        let key = head_key(partition);
        let heads = self.transaction.open_table(HEADS).map_err(Error::storage)?;
        let damaged = |fault: &str| Error::DamagedWindow { partition, fault: fault.into() };
        if let Some(row) = heads.get(&key).map_err(Error::storage)? {
            let head = checked(&key, row.value()).and_then(Head::decode);
            return head.map(Some).ok_or_else(|| damaged("its stamp fails its checksum"));
        }
        let (start, end) = (chunk_key(partition, 0), chunk_key(partition, u64::MAX));
        let has_chunks = self
            .chunks
            .range(&start..&end)
            .and_then(|mut rows| Ok(rows.next().transpose()?.is_some()));
        if has_chunks.map_err(Error::storage)? {
            Err(damaged("its stamp is missing"))
        } else {
            Ok(None)
        }
    }

    pub(crate) fn chunk(
        &self,
        partition: PartitionId,
        number: u64,
        visit: impl FnOnce(&[u8]),
    ) -> Result<(), Error> {
        let damaged =
            |fault| Error::DamagedWindow { partition, fault: format!("chunk {number} {fault}") };
        let key = chunk_key(partition, number);
        let row =
            self.chunks.get(&key).map_err(Error::storage)?.ok_or_else(|| damaged("is missing"))?;
        checked(&key, row.value()).map(visit).ok_or_else(|| damaged("fails its checksum"))
    }
}

/// A transaction. Each change can be made twice, as it is after a commit whose outcome is unknown.
pub(crate) struct Writer<'a> {
    heads: Table<'a, Key<20>, Row>,
    chunks: Table<'a, Key<28>, Row>,
}

impl Writer<'_> {
    /// Stores the head, and deletes the chunks before its first. `newest` are the head's last chunks,
    /// which take the place of any older copies.
    pub(crate) fn put<'c>(
        &mut self,
        partition: PartitionId,
        head: &Head,
        newest: impl ExactSizeIterator<Item = &'c [u8]>,
    ) -> Result<(), Error> {
        let key = head_key(partition);
        self.heads.insert(&key, row(&key, &head.encode()).as_slice()).map_err(Error::storage)?;
        let numbers = head.chunks.end - newest.len() as u64..head.chunks.end;
        self.delete_chunks(partition, 0..head.chunks.start)?;
        self.delete_chunks(partition, numbers.clone())?;

        // A cursor rewrites the tree's branches once for many rows, and `insert` once for each.
        let gap = Bound::Included(&chunk_key(partition, numbers.start));
        let mut cursor = self.chunks.lower_bound_mut(gap).map_err(Error::storage)?;
        for (number, bytes) in numbers.zip(newest) {
            let key = chunk_key(partition, number);
            cursor.insert_before(&key, row(&key, bytes).as_slice()).map_err(Error::storage)?;
        }
        cursor.close().map_err(Error::storage)
    }

    pub(crate) fn remove(&mut self, partition: PartitionId) -> Result<(), Error> {
        self.heads.remove(&head_key(partition)).map_err(Error::storage)?;
        self.delete_chunks(partition, 0..u64::MAX)
    }

    fn delete_chunks(&mut self, partition: PartitionId, numbers: Range<u64>) -> Result<(), Error> {
        if numbers.is_empty() {
            return Ok(());
        }
        let (start, end) = (chunk_key(partition, numbers.start), chunk_key(partition, numbers.end));
        self.chunks.retain_in(&start..&end, |_, _| false).map_err(Error::storage)
    }
}
