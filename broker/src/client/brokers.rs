//! Connections to a cluster's nodes, whose addresses are learnt from Metadata.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    BrokerId, MetadataRequest, OffsetCommitRequest, OffsetFetchRequest, TopicName,
};
use kafka_protocol::protocol::Request;
use tokio::time;
use weirlog_wire::{Client, Login};

use super::retry::{Fault, retrying};
use super::{Bootstrap, CLIENT_ID, connect_to_any};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// For connecting, and for what any node can answer. It is well within a group's session,
/// so that a member outlasts a silent node.
const QUICK_TIMEOUT: Duration = Duration::from_secs(5);

/// The way to every node of a cluster.
pub struct Brokers {
    /// A request is given up after failing for this long.
    pub patience: Duration,
    login: Login,
    /// Those that may be asked for metadata, the next to ask first.
    known: Vec<String>,
    /// The address of each live node.
    pub(super) nodes: BTreeMap<BrokerId, String>,
    connections: HashMap<String, Client>,
}

/// `HOST:PORT`, with brackets around an IPv6 address.
pub(super) fn address(host: &str, port: i32) -> String {
    let host = host.trim_matches(['[', ']']);
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Later versions name a topic by its id alone.
fn max_version<R: Request>() -> i16 {
    if [OffsetCommitRequest::KEY, OffsetFetchRequest::KEY].contains(&R::KEY) { 9 } else { 12 }
}

impl Brokers {
    pub async fn open(bootstrap: &Bootstrap, patience: Duration) -> anyhow::Result<Brokers> {
        let (first, client) = connect_to_any(bootstrap).await?;
        let others = bootstrap.addresses.split(',').filter(|address| *address != first);
        Ok(Brokers {
            patience,
            login: bootstrap.login.clone(),
            known: [first].into_iter().chain(others).map(str::to_owned).collect(),
            nodes: BTreeMap::new(),
            connections: HashMap::from([(first.to_owned(), client)]),
        })
    }

    /// How many partitions each of these topics has. One that does not exist is left out.
    pub async fn partition_counts(
        &mut self,
        topics: &[&str],
    ) -> anyhow::Result<BTreeMap<String, i32>> {
        let count = |topic: MetadataResponseTopic| {
            let count = topic.partitions.len() as i32;
            Some((topic.name?.to_string(), count)).filter(|_| count > 0)
        };
        let found = retrying(self.patience, async || self.metadata(topics, false).await).await?;
        Ok(found.into_iter().filter_map(count).collect())
    }

    /// How many of a topic's partitions have no leader.
    pub async fn leaderless(&mut self, topic: &str) -> anyhow::Result<usize> {
        let found = retrying(self.patience, async || self.metadata(&[topic], false).await).await?;
        let partitions = found.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions.filter(|partition| !self.nodes.contains_key(&partition.leader_id)).count())
    }

    /// Asks about these topics, and learns the nodes. With `create`, one that is missing may be made.
    pub(super) async fn metadata(
        &mut self,
        topics: &[&str],
        create: bool,
    ) -> Result<Vec<MetadataResponseTopic>, Fault> {
        let named = |topic: &&str| {
            MetadataRequestTopic::default().with_name(Some(TopicName(topic.to_string().into())))
        };
        let request = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(named).collect()))
            .with_allow_auto_topic_creation(create);
        let metadata = self.call_any(&request).await?;
        self.nodes = (metadata.brokers.iter())
            .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
            .collect();
        for address in self.nodes.values() {
            if !self.known.contains(address) {
                self.known.push(address.clone());
            }
        }
        match self.nodes.is_empty() {
            true => Err(Fault::Retriable(anyhow!("the broker knows of no live node"))),
            false => Ok(metadata.topics),
        }
    }

    /// Has another node asked next. One that is cut off from the rest would repeat its old answer.
    pub(super) fn turn_to_next(&mut self) {
        self.known.rotate_left(1);
    }

    pub(super) async fn call_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Fault> {
        self.call_within(QUICK_TIMEOUT, self.known[0].clone(), request).await
    }

    pub(super) async fn call<R: Request>(
        &mut self,
        address: String,
        request: &R,
    ) -> Result<R::Response, Fault> {
        self.call_within(REQUEST_TIMEOUT, address, request).await
    }

    /// A node that fails a call is the last to be asked for metadata.
    pub(super) async fn call_within<R: Request>(
        &mut self,
        timeout: Duration,
        address: String,
        request: &R,
    ) -> Result<R::Response, Fault> {
        let response = self.try_call(timeout, address.clone(), request).await;
        response.inspect_err(|_| self.known.sort_by_key(|known| *known == address))
    }

    /// A call that fails or is cancelled takes its connection with it.
    async fn try_call<R: Request>(
        &mut self,
        timeout: Duration,
        address: String,
        request: &R,
    ) -> Result<R::Response, Fault> {
        let silent = |_| Fault::Retriable(anyhow!("the broker at {address} does not answer"));
        let mut client = match self.connections.remove(&address) {
            Some(client) => client,
            None => {
                time::timeout(QUICK_TIMEOUT, Client::connect_as(&address, CLIENT_ID, &self.login))
                    .await
                    .map_err(silent)??
            }
        };
        client.set_timeout(timeout);
        let version = client.version::<R>()?.min(max_version::<R>());
        let response = client.call_at(version, request).await?;
        self.connections.insert(address, client);
        Ok(response)
    }
}
