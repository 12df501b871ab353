//! `weirlog topic alter`: adds partitions, and sets and unsets settings. The broker checks both
//! changes before either is made.

use anyhow::Context;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    CreatePartitionsRequest, IncrementalAlterConfigsRequest, TopicName,
};
use serde_json::json;
use weirlog_cluster::settings::{SettingError, Settings, check_topic_setting};
use weirlog_server::admin::TopicReport;
use weirlog_wire::Client;

use super::{check, ignored_notes};
use crate::client;
use crate::commands::{setting, topic_name};
use crate::exit::usage;
use crate::terminal::{duration, say, say_json};

const TOPIC_RESOURCE: i8 = 2;
const SET: i8 = 0;
const DELETE: i8 = 1;
const TIMEOUT_MS: i32 = 25_000;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Raise the number of partitions to this
    #[arg(long, group = "change", value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set a topic setting, under Kafka's name; may be repeated
    #[arg(long, group = "change", visible_alias = "set", value_name = "NAME=VALUE")]
    #[arg(value_parser = |text: &str| setting(text, check_topic_setting))]
    config: Vec<(String, String)>,
    /// Return a setting to its default; may be repeated
    #[arg(long, group = "change", value_name = "NAME", value_parser = setting_name)]
    unset: Vec<String>,
    /// Check everything and report what would change, but change nothing
    #[arg(long)]
    dry_run: bool,
}

/// A setting that changes: its name, and its value before and after.
type Edit<'a> = (&'a String, Option<&'a String>, Option<&'a String>);

fn setting_name(text: &str) -> Result<String, SettingError> {
    match check_topic_setting(text, "") {
        Err(error @ SettingError::Unknown { .. }) => Err(error),
        _ => Ok(text.to_owned()),
    }
}

pub async fn run(client: &mut Client, args: Args, json: bool) -> anyhow::Result<()> {
    let set = Settings::from_iter(args.config);
    if let Some(name) = args.unset.iter().find(|name| set.contains_key(*name)) {
        return Err(usage(format!("{name} is both set and unset")));
    }
    let topic = client::describe(client, &args.topic).await?;
    let count = topic.partitions.len() as i32;
    let partitions = args.partitions.filter(|wanted| *wanted != count);
    let mut edits: Vec<Edit<'_>> = set
        .keys()
        .chain(&args.unset)
        .map(|name| (name, topic.settings.get(name), set.get(name)))
        .collect();
    edits.sort();
    edits.dedup();

    // The node that was asked may be behind, so even a setting that seems to be in place is sent.
    alter_settings(client, &topic.name, &edits, true).await?;
    add_partitions(client, &topic.name, partitions, true).await?;
    if !args.dry_run {
        alter_settings(client, &topic.name, &edits, false).await?;
        let added = add_partitions(client, &topic.name, partitions, false).await;
        match edits.is_empty() {
            true => added?,
            false => added.context("the settings were changed, but no partition was added")?,
        }
    }

    edits.retain(|(_, from, to)| from != to);
    let mut notes = ignored_notes(&topic.name, &set);
    notes.extend(partitions.map(|_| growth_note(&topic)));
    if json {
        let settings =
            edits.iter().map(|(name, from, to)| json!({ "name": name, "from": from, "to": to }));
        return say_json(&json!({
            "topic": topic.name,
            "dry_run": args.dry_run,
            "changed": partitions.is_some() || !edits.is_empty(),
            "partitions": partitions.map(|to| json!({ "from": count, "to": to })),
            "settings": Vec::from_iter(settings),
            "notes": notes,
        }));
    }
    let mut effects = Vec::from_iter(partitions.map(|to| format!("{to} partitions (was {count})")));
    effects.extend(edits.iter().map(|(name, from, to)| {
        let was = from.map_or(String::new(), |from| format!(" (was {from})"));
        to.map_or(format!("{name} unset{was}"), |to| format!("{name} = {to}{was}"))
    }));
    let effects = if effects.is_empty() { "unchanged".to_owned() } else { effects.join("; ") };
    say(format!("{}: {effects}", topic.name))?;
    notes.iter().try_for_each(|note| say(format!("note: {note}")))?;
    if args.dry_run { say("This was a dry run: nothing was changed.") } else { Ok(()) }
}

fn growth_note(topic: &TopicReport) -> String {
    let dedup = topic.pipeline.as_ref().and_then(|pipeline| pipeline.dedup.as_ref());
    let resends = dedup.map_or(String::new(), |dedup| {
        format!(
            ", and for {} a resend of a record from before may not be caught",
            duration(dedup.window_ms)
        )
    });
    format!(
        "{}: a key's new records may now go to another partition than its old ones{resends}",
        topic.name
    )
}

async fn alter_settings(
    client: &mut Client,
    topic: &str,
    edits: &[Edit<'_>],
    validate_only: bool,
) -> anyhow::Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let configs = edits.iter().map(|(name, _, to)| {
        AlterableConfig::default()
            .with_name(name.to_string().into())
            .with_config_operation(if to.is_some() { SET } else { DELETE })
            .with_value(to.cloned().map(Into::into))
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(topic.to_owned().into())
        .with_configs(configs.collect());
    let request = IncrementalAlterConfigsRequest::default()
        .with_resources(vec![resource])
        .with_validate_only(validate_only);
    let answers = client.call(&request).await?.responses;
    answers.iter().try_for_each(|answer| check(answer.error_code, answer.error_message.as_ref()))
}

async fn add_partitions(
    client: &mut Client,
    topic: &str,
    count: Option<i32>,
    validate_only: bool,
) -> anyhow::Result<()> {
    let Some(count) = count else { return Ok(()) };
    let topic = CreatePartitionsTopic::default()
        .with_name(TopicName(topic.to_owned().into()))
        .with_count(count)
        .with_assignments(None);
    let request = CreatePartitionsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(TIMEOUT_MS)
        .with_validate_only(validate_only);
    let answers = client.call(&request).await?.results;
    answers.iter().try_for_each(|answer| check(answer.error_code, answer.error_message.as_ref()))
}
