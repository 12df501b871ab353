//! `weirlog topic`: lists, describes, creates, alters, cleans and deletes topics.

mod alter;
mod clean;

use bytesize::ByteSize;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use serde_json::{Value, json};
use weirlog_cluster::INTERNAL_TOPICS;
use weirlog_cluster::groups::OFFSETS_TOPIC;
use weirlog_cluster::settings::{Fsync, Settings, check_topic_setting, why_ignored};
use weirlog_pipeline::PipelineSpec;
use weirlog_records::Tally;
use weirlog_server::admin::{
    self, DeleteTopic, PartitionReport, PartitionStatus, TopicReport, Trouble,
};
use weirlog_wire::Client;

pub use self::clean::PASS_TIMEOUT;
use super::pipeline::{pipeline_json, stage_rows};
use super::{setting, topic_name};
use crate::client;
use crate::exit::usage;
use crate::terminal::{counted, escape, grouped, ids, note, say, say_json, table};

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
            topics.retain(|topic| internal || !is_internal(topic));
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

/// Whether the broker keeps the topic for itself.
pub fn is_internal(topic: &TopicReport) -> bool {
    INTERNAL_TOPICS.contains(&topic.name.as_str())
}

/// The figures of the partitions that are online.
pub fn statuses(topic: &TopicReport) -> impl Iterator<Item = &PartitionStatus> {
    topic.partitions.iter().filter_map(|partition| partition.status.as_ref().ok())
}

/// What became of the topic's records, over the partitions that are online.
pub fn tally(topic: &TopicReport) -> Tally {
    let mut sum = Tally::default();
    statuses(topic).for_each(|status| sum += status.tally);
    sum
}

fn size_bytes(topic: &TopicReport) -> u64 {
    statuses(topic).map(|status| status.size_bytes).sum()
}

pub fn replication_factor(topic: &TopicReport) -> usize {
    // A partition that is being moved has more for a while.
    topic.partitions.iter().map(|partition| partition.replicas.len()).min().unwrap_or(0)
}

fn list(topics: &[TopicReport]) -> anyhow::Result<()> {
    if topics.is_empty() {
        note("There are no topics. `weirlog apply` and `weirlog topic create` make them.");
        return Ok(());
    }
    let heading =
        ["TOPIC", "PARTITIONS", "REPLICAS", "STORED", "SIZE", "PIPELINE"].map(String::from);
    let rows = topics.iter().map(|topic| {
        let stages = topic.pipeline.iter().flat_map(PipelineSpec::stages);
        let plugins: Vec<_> = stages.map(|(_, stage)| stage.plugin.as_str()).collect();
        let offline = topic.partitions.len() - statuses(topic).count();
        let offline = if offline == 0 { String::new() } else { format!(" ({offline} offline)") };
        vec![
            topic.name.clone(),
            format!("{}{offline}", topic.partitions.len()),
            replication_factor(topic).to_string(),
            grouped(tally(topic).stored),
            ByteSize(size_bytes(topic)).to_string(),
            if topic.hides_setup { "(hidden)".to_owned() } else { plugins.join(", ") },
        ]
    });
    say(table(0, &[1, 2, 3, 4], [heading.to_vec()].into_iter().chain(rows)))
}

fn describe(topic: &TopicReport) -> anyhow::Result<()> {
    let partitions = counted(topic.partitions.len() as u64, "partition");
    let replicas = counted(replication_factor(topic) as u64, "replica");
    let fsync = if topic.fsync == Fsync::Always { "always" } else { "interval" };
    let role = match is_internal(topic) {
        true if topic.name == OFFSETS_TOPIC => " (internal: it holds the consumer groups)",
        true => " (internal: it holds the transactions)",
        false => "",
    };
    say(format!("Topic {}{role}: {partitions}, {replicas}, fsync {fsync}", topic.name))?;
    if topic.hides_setup {
        say("  To see its settings and its pipeline takes the right to DescribeConfigs.")?;
    }
    for (name, value) in &topic.settings {
        let remark = why_ignored(name).map_or("", |_| " (ignored)");
        say(escape(&format!("  {name} = {value}{remark}")))?;
    }
    if let Some(pipeline) = &topic.pipeline {
        let sinks = format!(", with dead letters to {}", pipeline.dead_letter_topics.join(", "));
        let sinks = if pipeline.judges() { &sinks } else { "" };
        say(format!("\nPipeline version {}{sinks}", topic.pipeline_version))?;
        say(table(2, &[], stage_rows(pipeline)))?;
    }
    let sum = tally(topic);
    let [received, stored, duplicates, dead, dropped] =
        [sum.received, sum.stored, sum.duplicates, sum.dead_lettered, sum.dropped].map(grouped);
    say(format!(
        "\nRecords: {received} received, {stored} stored, {duplicates} duplicate, {dead} dead-lettered, {dropped} dropped\n"
    ))?;
    let heading = ["PARTITION", "LEADER", "REPLICAS", "IN SYNC", "START", "END", "STORED", "SIZE"]
        .map(String::from);
    let rows = topic.partitions.iter().map(partition_row);
    say(table(0, &[0, 1, 2, 3, 4, 5, 6, 7], [heading.to_vec()].into_iter().chain(rows)))?;
    for PartitionReport { index, status, .. } in &topic.partitions {
        for Trouble { stage, is_fault, text, .. } in status.iter().flat_map(|it| &it.troubles) {
            let kind = if *is_fault { "fault" } else { "note" };
            say(escape(&format!("{kind}: partition {index}, {stage}: {text}")))?;
        }
    }
    Ok(())
}

fn partition_row(partition: &PartitionReport) -> Vec<String> {
    let mut row = vec![
        partition.index.to_string(),
        partition.leader.map_or("none".to_owned(), |leader| leader.to_string()),
        ids(&partition.replicas),
        ids(&partition.isr),
    ];
    row.extend(match &partition.status {
        Ok(status) => [
            status.start_offset.to_string(),
            status.end_offset.to_string(),
            grouped(status.tally.stored),
            ByteSize(status.size_bytes).to_string(),
            match status.undelivered_parcels {
                0 => String::new(),
                parcels => format!("{} undelivered", counted(parcels as u64, "parcel")),
            },
        ],
        Err(cause) => ["-", "-", "-", "-", &format!("offline: {cause}")].map(String::from),
    });
    row
}

fn overview_json(topic: &TopicReport) -> Value {
    json!({
        "name": topic.name,
        "internal": is_internal(topic),
        "partitions": topic.partitions.len(),
        "offline_partitions": topic.partitions.len() - statuses(topic).count(),
        "replication_factor": replication_factor(topic),
        "pipeline_version": topic.pipeline.as_ref().map(|_| topic.pipeline_version),
        "size_bytes": size_bytes(topic),
        "tally": tally(topic),
    })
}

fn description_json(topic: &TopicReport) -> Value {
    let pipeline =
        topic.pipeline.as_ref().map(|pipeline| pipeline_json(topic.pipeline_version, pipeline));
    let partitions = topic.partitions.iter().map(|partition| {
        json!({
            "index": partition.index,
            "leader": partition.leader,
            "leader_epoch": partition.leader_epoch,
            "partition_epoch": partition.partition_epoch,
            "replicas": partition.replicas,
            "isr": partition.isr,
            "status": partition.status.as_ref().ok(),
            "offline": partition.status.as_ref().err(),
        })
    });
    json!({
        "name": topic.name,
        "internal": is_internal(topic),
        "id": topic.id.to_string(),
        "settings": (!topic.hides_setup).then_some(&topic.settings),
        "fsync": topic.fsync,
        "pipeline": pipeline,
        "tally": tally(topic),
        "partitions": partitions.collect::<Value>(),
    })
}
