//! How a node runs its transactional ids, and how it asks about those of others.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout, timeout_at};
use weirlog_cluster::coordination::{Time, Voucher};
use weirlog_cluster::settings::{NodeConfig, Settings};
use weirlog_cluster::transactions::{
    Order, Output, Request, TRANSACTIONS_TOPIC, TransactionError, Transactions,
};
use weirlog_records::{Incarnation, LeaderEpoch, Position};

use super::{Coordinator, Lookup, Office, Shape, Shard, Utterance};
use crate::node::{Node, View};
use crate::peers::Enrol;

/// How long a request waits for the last transaction's markers. A client that is told to come again
/// backs off for far longer than they take.
const CONCURRENT_PATIENCE: Duration = Duration::from_secs(1);
/// How long a request waits for its record to be committed, or for another node's coordinator.
const WRITE_PATIENCE: Duration = Duration::from_secs(5);
/// How many of one transaction's markers are on their way at once.
const MARKERS_IN_FLIGHT: usize = 64;

impl Office for Transactions {
    const TOPIC: &str = TRANSACTIONS_TOPIC;
    const SUBJECT: &str = "transactions";
    type Answer = Result<Incarnation, TransactionError>;
    type Error = TransactionError;
    type Errand = Order;

    fn coordinator(node: &Node) -> &Coordinator<Transactions> {
        &node.transaction_coordinator
    }

    fn shape(config: &NodeConfig) -> Shape {
        Shape {
            partitions: config.transactions_topic_num_partitions,
            replication_factor: config.transactions_topic_replication_factor,
            segment_bytes: config.transactions_topic_segment_bytes,
            // A decision that is lost may leave its transaction committed in part.
            settings: |config, replicas| {
                let in_sync =
                    config.transactions_topic_min_isr.unwrap_or(if replicas >= 3 { 2 } else { 1 });
                Settings::from([
                    ("min.insync.replicas".to_owned(), in_sync.to_string()),
                    ("unclean.leader.election.enable".to_owned(), "false".to_owned()),
                ])
            },
        }
    }

    fn budget_bytes(config: &NodeConfig) -> usize {
        config.transactions_memory_bytes
    }

    fn empty(config: NodeConfig, epoch: LeaderEpoch) -> Transactions {
        Transactions::new(config, epoch)
    }

    fn on_tick(&mut self, _: &View, now: Time) {
        self.tick(now);
    }

    fn drain(&mut self, node: &Node) -> impl Iterator<Item = Utterance<Transactions>> {
        self.take_outputs().into_iter().filter_map(|output| match output {
            Output::Answer(ticket, answer) => Some(Utterance::Answer(ticket, answer)),
            Output::Decided(order) => Some(Utterance::Errand(order)),
            Output::TimedOut(id) => {
                node.warn(format_args!("the transaction of {id:?} has timed out, and is aborted"));
                None
            }
        })
    }

    async fn run(
        Order { id, decision, partitions }: Order,
        shard: &Shard<Transactions>,
        node: &Arc<Node>,
    ) {
        let send = |partition| node.send_marker(partition, decision);
        stream::iter(partitions).for_each_concurrent(MARKERS_IN_FLIGHT, send).await;
        let _ = shard.change(node, |transactions, now| transactions.marked(&id, decision, now));
    }
}

impl Node {
    pub fn transactions(&self) -> Lookup<'_, Transactions> {
        self.lookup()
    }

    /// Runs a request about an id that this node coordinates. Gives who holds the id afterwards, and the
    /// leadership that says so.
    pub async fn transact(
        &self,
        id: &str,
        request: Request,
    ) -> Result<(Incarnation, LeaderEpoch), TransactionError> {
        if id.is_empty() {
            return Err(TransactionError::InvalidId);
        }
        let shard = self.transactions().of(id).await?;
        let deadline = Instant::now() + CONCURRENT_PATIENCE;
        let awaited = loop {
            let next_write = shard.next_write();
            match shard
                .ask(self, |transactions, ticket, now| transactions.ask(id, &request, ticket, now))
            {
                Ok(((), awaited)) => break awaited,
                Err(TransactionError::Concurrent)
                    if timeout_at(deadline, next_write).await.is_ok()
                        && Instant::now() < deadline => {}
                Err(TransactionError::NeedsProducerId) => {
                    let new =
                        self.new_producer_id().await.map_err(|_| TransactionError::Loading)?;
                    shard.change(self, |transactions, _| transactions.supply(new))?;
                }
                Err(error @ (TransactionError::OutOfMemory | TransactionError::TooLarge)) => {
                    self.warn(format_args!("transactional id {id:?} cannot grow: {error}"));
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        };
        let answer = timeout(WRITE_PATIENCE, awaited.answer()).await;
        let answer = answer.map_err(|_| TransactionError::Unavailable)?;
        Ok((answer.ok_or(TransactionError::NotCoordinator)??, shard.epoch()))
    }

    /// Asks a transaction's coordinator, wherever it is, to vouch for a partition that this node leads.
    pub async fn vouch(
        self: &Arc<Self>,
        enrol: Enrol,
        asked_at: Position,
    ) -> Result<Voucher, TransactionError> {
        let home = self
            .view()
            .home_of(TRANSACTIONS_TOPIC, &enrol.id)
            .ok_or(TransactionError::Unavailable)?;
        let has_own_epoch = enrol.adds;
        let answer = timeout(WRITE_PATIENCE, self.ask_leader_once(home, enrol)).await;
        let coordinator_epoch =
            answer.ok().and_then(Result::ok).ok_or(TransactionError::Unavailable)??;
        Ok(Voucher { asked_at, coordinator_epoch, has_own_epoch })
    }
}
