//! What a plugin may use. A guest that asks for more is stopped, not slowed.

use wasmtime::ResourceLimiter;

use crate::fault::Fault;

/// Native stack for a guest's frames, well inside the 2 MiB of a spawned thread.
pub(crate) const STACK_BYTES: usize = 512 << 10;
/// Fuel to instantiate and configure a guest.
pub(crate) const START_FUEL: u64 = 1_000_000_000;
/// What a guest pays to call the host, and for each byte that the host then touches.
pub(crate) const FUEL_PER_IMPORT: u64 = 1_000;
pub(crate) const FUEL_PER_IMPORTED_BYTE: u64 = 16;
// A component has several of each.
const MAX_INSTANCES: usize = 256;
const MAX_MEMORIES: usize = 4;
const MAX_TABLES: usize = 8;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 100_000;

/// The bounds on one plugin. A unit of fuel is about one instruction, or one byte copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The memory of each instance.
    pub memory_bytes: u64,
    /// Fuel for a call, whatever it holds. It is also the most of what a looping record costs.
    pub fuel_per_call: u64,
    /// More fuel for each record of the call.
    pub fuel_per_record: u64,
    /// More fuel for each byte of those records that the plugin reads.
    pub fuel_per_byte: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 64 << 20,
            fuel_per_call: 2_000_000,
            fuel_per_record: 200_000,
            fuel_per_byte: 4_000,
        }
    }
}

impl Limits {
    pub(crate) fn fuel(&self, records: usize, bytes: usize) -> u64 {
        self.fuel_per_call
            .saturating_add(self.fuel_per_record.saturating_mul(records as u64))
            .saturating_add(self.fuel_per_byte.saturating_mul(bytes as u64))
    }

    /// The size at which a batch is cut into another call: small enough to stay in the CPU's
    /// cache, and to leave the guest most of its memory.
    pub(crate) fn slice_bytes(&self) -> usize {
        (self.memory_bytes / 16).min(128 << 10) as usize
    }
}

/// Stops a guest that grows too far. A plain refusal would surface as the guest's own, vaguer trap.
pub(crate) struct Growth {
    limit_bytes: u64,
    /// Over all of its memories.
    pub used_bytes: u64,
}

impl Growth {
    pub fn new(limits: Limits) -> Self {
        Self { limit_bytes: limits.memory_bytes, used_bytes: 0 }
    }
}

impl ResourceLimiter for Growth {
    fn memory_growing(
        &mut self,
        present: usize,
        wanted: usize,
        own_limit: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let total = self.used_bytes.saturating_add((wanted - present) as u64);
        if total > self.limit_bytes {
            return Err(Fault::Memory { wanted: total, limit: self.limit_bytes }.into());
        }
        let is_allowed = own_limit.is_none_or(|limit| wanted <= limit);
        if is_allowed {
            self.used_bytes = total;
        }
        Ok(is_allowed)
    }

    fn table_growing(
        &mut self,
        _: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted > MAX_TABLE_ELEMENTS {
            return Err(Fault::Table { wanted }.into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }
}
