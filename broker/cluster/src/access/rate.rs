//! Measures a flow against its quota as Kafka does, so that clients are slowed by as much.

use std::collections::VecDeque;

/// Over how long a rate is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    /// How many samples are kept.
    pub count: u64,
    /// How long each is.
    pub size_ms: u64,
}

impl Windows {
    /// What a client that has been idle may take at once.
    pub fn burst_bytes(self, bytes_per_second: u64) -> u64 {
        bytes_per_second.saturating_mul((self.count - 1).max(1) * self.size_ms) / 1000
    }
}

/// The bytes of the last few windows.
#[derive(Clone, Debug, Default)]
pub struct Rate(VecDeque<Sample>);

#[derive(Clone, Copy, Debug)]
struct Sample {
    start_ms: u64,
    last_ms: u64,
    bytes: u64,
}

impl Rate {
    /// Drops the samples that no longer count, and says whether that is all of them.
    pub fn expire(&mut self, windows: Windows, now_ms: u64) -> bool {
        let kept_ms = windows.count * windows.size_ms;
        self.0.retain(|sample| now_ms.saturating_sub(sample.last_ms) < kept_ms);
        self.0.is_empty()
    }

    /// Counts some bytes.
    pub fn add(&mut self, bytes: u64, windows: Windows, now_ms: u64) {
        match self.0.back_mut() {
            Some(last) if now_ms.saturating_sub(last.start_ms) < windows.size_ms => {
                (last.bytes, last.last_ms) = (last.bytes + bytes, now_ms);
            }
            _ => self.0.push_back(Sample { start_ms: now_ms, last_ms: now_ms, bytes }),
        }
    }

    /// How long a pause brings the rate, with `more` bytes, down to the quota.
    pub fn excess_ms(
        &self,
        more: u64,
        bytes_per_second: u64,
        windows: Windows,
        now_ms: u64,
    ) -> u64 {
        let elapsed_ms = self.0.front().map_or(0, |first| now_ms.saturating_sub(first.start_ms));
        // A young client is taken to have been idle for the windows that it has not lived through.
        let missing = (windows.count - 1).saturating_sub(elapsed_ms / windows.size_ms);
        let bytes = self.0.iter().map(|sample| sample.bytes).sum::<u64>() + more;
        let due_ms = bytes.saturating_mul(1000) / bytes_per_second;
        due_ms.saturating_sub(elapsed_ms + missing * windows.size_ms)
    }
}
