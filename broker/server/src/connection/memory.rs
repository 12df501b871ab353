//! Bounds the bytes of the requests that are being read or worked on.
//!
//! While half the budget is free, a request takes its share at once. After that it pays as its bytes
//! arrive, so to claim a length holds nothing; and one at a time may overdraw, so some request always
//! completes. One that holds memory and stalls while others wait for it loses its connection.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};
use weirlog_wire::FrameReader;
use weirlog_wire::stream::ReadHalf;

use super::{Hangup, within};
use crate::metrics::Counted;

/// A request up to this size is not counted. These are bounded by `max.connections`.
const SMALL_REQUEST_BYTES: usize = 16 << 10;
/// What is read before it is paid for, and what must arrive in each [`STALL`] while others wait.
const STEP_BYTES: usize = 64 << 10;
pub(super) const STALL: Duration = Duration::from_secs(1);
/// How long a request may take to arrive once it has begun, apart from waits for memory.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct RequestMemory {
    pub limit_bytes: usize,
    free: Semaphore,
    overdraft: Semaphore,
    waiting: AtomicUsize,
}

/// One request's share, until this is dropped.
#[derive(Default)]
pub(super) struct Held<'m> {
    bytes: Option<SemaphorePermit<'m>>,
    overdraft: Option<SemaphorePermit<'m>>,
}

impl Held<'_> {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_none() && self.overdraft.is_none()
    }
}

impl RequestMemory {
    pub fn new(limit_bytes: usize) -> RequestMemory {
        let (free, overdraft) = (Semaphore::new(limit_bytes), Semaphore::new(1));
        RequestMemory { limit_bytes, free, overdraft, waiting: AtomicUsize::new(0) }
    }

    pub fn used_bytes(&self) -> usize {
        self.limit_bytes - self.free.available_permits()
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Reads the body whose length has just been given.
    pub(super) async fn receive(
        &self,
        frames: &mut FrameReader<ReadHalf>,
        len: usize,
    ) -> Result<(Bytes, Held<'_>), Hangup> {
        let (mut held, mut paid, mut waited) = (Held::default(), len, Duration::ZERO);
        if len > SMALL_REQUEST_BYTES {
            let is_plentiful = self.used_bytes() + len <= self.limit_bytes / 2;
            held.bytes =
                is_plentiful.then(|| self.free.try_acquire_many(len as u32).ok()).flatten();
            paid = held.bytes.as_ref().map_or(0, SemaphorePermit::num_permits);
        }
        loop {
            let (before, wanted) = (frames.received_bytes(), len.min(paid + STEP_BYTES));
            if paid == len {
                if let Some(body) = within(STALL, frames.body(len)).await {
                    return Ok((body?, held));
                }
            } else if let Some(filled) = within(STALL, frames.fill(len, wanted)).await {
                filled?;
                self.pay(&mut held, wanted - paid).await;
                paid = if held.overdraft.is_some() { len } else { wanted };
                continue;
            }
            waited += STALL;
            let is_in_the_way = !held.is_empty()
                && self.is_awaited()
                && frames.received_bytes() - before < STEP_BYTES;
            if is_in_the_way {
                let why =
                    format!("a request of {len} bytes stalled while others waited for memory");
                return Err(Hangup::Client(why));
            }
            if waited >= ARRIVAL_TIMEOUT {
                let why =
                    format!("a request of {len} bytes did not arrive within {ARRIVAL_TIMEOUT:?}");
                return Err(Hangup::Client(why));
            }
        }
    }

    async fn pay<'m>(&'m self, held: &mut Held<'m>, bytes: usize) {
        let _waiting = Counted::among(&self.waiting);
        tokio::select! {
            biased;
            Ok(more) = self.free.acquire_many(bytes as u32) => match &mut held.bytes {
                Some(bytes) => bytes.merge(more),
                none => *none = Some(more),
            },
            Ok(overdraft) = self.overdraft.acquire() => held.overdraft = Some(overdraft),
        }
    }
}
