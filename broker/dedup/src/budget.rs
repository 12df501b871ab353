//! The node's one memory budget. Whatever holds memory holds a [`Charge`], so none is left counted
//! once its owner is gone.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// What a new id takes until it is committed: 16 bytes and some in its chunk, and its index slot.
const NEW_ID_BYTES: u64 = 32;

pub(crate) struct Budget {
    limit_bytes: u64,
    used_bytes: AtomicU64,
}

impl Budget {
    pub(crate) fn new(limit_bytes: u64) -> Arc<Budget> {
        Arc::new(Budget { limit_bytes, used_bytes: AtomicU64::new(0) })
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }

    /// No batch needs more than an eighth of the budget free, or a huge one would wait for ever.
    pub(crate) fn has_room(&self, ids: usize) -> bool {
        let wanted_bytes = (ids as u64).saturating_mul(NEW_ID_BYTES).min(self.limit_bytes / 8);
        ids == 0 || self.used_bytes() <= self.limit_bytes - wanted_bytes
    }

    /// Whether some batch would be refused.
    pub(crate) fn is_tight(&self) -> bool {
        !self.has_room(usize::MAX)
    }

    pub(crate) fn charge(self: &Arc<Budget>, bytes: usize) -> Charge {
        let mut charge = Charge { budget: Arc::clone(self), bytes: 0 };
        charge.set(bytes);
        charge
    }
}

/// Memory that counts against the budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Charge {
    pub(crate) fn set(&mut self, bytes: usize) {
        let bytes = bytes as u64;
        if bytes != self.bytes {
            self.budget.used_bytes.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
