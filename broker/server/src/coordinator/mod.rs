//! The coordinators of the consumer groups and transactional ids whose partitions of the internal
//! topics this node leads.
//!
//! The rules are in [`weirlog_cluster`]. Each partition that the node leads has one task, which reads
//! the log into a [`Shard`] and then appends what that decides.

mod groups;
mod load;
mod markers;
mod shard;
mod topic;
mod transactions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use weirlog_cluster::coordination::{Machine, Setback, Ticket, Time, partition_of};
use weirlog_cluster::settings::NodeConfig;
use weirlog_records::{LeaderEpoch, PartitionId};

use self::shard::Shard;
use self::topic::Shape;
use crate::node::{Node, View};
use crate::replica::Replica;

/// How long a request waits for its shard to be loaded, before its client is told to try again.
const LOAD_PATIENCE: Duration = Duration::from_millis(500);
/// How long a partition that could not be read or written is left alone.
const RETRY: Duration = Duration::from_millis(250);
const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A coordinator's machine, as a node runs it.
pub(crate) trait Office: Machine + Send + Sized + 'static {
    /// The topic that holds its state.
    const TOPIC: &str;
    /// What it holds, for logs.
    const SUBJECT: &str;
    type Answer: Send;
    type Error: From<Setback> + Send;
    /// Work that it leaves to others, which lasts as long as its term at most.
    type Errand: Send;

    fn coordinator(node: &Node) -> &Coordinator<Self>;
    fn shape(config: &NodeConfig) -> Shape;
    fn budget_bytes(config: &NodeConfig) -> usize;
    fn empty(config: NodeConfig, epoch: LeaderEpoch) -> Self;
    fn on_tick(&mut self, view: &View, now: Time);
    fn on_lost_topics(&mut self, _view: &View, _now: Time) {}
    /// Takes what it has to say, and logs its notices.
    fn drain(&mut self, node: &Node) -> impl Iterator<Item = Utterance<Self>>;
    fn run(
        errand: Self::Errand,
        shard: &Shard<Self>,
        node: &Arc<Node>,
    ) -> impl Future<Output = ()> + Send;
}

pub(crate) enum Utterance<O: Office> {
    Answer(Ticket, O::Answer),
    Errand(O::Errand),
}

pub(crate) struct Coordinator<O: Office> {
    /// The partitions that are loaded.
    shards: watch::Sender<BTreeMap<PartitionId, Arc<Shard<O>>>>,
    /// What they weigh together.
    weight_bytes: AtomicUsize,
    /// Held while the topic is being created.
    creating: Mutex<()>,
}

impl<O: Office> Default for Coordinator<O> {
    fn default() -> Self {
        let (shards, weight_bytes, creating) = Default::default();
        Coordinator { shards, weight_bytes, creating }
    }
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
pub(crate) struct Lookup<'n, O: Office> {
    node: &'n Node,
    coordinator: &'n Coordinator<O>,
    view: Arc<View>,
    deadline: Instant,
}

impl Node {
    fn lookup<O: Office>(&self) -> Lookup<'_, O> {
        let (coordinator, deadline) = (O::coordinator(self), Instant::now() + LOAD_PATIENCE);
        Lookup { node: self, coordinator, view: self.view(), deadline }
    }
}

impl View {
    /// The partition of an internal topic that holds a group or a transactional id, once there is such a topic.
    pub fn home_of(&self, topic: &str, name: &str) -> Option<PartitionId> {
        let topic = self.metadata.topic(topic)?;
        Some(PartitionId { topic: topic.id, index: partition_of(name, topic.partitions.len()) })
    }

    pub fn partitions_of(&self, topic: &str) -> impl Iterator<Item = PartitionId> {
        let topic = self.metadata.topic(topic);
        topic.into_iter().flat_map(|topic| topic.assignments().map(|(id, _)| id))
    }
}

impl<O: Office> Lookup<'_, O> {
    /// The shard that holds a group or a transactional id, if this node is its coordinator.
    pub async fn of(&self, name: &str) -> Result<Arc<Shard<O>>, O::Error> {
        let home = self.view.home_of(O::TOPIC, name).ok_or(Setback::NotCoordinator)?;
        Ok(self.shard(home).await?)
    }

    /// Every shard that this node should have.
    pub async fn all(&self) -> Result<Vec<Arc<Shard<O>>>, O::Error> {
        let mut shards = Vec::new();
        for id in self.view.partitions_of(O::TOPIC) {
            match self.shard(id).await {
                Err(Setback::NotCoordinator) => {}
                shard => shards.push(shard?),
            }
        }
        Ok(shards)
    }

    async fn shard(&self, id: PartitionId) -> Result<Arc<Shard<O>>, Setback> {
        let is_leader = self.view.leadership_of(id).is_some_and(|(node, _)| node == self.node.id);
        if !is_leader || self.node.draining.is_cancelled() {
            return Err(Setback::NotCoordinator);
        }
        let mut shards = self.coordinator.shards.subscribe();
        let loaded = shards.wait_for(|all| all.get(&id).is_some_and(|shard| shard.is_current()));
        match timeout_at(self.deadline, loaded).await {
            Ok(Ok(shards)) => Ok(shards[&id].clone()),
            _ => Err(Setback::Loading),
        }
    }
}

/// Keeps a task running for each partition of the topic that the node leads, until it drains.
pub(crate) async fn run<O: Office>(node: Arc<Node>) {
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
        for (id, term) in view.partitions_of(O::TOPIC).filter_map(|id| Some((id, term_of(id)?))) {
            running.entry(id).or_insert_with(|| {
                let (end, turn) =
                    (node.draining.child_token(), turns.entry(id).or_default().clone());
                node.spawn(coordinate::<O>(node.clone(), term.clone(), turn, end.clone()));
                (term, end.drop_guard())
            });
        }

        let next =
            node.view_when(Instant::now() + FOREVER, |next| !std::ptr::eq(next, &*view)).await;
        let has_lost_topics =
            view.metadata.topics().any(|topic| next.metadata.was_deleted(topic.id));
        let shards: Vec<_> = O::coordinator(&node).shards.borrow().values().cloned().collect();
        shards.iter().for_each(|shard| shard.follow(&node, &next, has_lost_topics));
        view = next;
    }
}

/// Serves a partition's state until the `end` of a term, and reads it again after any doubt.
async fn coordinate<O: Office>(
    node: Arc<Node>,
    term: Term,
    turn: Arc<Mutex<()>>,
    end: CancellationToken,
) {
    let serve = async {
        let _turn = turn.lock().await;
        loop {
            let trouble = match load::load::<O>(&node, &term).await {
                Ok(office) => Shard::serve(&node, term.clone(), office).await,
                Err(error) => error,
            };
            if term.is_current() {
                let name = &term.replica.name;
                node.warn(format_args!("{name}: its {} will be read again: {trouble}", O::SUBJECT));
            }
            sleep(RETRY).await;
        }
    };
    end.run_until_cancelled(serve).await;
}
