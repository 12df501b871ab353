//! How a node's tasks read the metadata, wait for it and change it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use weirlog_cluster::settings::agreed;
use weirlog_cluster::{Command, Metadata, Outcome};
use weirlog_records::{NodeId, ProducerId};

use super::{Node, ProposeError, TEND_INTERVAL, View};
use crate::peers::CatchUp;

const RETRY: Duration = Duration::from_millis(100);

/// The pauses between tries to reach a partition's leader.
pub(crate) struct Backoff(Duration);

impl Backoff {
    const LONGEST: Duration = Duration::from_millis(500);

    pub fn new() -> Backoff {
        Backoff(Duration::from_millis(10))
    }

    /// Whether the failures have gone on for long enough to be worth a warning.
    pub fn has_lasted(&self) -> bool {
        self.0 == Backoff::LONGEST
    }

    /// It ends early once the view `has_changed`, since a new leader is worth trying at once.
    pub async fn pause(&mut self, node: &Node, has_changed: impl Fn(&View) -> bool) {
        node.view_when(Instant::now() + self.0, has_changed).await;
        self.0 = Backoff::LONGEST.min(self.0 * 2);
    }
}

impl Node {
    /// The metadata, with all that was committed before this call.
    pub async fn current_metadata(&self) -> Result<Arc<Metadata>, ProposeError> {
        self.quorum.sync().await?;
        Ok(self.quorum.metadata())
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
        self.catch_up_to(self.quorum.metadata().revision(), deadline, chosen).await
    }

    /// The same for every active node, so that a client finds the change wherever it turns next.
    /// Gives the nodes that are still active and did not confirm it.
    pub async fn catch_up_everywhere(
        self: &Arc<Self>,
        topics: Vec<String>,
        patience: Duration,
    ) -> Vec<NodeId> {
        let revision = self.quorum.metadata().revision();
        let answers =
            self.ask_all(CatchUp { revision, topics, patience }, patience + TEND_INTERVAL).await;
        let metadata = self.quorum.metadata();
        let late =
            answers.into_iter().filter(|(_, answer)| !matches!(answer, Ok(true))).map(|(id, _)| id);
        late.filter(|id| metadata.brokers().get(id).is_some_and(|broker| broker.is_active()))
            .collect()
    }

    /// Waits until this node has acted on the metadata up to `revision`, for the `chosen` topics.
    pub async fn catch_up_to(
        &self,
        revision: u64,
        deadline: Instant,
        chosen: impl Fn(&str) -> bool,
    ) -> bool {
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

    /// How many nodes hold a topic that does not say. A member that has yet to register counts, so
    /// that a topic is refused rather than given fewer replicas by chance.
    pub fn default_replication_factor(&self) -> i16 {
        let metadata = self.quorum.metadata();
        let is_host =
            |id: &NodeId| metadata.brokers().get(id).is_none_or(|broker| !broker.is_retiring);
        let members = self
            .quorum
            .members()
            .into_iter()
            .filter(|(id, member)| member.is_voter || metadata.brokers().contains_key(id));
        let hosts = members.filter(|(id, _)| is_host(id)).count();
        self.config.default_replication_factor.unwrap_or(hosts.clamp(1, 3) as i16)
    }

    /// Tells the cluster this node's defaults for the settings that all nodes must agree on.
    /// It waits for a quorum for as long as that takes.
    pub async fn share_defaults(&self) -> Result<(), ProposeError> {
        while !self.quorum.metadata().knows_start_of(self.id, &self.settings) {
            let command = Command::StartedWith { node: self.id, settings: agreed(&self.settings) };
            tokio::select! {
                outcome = self.propose(command) => match outcome {
                    Err(ProposeError::Quorum(_)) => sleep(RETRY).await,
                    other => return other.map(drop),
                },
                error = self.quorum.failed() => return Err(error.into()),
            }
        }
        Ok(())
    }
}
