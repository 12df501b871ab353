//! The Kafka client behind `produce`, `consume` and `dev`. It asks Metadata for each partition's
//! leader, and tries again after a retriable error or a lost connection, for a bounded time.

mod consumer;
mod producer;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use anyhow::anyhow;
pub use consumer::{Consumed, Consumer, Edge, MAX_DECOMPRESSED_BYTES};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};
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

/// Opens one connection, with no second try: a wrong address should be reported at once.
pub async fn connect(address: &str) -> Result<Client, ClientError> {
    Client::connect(address, CLIENT_ID).await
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
        let mut session = Session {
            topic: TopicName(topic.to_owned().into()),
            patience: patience.min(LONGEST_PATIENCE),
            brokers: vec![bootstrap.to_owned()],
            leaders: Vec::new(),
            connections: HashMap::from([(bootstrap.to_owned(), connect(bootstrap).await?)]),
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
                let client = connect(slot.key()).await?;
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
                if let Err(Fault::Fatal(error)) = self.find_leaders(false).await {
                    return Err(error);
                }
            }
        };
        let outcome = timeout_at(deadline, tries).await;
        outcome.unwrap_or_else(|_| {
            Err(last_cause
                .context(format!("gave up after {}", humantime::format_duration(self.patience))))
        })
    }
}
