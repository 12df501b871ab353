//! The redb file. It is either absent or whole, and it belongs to one node for ever. redb checks its
//! pages only when the file is opened, so every row but a module's chunk carries a checksum too.

use std::fs::{self, File};
use std::io;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use redb::{
    Builder, Database, DatabaseError, Durability, ReadTransaction, ReadableDatabase, StorageError,
    TableDefinition, WriteTransaction,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weirlog_records::NodeId;

use crate::Error;
use crate::headroom::Headroom;

const FORMAT: u32 = 1;

/// The metadata is served from memory, so the cache has only the top of each tree to hold.
const CACHE_BYTES: usize = 4 << 20;

pub(crate) type ChunkTable = TableDefinition<'static, ([u8; 32], u32), &'static [u8]>;

/// Raft's entries, by index.
pub(crate) const LOG: TableDefinition<u64, &[u8]> = TableDefinition::new("log");
/// Modules' bytes, by hash and offset.
pub(crate) const CHUNKS: ChunkTable = TableDefinition::new("module_chunks");
/// The modules of a snapshot that is arriving.
pub(crate) const INCOMING_CHUNKS: ChunkTable = TableDefinition::new("incoming_chunks");
/// Single values, by the name of their [`Slot`].
const SLOTS: TableDefinition<&str, &[u8]> = TableDefinition::new("slots");

/// The name of a single value.
#[derive(Clone, Copy)]
pub(crate) struct Slot(&'static str);

impl Slot {
    pub(crate) const FORMAT: Slot = Slot("format");
    const OWNER: Slot = Slot("owner");
    const FILE_ID: Slot = Slot("file_id");
    pub(crate) const VOTE: Slot = Slot("vote");
    pub(crate) const PURGED: Slot = Slot("purged");
    pub(crate) const SNAPSHOT_META: Slot = Slot("snapshot_meta");
    pub(crate) const SNAPSHOT_IMAGE: Slot = Slot("snapshot_image");

    pub(crate) fn get<T: DeserializeOwned>(
        self,
        txn: &ReadTransaction,
    ) -> Result<Option<T>, Fault> {
        txn.open_table(SLOTS)?.get_owned(self.0)?.map(|row| decode(row.value())).transpose()
    }

    pub(crate) fn set(self, txn: &WriteTransaction, value: &impl Serialize) -> Result<(), Fault> {
        txn.open_table(SLOTS)?.insert(self.0, encode(value)?.as_slice())?;
        Ok(())
    }
}

/// Any failure inside a transaction. All are handled alike, and [`Store`] adds the file's name.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;

/// MessagePack with named fields, so that fields can be added, and then its CRC-32C.
pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Fault> {
    let mut row = rmp_serde::to_vec_named(value)?;
    row.extend(crc32c::crc32c(&row).to_le_bytes());
    Ok(row)
}

pub(crate) fn decode<T: DeserializeOwned>(row: &[u8]) -> Result<T, Fault> {
    match row.split_last_chunk() {
        Some((value, &crc)) if crc32c::crc32c(value) == u32::from_le_bytes(crc) => {
            Ok(rmp_serde::from_slice(value)?)
        }
        _ => Err("a row fails its checksum".into()),
    }
}

/// A handle to the open file. Its methods block, unless they are `async`.
#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Each transaction holds this shared, so that closing waits for them and for no idle handle.
    database: RwLock<Option<Database>>,
    headroom: OnceLock<Headroom>,
}

impl Store {
    /// Opens the file, and first creates it for `node` if it is absent.
    pub(crate) async fn open(path: &Path, node: NodeId) -> Result<Store, Error> {
        let owned = path.to_owned();
        off_thread(path, move || {
            let path = &owned;
            if !path.try_exists().map_err(|error| failure(path, error))? {
                create(path, node).map_err(|fault| failure(path, fault))?;
            }
            let store = Store::new(path, open_checked(path)?, node)?;
            let headroom = Headroom::open(path).map_err(|error| failure(path, error))?;
            store.0.headroom.get_or_init(|| headroom).renew();
            Ok(store)
        })
        .await
    }

    /// Takes over a database that [`format`] has prepared, if it is `node`'s.
    pub(crate) fn new(path: &Path, database: Database, node: NodeId) -> Result<Store, Error> {
        let path = path.to_owned();
        let (database, headroom) = (RwLock::new(Some(database)), OnceLock::new());
        let store = Store(Arc::new(Shared { path: path.clone(), database, headroom }));
        let found =
            store.read(|txn| Slot::FORMAT.get(txn)?.ok_or("it has no format version".into()))?;
        if found > FORMAT {
            return Err(Error::NewerFormat { path, found, known: FORMAT });
        }
        let owner = store.read(|txn| Slot::OWNER.get(txn)?.ok_or("it names no node".into()))?;
        if owner != node {
            return Err(Error::WrongNode { path, owner, node });
        }
        Ok(store)
    }

    /// What tells this file from every other that its node has had.
    pub(crate) async fn file_id(&self) -> Result<u32, Error> {
        self.load(|txn| Slot::FILE_ID.get(txn)?.ok_or("it has no id".into())).await
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(&ReadTransaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.with_database(|database| work(&database.begin_read()?))
    }

    /// Commits all of `work` or none of it.
    pub(crate) fn write<T>(
        &self,
        durability: Durability,
        work: impl FnOnce(&WriteTransaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let outcome = self.with_database(|database| commit(database, durability, work));
        self.0.headroom.get().inspect(|headroom| headroom.renew());
        outcome
    }

    /// [`read`](Self::read), off the async threads.
    pub(crate) async fn load<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ReadTransaction) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        self.run(|store| store.read(work)).await
    }

    /// [`write`](Self::write), off the async threads. It returns once the commit is on disk.
    pub(crate) async fn save<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WriteTransaction) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        self.run(|store| store.write(Durability::Immediate, work)).await
    }

    /// Does blocking work off the async threads.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.clone();
        off_thread(&self.0.path, move || work(&store)).await
    }

    /// Releases the file, for every handle.
    pub(crate) async fn close(&self) {
        let closed = self.run(|store| {
            let mut database = store.0.database.write();
            database
                .take()
                .map_or(Ok(()), Database::close)
                .map_err(|error| failure(&store.0.path, error))
        });
        // Nothing is lost by this: all that was acknowledged is on disk already.
        if let Err(error) = closed.await {
            tracing::warn!("the metadata file was not closed cleanly: {error}");
        }
    }

    fn with_database<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let database = self.0.database.read();
        work(database.as_ref().ok_or(Error::ShutDown)?)
            .map_err(|fault| failure(&self.0.path, fault))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        io::Error::other(error)
    }
}

pub(crate) fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

/// Opens the file, and checks every page. Its commits have two phases, so redb never answers damage by
/// going back to an earlier one, which could forget a vote.
fn open_checked(path: &Path) -> Result<Database, Error> {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    let damaged = |reason: &dyn ToString| Error::Damaged {
        path: path.to_owned(),
        reason: reason.to_string(),
    };
    let opened = catch_unwind(|| {
        let mut database = builder().open(path)?;
        database.check_integrity().map(|_| database)
    });
    opened.map_err(|_| damaged(&"a page makes no sense"))?.map_err(|error| match error {
        DatabaseError::DatabaseAlreadyOpen => Error::InUse { path: path.to_owned() },
        DatabaseError::Storage(StorageError::Io(cause))
            if !matches!(cause.kind(), InvalidData | UnexpectedEof) =>
        {
            failure(path, cause)
        }
        error => damaged(&error),
    })
}

/// Builds the file under another name, since redb never again opens one whose creation was cut short.
fn create(path: &Path, node: NodeId) -> Result<(), Fault> {
    let draft = path.with_added_extension("new");
    File::create(&draft)?;
    let database = builder().create(&draft)?;
    format(&database, node)?;
    database.close()?;
    fs::rename(&draft, path)?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    Ok(File::open(folder.unwrap_or(Path::new(".")))?.sync_all()?)
}

pub(crate) fn format(database: &Database, node: NodeId) -> Result<(), Fault> {
    commit(database, Durability::Immediate, |txn| {
        txn.open_table(LOG)?;
        txn.open_table(CHUNKS)?;
        Slot::FORMAT.set(txn, &FORMAT)?;
        Slot::FILE_ID.set(txn, &getrandom::u32().map_err(|error| error.to_string())?.max(1))?;
        Slot::OWNER.set(txn, &node)
    })
}

fn commit<T>(
    database: &Database,
    durability: Durability,
    work: impl FnOnce(&WriteTransaction) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let mut txn = database.begin_write()?;
    txn.set_durability(durability)?;
    txn.set_quick_repair(true);
    let value = work(&txn)?;
    txn.commit()?;
    Ok(value)
}

/// redb may panic on a damaged file. That becomes an error here, which stops Raft in good order.
async fn off_thread<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| failure(path, error))?
}

fn failure(path: &Path, reason: impl ToString) -> Error {
    Error::Storage { path: path.to_owned(), reason: reason.to_string() }
}
