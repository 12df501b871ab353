//! Raft's log and vote. Each write is one commit, on disk before openraft hears of it.
//!
//! The commit index is not saved, which spares each proposal a second sync: a node that starts
//! waits instead until it has applied an entry of the current term.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use redb::{ReadableTable, WriteTransaction};

use crate::Error;
use crate::store::{Fault, LOG, Slot, Store, decode, encode};
use crate::types::{Entry, LogId, Types, Vote};

/// A read for replication or for applying stops at the entry that reaches this size.
const BATCH_BYTES: usize = 1 << 20;

type Indexes = (Bound<u64>, Bound<u64>);

#[derive(Clone)]
pub(crate) struct Log {
    store: Store,
    size_bytes: Arc<AtomicUsize>,
}

impl Log {
    pub(crate) async fn open(store: Store) -> Result<Log, Error> {
        let size_bytes = store
            .load(|txn| {
                txn.open_table(LOG)?
                    .iter()?
                    .map(|row| Ok(row?.1.value().len()))
                    .sum::<Result<usize, _>>()
            })
            .await?;
        Ok(Log { store, size_bytes: Arc::new(size_bytes.into()) })
    }

    /// The size of all the entries that are kept.
    pub(crate) fn size_bytes(&self) -> usize {
        self.size_bytes.load(Ordering::Relaxed)
    }

    async fn entries(&self, indexes: Indexes, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let entries = self.store.load(move |txn| {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            for row in txn.open_table(LOG)?.range(indexes)? {
                let (_, row) = row?;
                entries.push(decode(row.value())?);
                bytes += row.value().len();
                if bytes >= max_bytes {
                    break;
                }
            }
            Ok(entries)
        });
        Ok(entries.await?)
    }

    /// Commits `work`, which says how many bytes of entries it removed.
    async fn shrink(
        &self,
        work: impl FnOnce(&WriteTransaction) -> Result<usize, Fault> + Send + 'static,
    ) -> io::Result<()> {
        self.size_bytes.fetch_sub(self.store.save(work).await?, Ordering::Relaxed);
        Ok(())
    }
}

fn bounds(range: impl RangeBounds<u64>) -> Indexes {
    (range.start_bound().cloned(), range.end_bound().cloned())
}

fn remove(txn: &WriteTransaction, indexes: Indexes) -> Result<usize, Fault> {
    let mut bytes = 0;
    txn.open_table(LOG)?.retain_in(indexes, |_, row| {
        bytes += row.len();
        false
    })?;
    Ok(bytes)
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.entries(bounds(range), usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.entries(bounds(start..end), BATCH_BYTES).await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let (start, end) = bounds(range);
        let log = &*self;
        let batches = stream::try_unfold(start, move |start| async move {
            let batch = log.entries((start, end), BATCH_BYTES).await?;
            let next = batch.last().map(|last| Bound::Excluded(last.log_id.index));
            io::Result::Ok(next.map(|next| (stream::iter(batch.into_iter().map(Ok)), next)))
        });
        batches.try_flatten()
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.store.load(|txn| Slot::VOTE.get(txn)).await?)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Log;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.store.load(|txn| {
            let last_purged_log_id = Slot::PURGED.get(txn)?;
            let last = txn
                .open_table(LOG)?
                .last()?
                .map(|(_, row)| decode::<Entry>(row.value()))
                .transpose()?;
            Ok(LogState {
                last_purged_log_id,
                last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id),
            })
        });
        Ok(state.await?)
    }

    async fn get_log_reader(&mut self) -> Log {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &Vote) -> io::Result<()> {
        Ok(self.store.save(move |txn| Slot::VOTE.set(txn, &vote)).await?)
    }

    /// Proposals that come during the sync queue up, and openraft brings them here as one batch.
    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        let appended = self.store.save(move |txn| {
            let (mut log, mut bytes) = (txn.open_table(LOG)?, 0);
            for entry in entries {
                let row = encode(&entry)?;
                log.insert(entry.log_id.index, row.as_slice())?;
                bytes += row.len();
            }
            Ok(bytes)
        });
        self.size_bytes.fetch_add(appended.await?, Ordering::Relaxed);
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let start = last_kept.map_or(Bound::Unbounded, |id| Bound::Excluded(id.index));
        self.shrink(move |txn| remove(txn, (start, Bound::Unbounded))).await
    }

    async fn purge(&mut self, last_purged: LogId) -> io::Result<()> {
        self.shrink(move |txn| {
            Slot::PURGED.set(txn, &last_purged)?;
            remove(txn, bounds(..=last_purged.index))
        })
        .await
    }
}
