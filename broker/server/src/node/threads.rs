//! The threads that take work off those of the network. Each kind of work has its own, so that none
//! can hold up another. Once begun, work finishes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Semaphore;

use super::{Node, cores};
use crate::metrics::Counted;

pub(crate) struct Pools {
    disk: Pool,
    reading: Pool,
    compute: Pool,
    background: Pool,
    replication: Pool,
    login: Pool,
    report: Pool,
}

pub(crate) struct Pool {
    pub name: &'static str,
    size: usize,
    free: Arc<Semaphore>,
    waiting: AtomicUsize,
}

impl Pool {
    fn new(name: &'static str, size: usize) -> Pool {
        Pool { name, size, free: Arc::new(Semaphore::new(size)), waiting: AtomicUsize::new(0) }
    }

    pub fn busy(&self) -> usize {
        self.size - self.free.available_permits()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::Relaxed)
    }
}

impl Pools {
    pub fn new() -> Pools {
        Pools {
            disk: Pool::new("disk", 16),
            reading: Pool::new("reading", 16),
            // One topic gets one for each core.
            compute: Pool::new("compute", 8 * cores()),
            background: Pool::new("background", cores().div_ceil(2)),
            replication: Pool::new("replication", 32),
            login: Pool::new("login", cores().div_ceil(4)),
            report: Pool::new("report", 2),
        }
    }

    pub fn all(&self) -> [&Pool; 7] {
        let Pools { disk, reading, compute, background, replication, login, report } = self;
        [disk, reading, compute, background, replication, login, report]
    }
}

impl Node {
    /// Runs work that waits for the disk.
    pub async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.on_thread(&self.pools.disk, work).await
    }

    /// Reads for a consumer that is far behind.
    pub async fn read_cold<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.on_thread(&self.pools.reading, work).await
    }

    /// Runs plugins or codecs.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.on_thread(&self.pools.compute, work).await
    }

    /// Runs plugins that no producer waits for, on at most half the cores.
    pub async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.on_thread(&self.pools.background, work).await
    }

    /// Reads or writes logs for replication.
    pub async fn replicate<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        self.on_thread(&self.pools.replication, work).await
    }

    /// Hashes a password, which any stranger can ask for, on at most a quarter of the cores.
    pub async fn hash<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.on_thread(&self.pools.login, work).await
    }

    /// Gathers metrics, which are needed most when the threads of some other kind are all taken.
    pub async fn report<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.on_thread(&self.pools.report, work).await
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        pool: &Pool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let waiting = Counted::among(&pool.waiting);
        let permit = pool.free.clone().acquire_owned().await;
        drop(waiting);
        let outcome = self.tasks.spawn_blocking(move || (permit, work()).1).await;
        match outcome.map_err(|error| error.try_into_panic()) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this task.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
