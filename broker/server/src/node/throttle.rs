//! Holds background reading and writing, a compaction's or a scrub's, to a rate.

use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Work may run this far ahead, so that small batches do not each cost a sleep.
const BURST: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub(crate) struct Throttle {
    bytes_per_second: u64,
    /// When the work so far would have ended, at that rate.
    paid_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(bytes_per_second: u64) -> Throttle {
        Throttle { bytes_per_second, paid_at: Mutex::new(Instant::now()) }
    }

    /// Blocks until there is room for so many bytes, or until it `is_excused`.
    pub fn wait(&self, bytes: usize, is_excused: impl Fn() -> bool) {
        if self.bytes_per_second == u64::MAX || is_excused() {
            return;
        }
        let until = self.charge(bytes, Instant::now());
        while let Some(left) = until.checked_duration_since(Instant::now() + BURST)
            && !is_excused()
        {
            sleep((left + BURST).min(LONGEST_SLEEP));
        }
    }

    fn charge(&self, bytes: usize, now: Instant) -> Instant {
        let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        let mut paid_at = self.paid_at.lock();
        *paid_at = now.max(*paid_at) + cost;
        *paid_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_adds_up_and_idleness_earns_nothing() {
        let (throttle, second) = (Throttle::new(1000), Duration::from_secs(1));
        let now = Instant::now();
        throttle.charge(500, now);
        assert_eq!(throttle.charge(1500, now), now + 2 * second);
        assert_eq!(throttle.charge(1000, now + 60 * second), now + 61 * second);
    }
}
