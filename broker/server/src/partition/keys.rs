//! The latest offset of each key that a pass of compaction has read, in bounded memory.
//!
//! Keys compare as 128-bit hashes under the cluster's secret, so no producer can make two collide.

use std::cmp::Reverse;

use siphasher::sip128::SipHasher13;
use weirlog_records::Offset;

type Slot = ([u64; 2], Reverse<Offset>);

pub(super) struct Keys {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    most: usize,
}

impl Keys {
    pub fn new(secret: &[u8; 16], max_bytes: usize) -> Keys {
        let most = (max_bytes / size_of::<Slot>()).max(4);
        Keys { hasher: SipHasher13::new_with_key(secret), slots: Vec::new(), most }
    }

    /// Notes a record, or says that there is no room.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        if self.slots.len() == self.slots.capacity() {
            self.sort();
            // Each sort must make room for a fair share, or sorting would take all the time.
            let held = self.slots.len();
            if held >= self.most - self.most / 8 {
                return false;
            }
            self.slots.reserve_exact((2 * held).clamp(4, self.most) - held);
        }
        self.slots.push((self.hash(key), Reverse(offset)));
        true
    }

    /// Keeps only the latest of each key. It must come between `insert` and `latest`.
    pub fn sort(&mut self) {
        self.slots.sort_unstable();
        self.slots.dedup_by_key(|(hash, _)| *hash);
    }

    pub fn latest(&self, key: &[u8]) -> Option<Offset> {
        let place = self.slots.binary_search_by_key(&self.hash(key), |(hash, _)| *hash).ok()?;
        Some(self.slots[place].1.0)
    }

    fn hash(&self, key: &[u8]) -> [u64; 2] {
        self.hasher.hash(key).as_u64().into()
    }
}
