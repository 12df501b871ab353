//! The partitions that one consumer fetches from a node, and which of them are worth a look.
//!
//! A partition is either due or watched. One with nothing to tell is not looked at again until its
//! replica changes or the consumer names it, so a fetch costs nothing for those that are idle.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;
use weirlog_records::{LeaderEpoch, Offset, PartitionIndex};

use crate::replica::Replica;

/// An allowance for a partition's places in the maps, its watch and its waker.
const ENTRY_BYTES: usize = 512;

/// A topic, as the consumer names it. A name means whichever topic has it at the time.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// A copy, since a part of the request would keep all of it in memory.
    Name(Arc<str>),
    Id(Uuid),
}

/// A partition, which need not exist.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub index: PartitionIndex,
    pub topic: Subject,
}

/// What the consumer last asked of a partition.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub offset: Offset,
    pub max_bytes: usize,
    /// The leadership that it believes in.
    pub leader_epoch: Option<LeaderEpoch>,
    /// The epoch of the last record that it read.
    pub last_epoch: Option<LeaderEpoch>,
}

/// A log's start, its last stable offset and its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub start: Offset,
    pub stable: Offset,
    pub end: Offset,
}

pub(crate) struct Session {
    /// What the next request must carry.
    pub epoch: i32,
    pub uses_topic_ids: bool,
    entries: BTreeMap<Key, Entry>,
    /// The partitions to look at, by turn.
    due: BTreeMap<u64, Key>,
    last_turn: u64,
    bytes: usize,
    changes: Arc<Changes>,
}

pub(crate) struct Entry {
    pub wanted: Wanted,
    /// What the consumer was last told, unless that was an error.
    pub told: Option<Bounds>,
    turn: u64,
    /// Rings the bell once, at the replica's next change.
    watch: Option<BoxFuture<'static, ()>>,
    bell: Arc<Bell>,
}

/// The watched partitions that have changed since the last look.
#[derive(Default)]
pub(crate) struct Changes {
    keys: Mutex<Vec<Key>>,
    pub signal: Notify,
}

struct Bell {
    key: Key,
    changes: Arc<Changes>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.changes.keys.lock().push(self.key.clone());
        self.changes.signal.notify_waiters();
    }
}

impl Key {
    fn entry_bytes(&self) -> usize {
        match &self.topic {
            Subject::Name(name) => ENTRY_BYTES + name.len(),
            Subject::Id(_) => ENTRY_BYTES,
        }
    }
}

impl Entry {
    /// Makes the partition due at the replica's next change. Call it before reading the replica.
    pub fn watch(&mut self, replica: &Arc<Replica>) {
        while self.watch.is_none() {
            let (replica, waker) = (replica.clone(), Waker::from(self.bell.clone()));
            let mut watch: BoxFuture<'_, ()> = Box::pin(async move { replica.progress().await });
            if watch.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
                self.watch = Some(watch);
            }
        }
    }

    /// Lets go of a replica that may be closed, and so never change again.
    pub fn unwatch(&mut self) {
        self.watch = None;
    }
}

impl Session {
    pub fn new(uses_topic_ids: bool) -> Session {
        let (entries, due, changes) = Default::default();
        Session { epoch: 1, uses_topic_ids, entries, due, last_turn: 0, bytes: 0, changes }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> usize {
        self.bytes
    }

    pub fn changes(&self) -> Arc<Changes> {
        self.changes.clone()
    }

    /// Moves on to the next epoch. A request that still waits under the last one is woken.
    pub fn advance(&mut self) {
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        self.changes.signal.notify_waiters();
    }

    /// Adds a partition behind the others, or changes what is wanted of one.
    pub fn want(&mut self, key: Key, wanted: Wanted) {
        let entry = self.entries.entry(key.clone()).or_insert_with(|| {
            (self.last_turn, self.bytes) = (self.last_turn + 1, self.bytes + key.entry_bytes());
            let bell = Arc::new(Bell { key: key.clone(), changes: self.changes.clone() });
            Entry { wanted, told: None, turn: self.last_turn, watch: None, bell }
        });
        entry.wanted = wanted;
        self.due.insert(entry.turn, key);
    }

    pub fn forget(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key) {
            self.due.remove(&entry.turn);
            self.bytes -= key.entry_bytes();
        }
    }

    /// The partitions that the next look will show, but for those that were watched until then.
    pub fn due(&self) -> impl Iterator<Item = (&Key, Wanted)> {
        self.due.values().filter_map(|key| Some((key, self.entries.get(key)?.wanted)))
    }

    /// Shows `read` each due partition in turn. It says whether the partition stays due, and must
    /// have [watched](Entry::watch) one that does not.
    pub fn look(&mut self, mut read: impl FnMut(&Key, &mut Entry) -> bool) {
        let changed = std::mem::take(&mut *self.changes.keys.lock());
        for key in changed {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.unwatch();
                self.due.insert(entry.turn, key);
            }
        }
        self.due.retain(|_, key| self.entries.get_mut(key).is_some_and(|entry| read(key, entry)));
    }

    /// Notes what the consumer is told of a due partition. One that `yields` goes behind the others.
    pub fn tell(&mut self, key: &Key, told: Option<Bounds>, yields: bool) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.told = told;
        if yields {
            self.due.remove(&entry.turn);
            self.last_turn += 1;
            entry.turn = self.last_turn;
            self.due.insert(entry.turn, key.clone());
        }
    }
}
