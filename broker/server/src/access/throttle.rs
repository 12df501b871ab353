//! Holds clients to their quotas as Kafka does: one that is over is told for how long, and its
//! connection is not read until then. Each node counts for itself.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use weirlog_cluster::access::{Flow, Rate};

use super::Caller;

/// Past this many, each user's further clients share one rate until some fall idle.
const MAX_RATES: usize = 100_000;
const SWEEP_INTERVAL_MS: u64 = 10_000;

/// The rates of the clients that have a quota.
#[derive(Default)]
pub(crate) struct Meters {
    /// Names are kept as keyed hashes, since a client id may be 32 KiB.
    hasher: RandomState,
    /// The rates, and when the idle ones were last dropped.
    rates: Mutex<(HashMap<u64, Rate>, u64)>,
}

/// A client's quota on one flow.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    key: u64,
    flow: Flow,
    pub bytes_per_second: u64,
}

/// What became of some bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Charge {
    /// For how long the client is slowed.
    pub throttle_ms: i32,
    /// Whether they must not be sent, and so were not counted.
    pub is_withheld: bool,
}

impl Caller {
    pub fn quota(&self, client_id: &str, flow: Flow) -> Option<Quota> {
        let found =
            self.node.quorum.metadata().access().quotas.find(&self.user, client_id, flow)?;
        let key = self.node.meters.hasher.hash_one((found.shared_by, flow));
        Some(Quota { key, flow, bytes_per_second: found.bytes_per_second })
    }

    /// Counts what has been produced, or is about to be fetched.
    pub fn charge(&self, quota: Option<Quota>, bytes: usize) -> Charge {
        let Some(Quota { key, flow, bytes_per_second }) = quota.filter(|_| bytes > 0) else {
            return Charge::default();
        };
        let (node, bytes) = (&self.node, bytes as u64);
        let (windows, now_ms) = (node.config.quota_windows, node.now().monotonic_ms);
        let (rates, swept_ms) = &mut *node.meters.rates.lock();
        if now_ms.saturating_sub(*swept_ms) >= SWEEP_INTERVAL_MS {
            rates.retain(|_, rate| !rate.expire(windows, now_ms));
            *swept_ms = now_ms;
        }
        let has_room = rates.len() < MAX_RATES || rates.contains_key(&key);
        let key = if has_room { key } else { node.meters.hasher.hash_one((&self.user, flow)) };
        let rate = rates.entry(key).or_default();
        let was_idle = rate.expire(windows, now_ms);
        let excess_ms = rate.excess_ms(bytes, bytes_per_second, windows, now_ms);
        // Kafka would withhold for ever a batch that is larger than a whole window's quota.
        let is_withheld = flow == Flow::Fetch && excess_ms > 0 && !was_idle;
        if !is_withheld {
            rate.add(bytes, windows, now_ms);
        }
        let throttle_ms = i32::try_from(excess_ms).unwrap_or(i32::MAX);
        if throttle_ms > 0 {
            let muted_ms = excess_ms.min(node.config.connections_max_idle_ms);
            self.muted_until_ms.store(now_ms + muted_ms, Relaxed);
            node.metrics.throttled(flow, Duration::from_millis(muted_ms));
        }
        Charge { throttle_ms, is_withheld }
    }

    /// How long its next request has to wait, if it does.
    pub fn take_pause(&self) -> Option<Duration> {
        (self.muted_until_ms.load(Relaxed) > 0).then(|| {
            let until_ms = self.muted_until_ms.swap(0, Relaxed);
            Duration::from_millis(until_ms.saturating_sub(self.node.now().monotonic_ms))
        })
    }
}
