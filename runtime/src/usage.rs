//! What a plugin has used of its limits.

/// The totals and peaks over a plugin's calls, those that faulted included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// The fuel that they burnt.
    pub fuel: u64,
    /// The greatest share of its fuel that one of them burnt, from 0 to 1.
    pub peak_fuel_share: f64,
    /// The memory of the largest instance.
    pub peak_memory_bytes: u64,
    /// How many faulted, each of which cost an instance.
    pub faulted_calls: u64,
}

impl Usage {
    #[inline]
    pub(crate) fn add_call(&mut self, fuel: u64, granted_fuel: u64, memory_bytes: u64) {
        let peak_fuel_share = fuel as f64 / granted_fuel.max(1) as f64;
        *self = self.plus(Self {
            fuel,
            peak_fuel_share,
            peak_memory_bytes: memory_bytes,
            faulted_calls: 0,
        });
    }

    #[inline]
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            fuel: self.fuel.saturating_add(other.fuel),
            peak_fuel_share: self.peak_fuel_share.max(other.peak_fuel_share),
            peak_memory_bytes: self.peak_memory_bytes.max(other.peak_memory_bytes),
            faulted_calls: self.faulted_calls + other.faulted_calls,
        }
    }
}
