//! What every task of a running node shares.

mod cleaner;
mod collector;
mod controller;
mod fills;
mod folders;
mod follow;
mod loading;
mod metadata;
mod plans;
mod plugin_logs;
mod positions;
mod probation;
mod reconcile;
mod repair;
mod reports;
mod reserve;
mod scrub;
mod slot;
mod threads;
mod throttle;
mod view;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weirlog_cluster::Refusal;
use weirlog_cluster::groups::Groups;
use weirlog_cluster::settings::{NodeConfig, Settings};
use weirlog_cluster::transactions::Transactions;
use weirlog_pipeline::PolicyLoader;
use weirlog_quorum::Quorum;
use weirlog_records::{BrokerEpoch, NodeId, PipelineVersion, Timestamp, TopicId};
use weirlog_wire::peer::Peers;

pub(crate) use cleaner::SIFTINGS;
pub(crate) use folders::FolderError;
pub(crate) use loading::{NotLoaded, Purpose};
pub(crate) use metadata::Backoff;
pub(crate) use positions::Positions;
pub(crate) use reserve::make_room;
pub(crate) use view::{Absent, TopicView, View};

use crate::access::{Audit, Certificates, Hashing, Meters};
use crate::admin::FillProgress;
use crate::admin::UploadMemory;
use crate::admission::Admission;
use crate::connection::RequestMemory;
use crate::coordinator::Coordinator;
use crate::fetch_sessions::FetchSessions;
use crate::metrics::Metrics;
use crate::partition::{Now, Storage};
use crate::peers::Feeds;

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
    pub peers: Peers,
    pub feeds: Feeds,
    pub group_coordinator: Coordinator<Groups>,
    pub transaction_coordinator: Coordinator<Transactions>,
    pub fetch_sessions: FetchSessions,
    pub plugin_logs: plugin_logs::PluginLogs,
    pub cleaning: cleaner::Shared,
    /// The fills that this node leads.
    pub fills: parking_lot::Mutex<BTreeMap<(TopicId, PipelineVersion), FillProgress>>,
    /// Tells this process from any other that runs, or ran, under the same id.
    pub incarnation: u64,
    /// Whether it has opened the partitions that it started with, and so may be let in.
    pub recovered: watch::Sender<bool>,
    pub superusers: Vec<String>,
    pub certificates: Option<Arc<Certificates>>,
    /// Kafka clients' connections, on all listeners together.
    pub admission: Arc<Admission>,
    pub request_memory: RequestMemory,
    pub hashing: Hashing,
    pub upload_memory: UploadMemory,
    pub meters: Meters,
    pub audit: Audit,
    pub metrics: Metrics,
    pub pools: threads::Pools,
    /// Cancelled when connections should finish what they have and take no more.
    pub draining: CancellationToken,
    logs_dir: PathBuf,
    reserve: PathBuf,
    loader: Arc<dyn PolicyLoader>,
    prepared: loading::Prepared,
    view: watch::Sender<Arc<View>>,
    reconcile: Notify,
    report: Notify,
    producer_ids: Mutex<Range<i64>>,
    tasks: TaskTracker,
    stopped: CancellationToken,
    started: Instant,
    quiet_until_ms: AtomicU64,
}

/// What a node is made from.
pub(crate) struct Parts {
    pub storage: Storage,
    pub settings: Settings,
    pub logs_dir: PathBuf,
    /// The file that keeps room for when the disk is full.
    pub reserve: PathBuf,
    pub quorum: Quorum,
    pub peers: Peers,
    pub loader: Arc<dyn PolicyLoader>,
    pub incarnation: u64,
    pub superusers: Vec<String>,
    pub certificates: Option<Arc<Certificates>>,
}

/// Why a command was not carried out.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProposeError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Quorum(#[from] weirlog_quorum::Error),
}

fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64)
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Node {
    /// A node that takes part in the quorum, and touches no partition until [`Node::begin`].
    pub fn start(parts: Parts) -> Arc<Node> {
        let Parts { storage, settings, logs_dir, quorum, peers, loader, incarnation, .. } = parts;
        let config = storage.limits;
        let node = Arc::new(Node {
            id: storage.node,
            config,
            settings,
            quorum,
            storage,
            peers,
            feeds: Feeds::default(),
            group_coordinator: Coordinator::default(),
            transaction_coordinator: Coordinator::default(),
            fetch_sessions: FetchSessions::default(),
            plugin_logs: Default::default(),
            cleaning: cleaner::Shared::new(&config),
            fills: Default::default(),
            prepared: Default::default(),
            incarnation,
            recovered: watch::Sender::new(false),
            superusers: parts.superusers,
            certificates: parts.certificates,
            admission: Admission::new(config.max_connections, config.max_connections_per_ip),
            hashing: Default::default(),
            upload_memory: Default::default(),
            request_memory: RequestMemory::new(config.queued_max_request_bytes),
            meters: Meters::default(),
            audit: Audit::default(),
            metrics: Metrics::new(),
            pools: threads::Pools::new(),
            draining: CancellationToken::new(),
            logs_dir,
            reserve: parts.reserve,
            loader,
            view: watch::Sender::default(),
            reconcile: Notify::new(),
            report: Notify::new(),
            producer_ids: Mutex::new(0..0),
            tasks: TaskTracker::new(),
            stopped: CancellationToken::new(),
            started: Instant::now(),
            quiet_until_ms: AtomicU64::new(0),
        });
        node.spawn(controller::run(node.clone()));
        node.spawn(reserve::run(node.clone()));
        if let Some(certificates) = node.certificates.clone() {
            node.spawn(certificates.keep_current(node.clone()));
        }
        node
    }

    /// Clears away what it no longer holds, and starts to follow the metadata. The node must have been
    /// registered under `epoch`: an older image might trust a replica that has lost writes.
    pub async fn begin(self: &Arc<Self>, epoch: BrokerEpoch) -> Result<(), FolderError> {
        let sweeper = self.clone();
        self.on_disk(move || sweeper.sweep(&sweeper.quorum.metadata())).await?;
        self.spawn(reconcile::run(self.clone()));
        self.spawn(follow::run(self.clone(), epoch));
        self.spawn(reports::run(self.clone(), epoch));
        self.spawn(cleaner::choose(self.clone()));
        self.spawn(cleaner::retain(self.clone()));
        self.spawn(cleaner::sift(self.clone()));
        self.spawn(cleaner::compact(self.clone()));
        self.spawn(fills::run(self.clone()));
        self.spawn(probation::run(self.clone()));
        self.spawn(collector::run(self.clone()));
        self.spawn(scrub::run(self.clone()));
        self.spawn(self.clone().keep_up());
        Ok(())
    }

    /// Has every task end, and does not wait for that.
    pub fn abort(&self) {
        self.draining.cancel();
        self.stopped.cancel();
    }

    /// Ends every task, and lets go of every partition. Says whether all their writes are on disk.
    pub async fn stop(self: &Arc<Self>) -> bool {
        self.abort();
        self.tasks.close();
        self.tasks.wait().await;
        let view = self.view.send_replace(Arc::default());
        let mut is_clean = !view.has_offline_replica();
        for replica in view.replicas() {
            // With the pen gone, nothing can be written after this sync.
            replica.release_window().await;
            if replica.partition.has_unsynced() {
                let (replica, node) = (replica.clone(), self.clone());
                self.on_disk(move || replica.sync_now(&node)).await;
            }
            is_clean &= replica.failure().is_none();
            replica.close().await;
        }
        is_clean
    }

    /// Resolves once a call has met damage in the id store, which only a new start mends.
    pub async fn ids_damaged(&self) -> &str {
        loop {
            match self.storage.ids.damage() {
                Some(damage) => return damage,
                None => sleep(TEND_INTERVAL).await,
            }
        }
    }

    pub fn now(&self) -> Now {
        Now { wall: wall_clock(), monotonic_ms: self.started.elapsed().as_millis() as u64 }
    }

    /// Has the partitions looked over, as one has closed itself.
    pub fn reconcile_soon(&self) {
        self.reconcile.notify_one();
    }

    /// Has the partitions asked now what they have to tell the controller.
    pub fn report_soon(&self) {
        self.report.notify_one();
    }

    /// Runs a task until it ends or the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Runs a task to its end even if the caller stops waiting. There is no outcome if the node stops.
    pub async fn see_through<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, String> {
        let outcome = self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task)).await;
        outcome.ok().flatten().ok_or_else(|| "the node is stopping".to_owned())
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
