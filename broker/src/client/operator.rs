//! Weirlog's own requests about the cluster. Each may be repeated, so when a node fails it goes to the next.

use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::messages::DescribeClusterRequest;
use tokio::time::{Instant, sleep};
use weirlog_records::NodeId;
use weirlog_server::admin::{self, ClusterReport, ClusterStatus, Request};
use weirlog_wire::Client;

use super::brokers::address;
use super::retry::{FIRST_PAUSE, LONGEST_PAUSE, gave_up};
use super::{Bootstrap, connect};
use crate::terminal::note;

/// Failures that last this long are mentioned, so that the wait is not a silent one.
const QUIET: Duration = Duration::from_secs(3);

/// A connection to one node of a cluster, and the way to the others.
pub struct Operator {
    client: Option<Client>,
    bootstrap: Bootstrap,
    /// The nodes of the last report, the next to turn to first.
    nodes: Vec<(NodeId, String)>,
    shunned: Option<NodeId>,
    patience: Duration,
}

impl Operator {
    /// A request is given up after failing for `patience`.
    pub async fn open(bootstrap: &Bootstrap, patience: Duration) -> anyhow::Result<Operator> {
        let (client, bootstrap) = (Some(connect(bootstrap).await?), bootstrap.clone());
        Ok(Operator { client, bootstrap, nodes: Vec::new(), shunned: None, patience })
    }

    /// Learns the other nodes, to turn to should this one fail. It takes no right.
    pub async fn learn_nodes(&mut self) -> anyhow::Result<()> {
        let Some(client) = &mut self.client else { return Ok(()) };
        let brokers = client.call(&DescribeClusterRequest::default()).await?.brokers.into_iter();
        self.nodes =
            brokers.map(|it| (NodeId(it.broker_id.0), address(&it.host, it.port))).collect();
        Ok(())
    }

    /// The cluster as it stands.
    pub async fn status(&mut self) -> anyhow::Result<ClusterReport> {
        let report = self.call(&ClusterStatus {}).await?;
        let known = report.nodes.iter().filter_map(|node| Some((node.id, node.address.clone()?)));
        self.nodes = known.collect();
        Ok(report)
    }

    /// The same, from a node that is in touch with the controller, so that it can be acted on.
    pub async fn current_status(&mut self) -> anyhow::Result<ClusterReport> {
        let started = Instant::now();
        for turn in 1.. {
            let report = self.status().await?;
            if report.controller.is_some() {
                return Ok(report);
            }
            if started.elapsed() > self.patience {
                break;
            }
            self.client = None;
            let turn = turn % self.nodes.len().max(1);
            self.nodes.rotate_left(turn);
            sleep(FIRST_PAUSE).await;
        }
        let cause =
            anyhow!("there is no controller; check that a majority of the voters are running");
        Err(gave_up(cause, self.patience))
    }

    /// Sends no further request to this node.
    pub fn shun(&mut self, node: NodeId) {
        (self.client, self.shunned) = (None, Some(node));
    }

    /// Repeats a request until it succeeds or is refused.
    pub async fn call<R: Request>(&mut self, request: &R) -> anyhow::Result<R::Response> {
        let (started, mut pause, mut is_mentioned) = (Instant::now(), FIRST_PAUSE, false);
        loop {
            let cause = match self.attempt(request).await {
                Ok(response) => return Ok(response),
                Err(error)
                    if matches!(
                        error.downcast_ref(),
                        Some(admin::Error::Invalid(_) | admin::Error::Denied(_))
                    ) =>
                {
                    return Err(error);
                }
                Err(error) => error,
            };
            if started.elapsed() >= self.patience {
                return Err(gave_up(cause, self.patience));
            }
            if !is_mentioned && started.elapsed() > QUIET {
                note(format!("Still trying: {cause}"));
                is_mentioned = true;
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn attempt<R: Request>(&mut self, request: &R) -> anyhow::Result<R::Response> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => connect(&self.next_addresses()).await?,
        };
        let response = admin::call(&mut client, request).await?;
        self.client = Some(client);
        Ok(response)
    }

    fn next_addresses(&mut self) -> Bootstrap {
        self.nodes.retain(|(node, _)| Some(*node) != self.shunned);
        if self.nodes.is_empty() {
            return self.bootstrap.clone();
        }
        let addresses: Vec<_> = self.nodes.iter().map(|(_, address)| address.as_str()).collect();
        let addresses = addresses.join(",");
        self.nodes.rotate_left(1);
        Bootstrap { addresses, login: self.bootstrap.login.clone() }
    }
}
