//! The Kafka client behind the commands. It finds each partition's leader and each group's
//! coordinator, and tries again after a retriable error or a lost connection, for a bounded time.

mod brokers;
mod consumer;
mod group;
mod letters;
mod offsets;
mod operator;
mod producer;
mod retry;
mod session;

use std::time::Duration;

use anyhow::anyhow;
pub use brokers::Brokers;
pub use consumer::{
    Consumed, Consumer, DISCOVERY_INTERVAL, MAX_DECOMPRESSED_BYTES, NO_END, Positions, Ranges,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
pub use group::{Committed, Description, Group, Member, MemberDescription, unexpected};
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
pub use letters::{Found, Letters};
pub use offsets::{Edge, Place};
pub use operator::Operator;
pub use producer::Producer;
pub use session::Session;
use tokio::time::sleep;
use weirlog_pipeline::file::nearest;
use weirlog_records::PartitionIndex;
use weirlog_server::admin::{self, Describe, TopicReport};
use weirlog_wire::{Client, Login};

use crate::exit::usage;

const CLIENT_ID: &str = "weirlog-cli";
const LOGIN_ADVICE: &str = "--user, --tls-ca and --tls-cert say how to log in";
/// How long one broker of a list has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(200);

/// Where a cluster is, and how to log in to it.
#[derive(Clone)]
pub struct Bootstrap {
    /// Some of its brokers, with commas between them.
    pub addresses: String,
    pub login: Login,
}

impl Bootstrap {
    /// For a cluster that asks for no login.
    pub fn open(addresses: String) -> Bootstrap {
        Bootstrap { addresses, login: Login::default() }
    }
}

/// Connects to the first of the brokers to answer. None gets a second try: a wrong address should be
/// reported at once.
pub async fn connect(bootstrap: &Bootstrap) -> anyhow::Result<Client> {
    Ok(connect_to_any(bootstrap).await?.1)
}

async fn connect_to_any(bootstrap: &Bootstrap) -> anyhow::Result<(&str, Client)> {
    let attempt = async |(turn, address)| {
        sleep(HEAD_START * turn).await;
        Client::connect_as(address, CLIENT_ID, &bootstrap.login)
            .await
            .map(|client| (address, client))
    };
    let mut attempts: FuturesUnordered<_> =
        (0..).zip(bootstrap.addresses.split(',')).map(&attempt).collect();
    let mut failures = Vec::new();
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(connected) => return Ok(connected),
            Err(error) if error.is_login() && bootstrap.login.password.is_none() => {
                failures.push(format!("{error} ({LOGIN_ADVICE})"));
            }
            Err(error) => failures.push(error.to_string()),
        }
    }
    Err(anyhow!(failures.join("\n")))
}

/// Every topic as it stands.
pub async fn describe_all(client: &mut Client) -> Result<Vec<TopicReport>, admin::Error> {
    admin::call(client, &Describe { topic: None }).await
}

/// One topic as it stands. If there is none of that name, the error suggests the nearest.
pub async fn describe(client: &mut Client, name: &str) -> anyhow::Result<TopicReport> {
    match admin::call(client, &Describe { topic: Some(name.to_owned()) }).await {
        Ok(mut found) if !found.is_empty() => return Ok(found.swap_remove(0)),
        Err(error @ (admin::Error::Connection(_) | admin::Error::Denied(_))) => {
            return Err(error.into());
        }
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
        None if error == ResponseError::TopicAuthorizationFailed => {
            anyhow!("the user lacks a right on the topic; the broker's audit log says which")
        }
        None if error == ResponseError::GroupAuthorizationFailed => {
            anyhow!("the user lacks a right on the group; the broker's audit log says which")
        }
        None => anyhow!("the broker answered with error {} ({error})", error.code()),
    }
}

/// Turns a response's error, if it has one, into ours.
pub fn check(code: i16, message: Option<&StrBytes>) -> anyhow::Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(refusal(error, message)))
}

/// Refuses a partition that a topic of `count` partitions lacks.
pub fn check_partition(topic: &str, count: i32, partition: PartitionIndex) -> anyhow::Result<()> {
    if (0..count).contains(&partition.0) {
        return Ok(());
    }
    Err(usage(format!("topic {topic:?} has no partition {partition}: its last is {}", count - 1)))
}
