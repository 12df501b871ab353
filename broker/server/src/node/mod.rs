//! What every task of a running node shares.

mod folders;
mod plans;
mod reconcile;
mod view;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, Notify, Semaphore, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weirlog_cluster::settings::{NodeConfig, Settings};
use weirlog_cluster::{Command, Outcome, Refusal};
use weirlog_pipeline::PolicyLoader;
use weirlog_quorum::Quorum;
use weirlog_records::{NodeId, ProducerId, Timestamp};

pub(crate) use folders::FolderError;
pub(crate) use view::{Absent, TopicView, View};

use crate::partition::{Now, Storage};

/// How many threads may wait for the disk at once.
const DISK_THREADS: usize = 16;
/// How many threads may run plugins or codecs at once, for each core. One topic gets one for each.
const COMPUTE_THREADS_PER_CORE: usize = 8;
const TEND_INTERVAL: Duration = Duration::from_millis(500);
/// Failures that repeat with every request are logged at most this often.
const WARN_INTERVAL_MS: u64 = 200;

pub(crate) struct Node {
    pub id: NodeId,
    pub config: NodeConfig,
    /// The node's settings as they were given, among them the defaults for topics.
    pub settings: Settings,
    pub quorum: Quorum,
    pub storage: Storage,
    /// The bytes of requests that are being read or worked on.
    pub request_memory: Semaphore,
    /// Cancelled when connections should finish what they have and take no more.
    pub draining: CancellationToken,
    logs_dir: PathBuf,
    loader: Arc<dyn PolicyLoader>,
    view: watch::Sender<Arc<View>>,
    reconcile: Notify,
    producer_ids: Mutex<Range<i64>>,
    disk_threads: Arc<Semaphore>,
    compute_threads: Arc<Semaphore>,
    tasks: TaskTracker,
    stopped: CancellationToken,
    started: Instant,
    quiet_until_ms: AtomicU64,
}

/// Why a command was not carried out.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProposeError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Quorum(#[from] weirlog_quorum::Error),
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Node {
    /// Clears away what deleted topics left, and starts to follow the metadata.
    pub async fn start(
        storage: Storage,
        settings: Settings,
        logs_dir: PathBuf,
        quorum: Quorum,
        loader: Arc<dyn PolicyLoader>,
    ) -> Result<Arc<Node>, FolderError> {
        let config = storage.limits;
        let node = Arc::new(Node {
            id: storage.node,
            config,
            settings,
            quorum,
            storage,
            request_memory: Semaphore::new(config.queued_max_request_bytes),
            draining: CancellationToken::new(),
            logs_dir,
            loader,
            view: watch::Sender::default(),
            reconcile: Notify::new(),
            producer_ids: Mutex::new(0..0),
            disk_threads: Arc::new(Semaphore::new(DISK_THREADS)),
            compute_threads: Arc::new(Semaphore::new(COMPUTE_THREADS_PER_CORE * cores())),
            tasks: TaskTracker::new(),
            stopped: CancellationToken::new(),
            started: Instant::now(),
            quiet_until_ms: AtomicU64::new(0),
        });
        let sweeper = node.clone();
        node.on_disk(move || sweeper.sweep(&sweeper.quorum.metadata())).await?;
        node.spawn(reconcile::run(node.clone()));
        node.spawn(node.clone().keep_up());
        Ok(node)
    }

    /// Has every task end, and does not wait for that.
    pub fn abort(&self) {
        self.draining.cancel();
        self.stopped.cancel();
    }

    /// Ends every task, and lets go of every partition.
    pub async fn stop(&self) {
        self.abort();
        self.tasks.close();
        self.tasks.wait().await;
        for replica in self.view.send_replace(Arc::default()).replicas() {
            replica.close().await;
            replica.release_window().await;
        }
    }

    pub fn now(&self) -> Now {
        let since_epoch =
            SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Now {
            wall: Timestamp(since_epoch.as_millis() as i64),
            monotonic_ms: self.started.elapsed().as_millis() as u64,
        }
    }

    /// The topics and partitions as this node serves them now.
    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    /// The first view that `is_ready` accepts, or the last before `deadline`.
    pub async fn view_when(
        &self,
        deadline: Instant,
        is_ready: impl Fn(&View) -> bool,
    ) -> Arc<View> {
        let _ = timeout_at(deadline, self.view.subscribe().wait_for(|view| is_ready(view))).await;
        self.view()
    }

    /// Waits until this node has acted on all the metadata that it has, for the `chosen` topics.
    /// Says whether that happened before `deadline`.
    pub async fn catch_up(&self, deadline: Instant, chosen: impl Fn(&str) -> bool) -> bool {
        let revision = self.quorum.metadata().revision();
        let is_ready = |view: &View| {
            view.metadata.revision() >= revision
                && view.topics().all(|t| t.is_settled() || !chosen(&t.topic.name))
        };
        is_ready(&*self.view_when(deadline, is_ready).await)
    }

    pub async fn propose(&self, command: Command) -> Result<Outcome, ProposeError> {
        Ok(self.quorum.propose(command).await??)
    }

    /// An id that no producer of this cluster has had.
    pub async fn new_producer_id(&self) -> Result<ProducerId, ProposeError> {
        let mut block = self.producer_ids.lock().await;
        loop {
            if let Some(id) = block.next() {
                return Ok(ProducerId(id));
            }
            if let Outcome::ProducerIds(ids) = self.propose(Command::ReserveProducerIds).await? {
                *block = ids;
            }
        }
    }

    /// Has the partitions looked over, as one has closed itself.
    pub fn reconcile_soon(&self) {
        self.reconcile.notify_one();
    }

    /// Runs a task until it ends or the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Runs work that waits for the disk on a thread of its own. Once begun, it finishes.
    pub async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.on_thread(&self.disk_threads, work).await
    }

    /// Runs plugins or codecs on a thread of their own. Once begun, the work finishes.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.on_thread(&self.compute_threads, work).await
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        threads: &Arc<Semaphore>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let permit = threads.clone().acquire_owned().await;
        match self
            .tasks
            .spawn_blocking(move || (permit, work()).1)
            .await
            .map_err(|error| error.try_into_panic())
        {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this task.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Logs a warning that a client or a failing disk could otherwise repeat without end.
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        let now_ms = self.now().monotonic_ms;
        let is_allowed = |until_ms| (now_ms >= until_ms).then_some(now_ms + WARN_INTERVAL_MS);
        if self
            .quiet_until_ms
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_allowed)
            .is_ok()
        {
            tracing::warn!("{}", message.to_string().replace(char::is_control, " "));
        }
    }

    /// One pair of timers serves all partitions.
    async fn keep_up(self: Arc<Self>) {
        let mut flush = interval(Duration::from_millis(self.config.fsync_interval_ms));
        let mut tend =
            interval(TEND_INTERVAL.min(Duration::from_millis(self.config.checkpoint_interval_ms)));
        flush.set_missed_tick_behavior(MissedTickBehavior::Delay);
        tend.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = flush.tick() => self.view().replicas().for_each(|replica| replica.flush(&self)),
                _ = tend.tick() => self.view().replicas().for_each(|replica| replica.tend(&self)),
            }
        }
    }
}
