//! Retention and compaction: a node chooses what goes from the partitions that it leads, and compacts
//! all that it holds. Each has a task of its own, so that a slow plugin delays no other kind of work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep};
use weirlog_cluster::settings::NodeConfig;
use weirlog_cluster::{Assignment, Cleaners, Command};
use weirlog_records::{Offset, PartitionId, PipelineVersion};

use super::Node;
use super::throttle::Throttle;
use crate::partition::{Haste, Pace, PartitionError, Rules};
use crate::replica::{Replica, WaitError};

/// A node that is started again and again must still get to its first check.
const FIRST_CHECK: Duration = Duration::from_secs(30);
/// How soon a replica follows a choice that the metadata has committed.
const COMPACT_INTERVAL: Duration = Duration::from_millis(250);
/// How long a partition that could not be compacted is left alone.
const RETRY: Duration = Duration::from_secs(15);
const LONGEST_REST: Duration = Duration::from_secs(60 * 60);
/// A pass that failed is not tried again for this many times as long as it took.
const RETRY_FACTOR: u32 = 20;
/// How many partitions' passes may be under way, of which one reads and the others wait for commits.
pub(crate) const SIFTINGS: usize = 8;

/// What a node's compaction shares.
pub(crate) struct Shared {
    /// Held while a partition is rewritten, so that one buffer of keys serves them all.
    pub rewriting: Mutex<()>,
    /// The same for the buffer of the compaction stage.
    ranking: Arc<Mutex<()>>,
    throttle: Throttle,
    /// When the node last looked whether consumers wait for any of its replicas, and what it found.
    has_waiters: parking_lot::Mutex<(Instant, bool)>,
}

impl Shared {
    pub(super) fn new(config: &NodeConfig) -> Shared {
        let (rewriting, ranking) = Default::default();
        let throttle = Throttle::new(config.cleaner_bytes_per_second);
        Shared { rewriting, ranking, throttle, has_waiters: (Instant::now(), false).into() }
    }
}

impl Node {
    /// Runs a compaction plugin over a log, in its turn.
    pub async fn rank<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.cleaning.ranking.clone().lock_owned().await;
        self.on_disk(move || (work(), turn).0).await
    }

    /// The throttle. It is lifted while consumers wait for any pass, as theirs may be next in line.
    pub fn pace(self: &Arc<Self>) -> impl Pace + Send + use<> {
        let node = self.clone();
        move |bytes| {
            let is_stopping = || node.draining.is_cancelled();
            node.cleaning.throttle.wait(bytes, || is_stopping() || node.has_waiters());
            !is_stopping()
        }
    }

    fn has_waiters(&self) -> bool {
        let mut known = self.cleaning.has_waiters.lock();
        if known.0.elapsed() >= COMPACT_INTERVAL {
            let found = self.view().replicas().any(|it| it.partition.withholds_records());
            *known = (Instant::now(), found);
        }
        known.1
    }

    /// The partitions that it leads, of the topics that have such stages.
    fn led(&self, is_chosen: impl Fn(Cleaners) -> bool) -> Vec<(Arc<Replica>, PipelineVersion)> {
        let view = self.view();
        let topics = view.topics().filter(|topic| is_chosen(topic.plan.cleaners));
        topics.flat_map(|topic| topic.led().map(|replica| (replica, topic.plan.version))).collect()
    }
}

fn every(ms: u64) -> Interval {
    let period = Duration::from_millis(ms);
    let mut timer = interval_at(Instant::now() + period.min(FIRST_CHECK), period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

/// Chooses by Kafka's rules.
pub(super) async fn choose(node: Arc<Node>) {
    let haste = Haste::WhenDue;
    let mut retention = every(node.config.retention_check_interval_ms);
    let mut compaction = every(node.config.cleaner_backoff_ms);
    loop {
        let rules = tokio::select! {
            _ = retention.tick() => Rules { retention: true, compaction: false, haste },
            _ = compaction.tick() => Rules { retention: false, compaction: true, haste },
        };
        let (view, now) = (node.view(), node.now());
        let partitions = view.replicas().map(|replica| &replica.partition);
        let choices: Vec<_> =
            partitions.filter_map(|one| Some((one.id(), one.next_cleaning(rules, now)?))).collect();
        drop(view);
        // They are made again for as long as the metadata does not show them.
        if !choices.is_empty() {
            let _ = node.propose(Command::Clean(choices)).await;
        }
    }
}

/// Runs the retention stages.
pub(super) async fn retain(node: Arc<Node>) {
    let mut timer = every(node.config.retention_check_interval_ms);
    loop {
        timer.tick().await;
        let (led, mut choices) = (node.led(|cleaners| cleaners.retention), Vec::new());
        let census =
            node.census(led.iter().map(|(replica, _)| replica.partition.id()).collect()).await;
        for (replica, _) in led {
            let id = replica.partition.id();
            let choice = replica.retain(&node, census.of(id), Haste::WhenDue).await;
            choices.extend(choice.ok().flatten().map(|choice| (id, choice)));
        }
        if !choices.is_empty() {
            let _ = node.propose(Command::Clean(choices)).await;
        }
    }
}

/// Runs the compaction stages.
pub(super) async fn sift(node: Arc<Node>) {
    let mut timer = every(node.config.cleaner_backoff_ms);
    let mut resting = BTreeMap::<_, Instant>::new();
    loop {
        timer.tick().await;
        resting.retain(|_, until| *until > Instant::now());
        let mut led = node.led(|cleaners| cleaners.compaction.is_some());
        led.retain(|(replica, version)| !resting.contains_key(&(replica.partition.id(), *version)));
        let passes =
            led.into_iter().map(|(replica, version)| try_sifting(node.clone(), replica, version));
        let failed = stream::iter(passes.collect::<Vec<_>>()).buffer_unordered(SIFTINGS);
        resting.extend(failed.collect::<Vec<_>>().await.into_iter().flatten());
    }
}

/// If the pass fails, it says until when this partition and version are to be left alone.
async fn try_sifting(
    node: Arc<Node>,
    replica: Arc<Replica>,
    version: PipelineVersion,
) -> Option<((PartitionId, PipelineVersion), Instant)> {
    let started = Instant::now();
    match replica.sift(&node, Haste::WhenDue).await {
        Ok(_) | Err(WaitError::Partition(PartitionError::NotLeader | PartitionError::Busy(_))) => {
            None
        }
        Err(_) => {
            let rest = (started.elapsed() * RETRY_FACTOR).clamp(RETRY, LONGEST_REST);
            Some(((replica.partition.id(), version), Instant::now() + rest))
        }
    }
}

/// Carries out on its own files what leaders have chosen.
pub(super) async fn compact(node: Arc<Node>) {
    let mut failed: BTreeMap<PartitionId, Instant> = BTreeMap::new();
    loop {
        failed.retain(|_, at| at.elapsed() < RETRY);
        let (metadata, mut has_worked) = (node.view().metadata.clone(), false);
        let may_have_work = |(id, held): &(PartitionId, &Assignment)| {
            let has_had_pipeline =
                metadata.topic_by_id(id.topic).is_some_and(|it| it.pipeline_version.0 > 0);
            (held.cleaning.compacted > Offset(0) || has_had_pipeline) && !failed.contains_key(id)
        };
        let mut left: Vec<_> =
            metadata.assignments().filter(may_have_work).map(|it| it.0).collect();
        while let Some(id) = left.pop() {
            let Ok(replica) = node.view().replica(id) else { continue };
            match replica.compact(&node).await {
                Ok(false) => {}
                Ok(true) => {
                    has_worked = true;
                    // Those that consumers wait for go next.
                    let view = node.view();
                    left.sort_by_cached_key(|id| {
                        view.replica(*id).is_ok_and(|it| it.partition.withholds_records())
                    });
                }
                Err(WaitError::TimedOut) => drop(failed.insert(id, Instant::now())),
                Err(WaitError::Partition(PartitionError::NotLeader | PartitionError::Busy(_))) => {}
                Err(error) => {
                    node.warn(format_args!(
                        "{} keeps records that it cannot compact: {error}",
                        replica.name
                    ));
                    failed.insert(id, Instant::now());
                }
            }
        }
        if !has_worked {
            sleep(COMPACT_INTERVAL).await;
        }
    }
}
