//! Consumers' incremental fetch sessions (KIP-227): which a node keeps, and for how long.
//!
//! A session is only a saving. A client that is refused one, or loses one, names all its partitions again.

mod session;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::session::{Bounds, Entry, Key, Session, Subject, Wanted};

/// What all of a node's sessions may take together.
const MAX_BYTES: usize = 128 << 20;
/// A session is safe from eviction while it is this new, and the first to go once unused for this long.
const EVICTION_MS: u64 = 120_000;
/// A session that is unused for this long goes in any case, as it holds on to its replicas.
const ABANDONED_MS: u64 = 600_000;

/// Its lock is taken before that of [`FetchSessions`], never after.
pub(crate) type SharedSession = Arc<Mutex<Session>>;

#[derive(Default)]
pub(crate) struct FetchSessions {
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    slots: HashMap<i32, Slot>,
    bytes: usize,
}

struct Slot {
    session: SharedSession,
    bytes: usize,
    created_ms: u64,
    used_ms: u64,
}

impl FetchSessions {
    /// Keeps a session of `bytes`, if room can be made among `slots`, and gives its id.
    pub fn admit(
        &self,
        session: &SharedSession,
        bytes: usize,
        slots: usize,
        now_ms: u64,
    ) -> Option<i32> {
        let mut cache = self.cache.lock();
        // Ids are random, so that a client from before a restart does not land in another's session.
        let id = loop {
            let id = (getrandom::u32().ok()? >> 1).cast_signed();
            if id != 0 && !cache.slots.contains_key(&id) {
                break id;
            }
        };
        let slot = Slot { session: session.clone(), bytes, created_ms: now_ms, used_ms: now_ms };
        cache.insert(id, slot, slots).then_some(id)
    }

    pub fn get(&self, id: i32) -> Option<SharedSession> {
        Some(self.cache.lock().slots.get(&id)?.session.clone())
    }

    /// Notes that a session was used, and now takes `bytes`. Says whether it is still kept.
    pub fn touch(&self, id: i32, bytes: usize, now_ms: u64) -> bool {
        let mut cache = self.cache.lock();
        let Some(slot) = cache.remove(id) else { return false };
        cache.insert(id, Slot { bytes, used_ms: now_ms, ..slot }, usize::MAX)
    }

    pub fn close(&self, id: i32) {
        let closed = self.cache.lock().remove(id);
        drop(closed);
    }

    /// Drops the sessions of clients that have left without closing them.
    pub fn expire(&self, now_ms: u64) {
        let is_abandoned = |slot: &Slot| now_ms.saturating_sub(slot.used_ms) > ABANDONED_MS;
        let mut cache = self.cache.lock();
        let gone: Vec<_> = cache.slots.extract_if(|_, slot| is_abandoned(slot)).collect();
        cache.bytes -= gone.iter().map(|(_, slot)| slot.bytes).sum::<usize>();
        drop(cache);
    }
}

impl Cache {
    fn remove(&mut self, id: i32) -> Option<Slot> {
        self.slots.remove(&id).inspect(|slot| self.bytes -= slot.bytes)
    }

    /// Makes room by Kafka's rule: unused sessions go first, and then smaller ones that have had
    /// their time. If that is not enough, none goes.
    fn insert(&mut self, id: i32, new: Slot, slots: usize) -> bool {
        let fits = |count: usize, bytes: usize| count < slots && bytes + new.bytes <= MAX_BYTES;
        let (mut count, mut bytes, mut evicted) = (self.slots.len(), self.bytes, Vec::new());
        if !fits(count, bytes) {
            let is_recent = |ms: u64| new.used_ms.saturating_sub(ms) <= EVICTION_MS;
            let mut candidates: Vec<_> = (self.slots.iter())
                .map(|(id, slot)| (is_recent(slot.used_ms), slot.bytes, *id, slot.created_ms))
                .filter(|&(is_used, bytes, _, created_ms)| {
                    !is_used || !is_recent(created_ms) && bytes < new.bytes
                })
                .collect();
            candidates.sort_unstable();
            let mut candidates = candidates.into_iter();
            while !fits(count, bytes) {
                let Some((_, freed, id, _)) = candidates.next() else { return false };
                (count, bytes) = (count - 1, bytes - freed);
                evicted.push(id);
            }
        }
        for id in evicted {
            self.remove(id);
        }
        self.bytes += new.bytes;
        self.slots.insert(id, new);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: u64 = EVICTION_MS + 1;

    fn admit(sessions: &FetchSessions, bytes: usize, now_ms: u64) -> Option<i32> {
        sessions.admit(&Arc::new(Mutex::new(Session::new(false))), bytes, 2, now_ms)
    }

    #[test]
    fn an_unused_session_goes_before_a_smaller_one_that_is_in_use() {
        let sessions = FetchSessions::default();
        let [small, unused] = [1, 9].map(|bytes| admit(&sessions, bytes, 0).unwrap());
        assert!(sessions.touch(small, 1, LATER));
        admit(&sessions, 5, LATER).unwrap();
        assert!(sessions.get(small).is_some() && sessions.get(unused).is_none());
    }

    #[test]
    fn a_session_in_use_yields_only_to_a_larger_one_and_only_after_its_time() {
        let sessions = FetchSessions::default();
        let [small, large] = [3, 4].map(|bytes| admit(&sessions, bytes, 0).unwrap());
        assert_eq!(admit(&sessions, 5, EVICTION_MS), None);
        assert!(sessions.touch(small, 3, LATER) && sessions.touch(large, 4, LATER));
        assert_eq!(admit(&sessions, 3, LATER), None);
        admit(&sessions, 5, LATER).unwrap();
        assert!(sessions.get(small).is_none() && sessions.get(large).is_some());
    }

    #[test]
    fn an_abandoned_session_expires_and_frees_its_room() {
        let sessions = FetchSessions::default();
        let [used, abandoned] = [1, MAX_BYTES - 1].map(|bytes| admit(&sessions, bytes, 0).unwrap());
        assert!(sessions.touch(used, 1, 1));
        sessions.expire(ABANDONED_MS + 1);
        assert!(sessions.get(used).is_some() && sessions.get(abandoned).is_none());
        assert!(admit(&sessions, MAX_BYTES - 1, 1).is_some());
    }

    #[test]
    fn a_session_that_cannot_fit_evicts_none_and_one_that_outgrows_the_room_frees_its_own() {
        let sessions = FetchSessions::default();
        let first = admit(&sessions, MAX_BYTES, 0).unwrap();
        assert_eq!(admit(&sessions, 1, 0), None);
        assert_eq!(admit(&sessions, MAX_BYTES + 1, LATER), None);
        assert!(sessions.get(first).is_some());
        assert!(!sessions.touch(first, MAX_BYTES + 1, 0));
        assert!(sessions.get(first).is_none() && admit(&sessions, MAX_BYTES, 0).is_some());
    }
}
