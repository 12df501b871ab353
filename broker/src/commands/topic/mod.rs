//! `weirlog topic`: lists, describes, creates, alters, cleans and deletes topics.

mod alter;
mod clean;
mod show;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use serde_json::{Value, json};
use weirlog_cluster::settings::{Settings, check_topic_setting, why_ignored};
use weirlog_server::admin::{self, DeleteTopic, TopicReport};
use weirlog_wire::Client;

pub use self::clean::PASS_TIMEOUT;
use self::show::{describe, description_json, list, overview_json};
use super::{setting, topic_name};
use crate::client;
use crate::exit::usage;
use crate::terminal::{counted, note, say, say_json};

/// How CreateTopics asks for the broker's default.
const DEFAULT: i16 = -1;

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the topics
    List {
        /// Include the topics that the broker keeps for itself
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's settings, pipeline and partitions, and what became of its records
    Describe {
        /// The topic
        #[arg(value_parser = topic_name)]
        topic: String,
    },
    /// Create a topic without a pipeline
    Create(Create),
    /// Add partitions to a topic, or change its settings
    Alter(alter::Args),
    /// Run retention and compaction now, and wait for every replica that is up
    Clean(clean::Args),
    /// Delete a topic and its records
    Delete {
        /// The topic
        #[arg(value_parser = topic_name)]
        topic: String,
        /// Delete it even if records to or from it are undelivered, and lose those
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Create {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// How many partitions [default: the broker's num.partitions]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many nodes hold each [default: 3, or as many as there are]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A topic setting, under Kafka's name; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = |text: &str| setting(text, check_topic_setting))]
    config: Vec<(String, String)>,
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let client = &mut client::connect(&connection.bootstrap()?).await?;
    match action {
        Action::List { internal } => {
            let mut topics = client::describe_all(client).await?;
            topics.retain(|topic| internal || !topic.is_internal());
            topics.sort_by(|one, other| one.name.cmp(&other.name));
            if json {
                say_json(&topics.iter().map(overview_json).collect::<Value>())
            } else {
                list(&topics)
            }
        }
        Action::Describe { topic } => {
            let topic = client::describe(client, &topic).await?;
            if json { say_json(&description_json(&topic)) } else { describe(&topic) }
        }
        Action::Create(args) => {
            let topic = create(client, args).await?;
            if json {
                return say_json(&description_json(&topic));
            }
            let partitions = counted(topic.partitions.len() as u64, "partition");
            say(format!("Created topic {} with {partitions}.", topic.name))
        }
        Action::Alter(args) => alter::run(client, args, json).await,
        Action::Clean(args) => clean::run(client, args, json).await,
        Action::Delete { topic, force } => {
            client::describe(client, &topic).await?;
            admin::call(client, &DeleteTopic { topic: topic.clone(), force }).await?;
            if json {
                say_json(&json!({ "deleted": topic }))
            } else {
                say(format!("Deleted topic {topic}."))
            }
        }
    }
}

async fn create(client: &mut Client, args: Create) -> anyhow::Result<TopicReport> {
    let settings = Settings::from_iter(args.config);
    let configs = settings.clone().into_iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
    });
    let topic = CreatableTopic::default()
        .with_name(TopicName(args.topic.clone().into()))
        .with_num_partitions(args.partitions.unwrap_or(DEFAULT.into()))
        .with_replication_factor(args.replication_factor.unwrap_or(DEFAULT))
        .with_configs(configs.collect());
    let response = client.call(&CreateTopicsRequest::default().with_topics(vec![topic])).await?;
    for answer in &response.topics {
        check(answer.error_code, answer.error_message.as_ref())?;
    }
    for remark in ignored_notes(&args.topic, &settings) {
        note(format!("note: {remark}"));
    }
    client::describe(client, &args.topic).await
}

/// Turns the broker's refusal of a change into an error, of usage if asking again cannot help.
fn check(code: i16, message: Option<&StrBytes>) -> anyhow::Result<()> {
    use ResponseError::{
        InvalidConfig, InvalidPartitions, InvalidReplicationFactor, InvalidRequest,
        InvalidTopicException,
    };
    let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
    let refusal = client::refusal(error, message);
    Err(match error {
        InvalidConfig
        | InvalidPartitions
        | InvalidReplicationFactor
        | InvalidRequest
        | InvalidTopicException => usage(refusal),
        _ => refusal,
    })
}

/// A remark for each of these settings that is accepted and has no effect.
pub fn ignored_notes(topic: &str, settings: &Settings) -> Vec<String> {
    let remark =
        |name: &String| Some(format!("{topic}: {name} is ignored. {}.", why_ignored(name)?));
    settings.keys().filter_map(remark).collect()
}
