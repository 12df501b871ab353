//! The Kafka client behind `produce`, `consume` and `dev`. It asks Metadata for each partition's
//! leader, and tries again after a retriable error or a lost connection, for a bounded time.

mod consumer;
mod operator;
mod producer;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use anyhow::anyhow;
pub use consumer::{Consumed, Consumer, Edge, MAX_DECOMPRESSED_BYTES};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};
pub use operator::Operator;
pub use producer::Producer;
use tokio::time::{Instant, sleep, timeout_at};
use weirlog_pipeline::file::nearest;
use weirlog_records::PartitionIndex;
use weirlog_server::admin::{self, Describe, TopicReport};
use weirlog_wire::{Client, ClientError, ClientErrorKind};

const CLIENT_ID: &str = "weirlog-cli";
/// Later versions of Produce and Fetch name a topic by its id alone.
const MAX_VERSION: i16 = 12;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(u32::MAX as u64);
/// How long one broker of a list has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(200);

/// Connects to the first of these brokers, with commas between them, to answer. None gets a second
/// try: a wrong address should be reported at once.
pub async fn connect(addresses: &str) -> anyhow::Result<Client> {
    Ok(connect_to_any(addresses).await?.1)
}

async fn connect_to_any(addresses: &str) -> anyhow::Result<(&str, Client)> {
    let attempt = async |(turn, address)| {
        sleep(HEAD_START * turn).await;
        Client::connect(address, CLIENT_ID).await.map(|client| (address, client))
    };
    let mut attempts: FuturesUnordered<_> = (0..).zip(addresses.split(',')).map(&attempt).collect();
    let mut failures = Vec::new();
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(connected) => return Ok(connected),
            Err(error) => failures.push(error.to_string()),
        }
    }
    Err(anyhow!(failures.join("\n")))
}

fn gave_up(cause: anyhow::Error, patience: Duration) -> anyhow::Error {
    cause.context(format!("gave up after {}", humantime::format_duration(patience)))
}

/// Every topic as it stands.
pub async fn describe_all(client: &mut Client) -> Result<Vec<TopicReport>, admin::Error> {
    admin::call(client, &Describe { topic: None }).await
}

/// One topic as it stands. If there is none of that name, the error suggests the nearest.
pub async fn describe(client: &mut Client, name: &str) -> anyhow::Result<TopicReport> {
    match admin::call(client, &Describe { topic: Some(name.to_owned()) }).await {
        Ok(mut found) if !found.is_empty() => return Ok(found.swap_remove(0)),
        Err(admin::Error::Connection(error)) => return Err(error.into()),
        _ => {}
    }
    let all = describe_all(client).await?;
    if let Some(found) = all.iter().find(|topic| topic.name == name) {
        return Ok(found.clone());
    }
    Err(match nearest(name, all.iter().map(|topic| topic.name.as_str())) {
        Some(nearest) => anyhow!("there is no topic {name:?}; did you mean {nearest:?}?"),
        None => anyhow!("there is no topic {name:?}; `weirlog topic list` shows those there are"),
    })
}

/// The broker's own words for an error, else Kafka's name for it.
pub fn refusal(error: ResponseError, message: Option<&StrBytes>) -> anyhow::Error {
    match message.filter(|message| !message.is_empty()) {
        Some(message) => anyhow!("{}", message.as_str()),
        None => anyhow!("the broker answered with error {} ({error})", error.code()),
    }
}

/// Why one attempt failed.
enum Fault {
    Retriable(anyhow::Error),
    Fatal(anyhow::Error),
}

impl Fault {
    fn check(code: i16, message: Option<&StrBytes>) -> Result<(), Fault> {
        match ResponseError::try_from_code(code) {
            None => Ok(()),
            Some(error) if error.is_retriable() => Err(Fault::Retriable(refusal(error, message))),
            Some(error) => Err(Fault::Fatal(refusal(error, message))),
        }
    }
}

impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Fault {
        match error.kind {
            ClientErrorKind::Encode(_) | ClientErrorKind::Unsupported(_) => {
                Fault::Fatal(error.into())
            }
            _ => Fault::Retriable(error.into()),
        }
    }
}

/// The way to one topic's leaders.
pub struct Session {
    topic: TopicName,
    patience: Duration,
    /// Those that may be asked for metadata, the next to ask first.
    brokers: Vec<String>,
    /// The address of each partition's leader.
    leaders: Vec<Option<String>>,
    connections: HashMap<String, Client>,
}

impl Session {
    /// Finds the topic's leaders. With `create`, the broker may create a topic that it lacks. A
    /// request is given up after failing for `patience`.
    pub async fn open(
        bootstrap: &str,
        topic: &str,
        create: bool,
        patience: Duration,
    ) -> anyhow::Result<Session> {
        let (first, client) = connect_to_any(bootstrap).await?;
        let others = bootstrap.split(',').filter(|address| *address != first);
        let mut session = Session {
            topic: TopicName(topic.to_owned().into()),
            patience: patience.min(LONGEST_PATIENCE),
            brokers: [first].into_iter().chain(others).map(str::to_owned).collect(),
            leaders: Vec::new(),
            connections: HashMap::from([(first.to_owned(), client)]),
        };
        session.retrying(async |session| session.find_leaders(create).await).await?;
        Ok(session)
    }

    /// The topic's partitions.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = PartitionIndex> + use<> {
        (0..self.leaders.len() as i32).map(PartitionIndex)
    }

    /// Refuses a partition that the topic lacks.
    pub fn check_partition(&self, partition: PartitionIndex) -> anyhow::Result<()> {
        if self.partitions().any(|known| known == partition) {
            return Ok(());
        }
        let (topic, last) = (self.topic.as_str(), self.leaders.len() - 1);
        Err(crate::exit::usage(format!(
            "topic {topic:?} has no partition {partition}: its last is {last}"
        )))
    }

    async fn find_leaders(&mut self, create: bool) -> Result<(), Fault> {
        let request = MetadataRequest::default()
            .with_topics(Some(vec![
                MetadataRequestTopic::default().with_name(Some(self.topic.clone())),
            ]))
            .with_allow_auto_topic_creation(create);
        let metadata = self.call_any(&request).await?;
        let name = self.topic.as_str();
        let topic = match metadata.topics.first() {
            Some(topic) if topic.error_code != ResponseError::UnknownTopicOrPartition.code() => {
                topic
            }
            _ if create => {
                let advice = "and this broker creates none unasked; use `weirlog topic create`";
                return Err(Fault::Fatal(anyhow!("there is no topic {name:?}, {advice}")));
            }
            _ => return Err(Fault::Fatal(anyhow!("there is no topic {name:?}"))),
        };
        Fault::check(topic.error_code, None)?;
        if topic.partitions.is_empty() {
            return Err(Fault::Retriable(anyhow!("topic {name:?} has no partitions yet")));
        }

        let addresses: HashMap<_, _> = (metadata.brokers.iter())
            .map(|broker| {
                let (host, port) = (broker.host.trim_matches(['[', ']']), broker.port);
                let is_v6 = host.contains(':');
                (
                    broker.node_id,
                    if is_v6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") },
                )
            })
            .collect();
        self.leaders = vec![None; topic.partitions.len()];
        for partition in &topic.partitions {
            if let Some(leader) = self.leaders.get_mut(partition.partition_index as usize) {
                *leader = addresses.get(&partition.leader_id).cloned();
            }
        }
        for address in addresses.into_values() {
            if !self.brokers.contains(&address) {
                self.brokers.push(address);
            }
        }
        Ok(())
    }

    fn leader(&self, partition: PartitionIndex) -> Result<String, Fault> {
        let leader = self.leaders.get(partition.0 as usize).cloned().flatten();
        leader.ok_or_else(|| Fault::Retriable(anyhow!("partition {partition} has no leader")))
    }

    async fn call_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Fault> {
        let response = self.call(self.brokers[0].clone(), request).await;
        if response.is_err() {
            self.brokers.rotate_left(1);
        }
        response
    }

    async fn call<R: Request>(
        &mut self,
        address: String,
        request: &R,
    ) -> Result<R::Response, Fault> {
        let mut slot = match self.connections.entry(address) {
            Entry::Occupied(slot) => slot,
            Entry::Vacant(slot) => {
                let client = Client::connect(slot.key(), CLIENT_ID).await?;
                slot.insert_entry(client)
            }
        };
        let client = slot.get_mut();
        let response = client.call_at(client.version::<R>()?.min(MAX_VERSION), request).await;
        if response.is_err() {
            slot.remove();
        }
        Ok(response?)
    }

    /// Repeats `attempt` while it fails retriably, looking the leaders up again between tries.
    async fn retrying<T>(
        &mut self,
        mut attempt: impl AsyncFnMut(&mut Session) -> Result<T, Fault>,
    ) -> anyhow::Result<T> {
        let (deadline, mut pause) = (Instant::now() + self.patience, FIRST_PAUSE);
        let mut last_cause = anyhow!("the broker did not answer");
        let tries = async {
            loop {
                match attempt(self).await {
                    Ok(value) => return Ok(value),
                    Err(Fault::Fatal(error)) => return Err(error),
                    Err(Fault::Retriable(cause)) => last_cause = cause,
                }
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
                match self.find_leaders(false).await {
                    // A broker that is cut off from the others would give the same old leaders again.
                    Ok(()) => self.brokers.rotate_left(1),
                    Err(Fault::Fatal(error)) => return Err(error),
                    Err(Fault::Retriable(_)) => {}
                }
            }
        };
        let outcome = timeout_at(deadline, tries).await;
        outcome.unwrap_or_else(|_| Err(gave_up(last_cause, self.patience)))
    }
}
