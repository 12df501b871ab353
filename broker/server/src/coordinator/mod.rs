//! The coordinator of the consumer groups whose partitions of the offsets topic this node leads.
//!
//! The rules are in [`weirlog_cluster::groups`]. Each partition that the node leads has one task,
//! which reads the log into a [`Shard`] and then appends what that decides.

mod codes;
mod load;
mod shard;
mod topic;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use weirlog_cluster::groups::{GroupError, OFFSETS_TOPIC, OffsetKey, Time, partition_of};
use weirlog_records::{LeaderEpoch, PartitionId, PartitionIndex, TopicId};

pub(crate) use self::codes::{Allowance, code, text};
use self::shard::Shard;
use crate::node::{Node, View};
use crate::replica::Replica;

/// How long a request waits for its group to be loaded, before its client is told to try again.
const LOAD_PATIENCE: Duration = Duration::from_millis(500);
/// How long a partition that could not be read or written is left alone.
const RETRY: Duration = Duration::from_millis(250);
const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Default)]
pub(crate) struct Coordinator {
    /// The partitions that are loaded.
    shards: watch::Sender<BTreeMap<PartitionId, Arc<Shard>>>,
    /// What they weigh together.
    weight_bytes: AtomicUsize,
    /// Held while the offsets topic is being created.
    creating: Mutex<()>,
}

/// One leadership of one partition.
#[derive(Clone)]
struct Term {
    replica: Arc<Replica>,
    epoch: LeaderEpoch,
}

impl Term {
    fn is_current(&self) -> bool {
        self.replica.partition.leader_epoch() == Some(self.epoch)
    }
}

/// Finds the shards for one request, which waits only so long for all of them.
pub(crate) struct Lookup<'n> {
    node: &'n Node,
    view: Arc<View>,
    deadline: Instant,
}

impl Node {
    pub fn groups(&self) -> Lookup<'_> {
        Lookup { node: self, view: self.view(), deadline: Instant::now() + LOAD_PATIENCE }
    }

    fn group_time(&self) -> Time {
        let now = self.now();
        Time { wall: now.wall, monotonic_ms: now.monotonic_ms }
    }
}

impl View {
    /// The partition of the offsets topic that holds a group, once there is such a topic.
    pub fn home_of(&self, group: &str) -> Option<PartitionId> {
        let topic = self.metadata.topic(OFFSETS_TOPIC)?;
        Some(PartitionId { topic: topic.id, index: partition_of(group, topic.partitions.len()) })
    }

    /// What a partition's offsets are filed under, and its topic's id, if the partition exists.
    pub fn offset_key(&self, topic: &str, index: i32) -> Option<(TopicId, OffsetKey)> {
        let topic = self.metadata.topic(topic)?;
        topic.partitions.get(usize::try_from(index).ok()?)?;
        Some((topic.id, OffsetKey { topic: topic.name.clone(), index: PartitionIndex(index) }))
    }

    pub fn offsets_partitions(&self) -> impl Iterator<Item = PartitionId> {
        let topic = self.metadata.topic(OFFSETS_TOPIC);
        topic.into_iter().flat_map(|topic| topic.assignments().map(|(id, _)| id))
    }
}

impl Lookup<'_> {
    /// The shard that holds a group, if this node is its coordinator.
    pub async fn of(&self, group: &str) -> Result<Arc<Shard>, GroupError> {
        self.shard(self.view.home_of(group).ok_or(GroupError::NotCoordinator)?).await
    }

    /// The same for the requests that Kafka refuses an empty id in.
    pub async fn of_named(&self, group: &str) -> Result<Arc<Shard>, GroupError> {
        if group.is_empty() { Err(GroupError::InvalidGroupId) } else { self.of(group).await }
    }

    /// Every shard that this node should have.
    pub async fn all(&self) -> Result<Vec<Arc<Shard>>, GroupError> {
        let mut shards = Vec::new();
        for id in self.view.offsets_partitions() {
            match self.shard(id).await {
                Err(GroupError::NotCoordinator) => {}
                shard => shards.push(shard?),
            }
        }
        Ok(shards)
    }

    async fn shard(&self, id: PartitionId) -> Result<Arc<Shard>, GroupError> {
        let is_leader = self.view.leadership_of(id).is_some_and(|(node, _)| node == self.node.id);
        if !is_leader || self.node.draining.is_cancelled() {
            return Err(GroupError::NotCoordinator);
        }
        let mut shards = self.node.coordinator.shards.subscribe();
        let loaded = shards.wait_for(|all| all.get(&id).is_some_and(|shard| shard.is_current()));
        match timeout_at(self.deadline, loaded).await {
            Ok(Ok(shards)) => Ok(shards[&id].clone()),
            _ => Err(GroupError::Loading),
        }
    }
}

/// Keeps a task running for each partition of the offsets topic that the node leads, until it drains.
pub(crate) async fn run(node: Arc<Node>) {
    let mut running = BTreeMap::<PartitionId, (Term, DropGuard)>::new();
    // A partition's next task waits for the last to end, and so reads whatever that appended.
    let mut turns = BTreeMap::<PartitionId, Arc<Mutex<()>>>::new();
    let mut view = node.view();
    loop {
        let term_of = |id| {
            let (_, epoch) = view.leadership_of(id).filter(|(leader, _)| *leader == node.id)?;
            Some(Term { replica: view.replica(id).ok()?, epoch })
        };
        running.retain(|id, (held, _)| {
            term_of(*id)
                .is_some_and(|it| it.epoch == held.epoch && Arc::ptr_eq(&it.replica, &held.replica))
        });
        for (id, term) in view.offsets_partitions().filter_map(|id| Some((id, term_of(id)?))) {
            running.entry(id).or_insert_with(|| {
                let (end, turn) =
                    (node.draining.child_token(), turns.entry(id).or_default().clone());
                node.spawn(coordinate(node.clone(), term.clone(), turn, end.clone()));
                (term, end.drop_guard())
            });
        }

        let next =
            node.view_when(Instant::now() + FOREVER, |next| !std::ptr::eq(next, &*view)).await;
        let has_lost_topics =
            view.metadata.topics().any(|topic| next.metadata.was_deleted(topic.id));
        let shards: Vec<_> = node.coordinator.shards.borrow().values().cloned().collect();
        shards.iter().for_each(|shard| shard.follow(&node, &next, has_lost_topics));
        view = next;
    }
}

/// Serves a partition's groups until the `end` of a term, and reads them again after any doubt.
async fn coordinate(node: Arc<Node>, term: Term, turn: Arc<Mutex<()>>, end: CancellationToken) {
    let serve = async {
        let _turn = turn.lock().await;
        loop {
            let trouble = match load::load(&node, &term).await {
                Ok(groups) => Shard::serve(&node, term.clone(), groups).await,
                Err(error) => error,
            };
            if term.is_current() {
                let name = &term.replica.name;
                node.warn(format_args!("{name}: its groups will be read again: {trouble}"));
            }
            sleep(RETRY).await;
        }
    };
    end.run_until_cancelled(serve).await;
}
