//! `weirlog apply`: makes the topics in a pipeline file match it, all of them or none.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use weirlog_cluster::Change;
use weirlog_pipeline::file::PipelineFile;
use weirlog_pipeline::{Scope, TopicSpec};
use weirlog_server::admin::{self, Apply};

use super::Connection;
use super::topic::ignored_notes;
use crate::exit::usage;
use crate::terminal::{counted, duration, progress, say, say_json};
use crate::{client, pipeline_file};

/// The broker compiles the modules before it answers.
const APPLY_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Check everything and report what would change, but change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

/// What applying a file did, or would do.
#[derive(Serialize)]
pub struct Report {
    dry_run: bool,
    changed: bool,
    topics: Vec<Change>,
    notes: Vec<String>,
}

pub async fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let file = pipeline_file::read(&args.file).result.map_err(usage)?;
    apply(&args.connection.bootstrap, &file, args.dry_run).await?.print(json)
}

/// Uploads the file's modules, and returns when every partition has switched.
pub async fn apply(bootstrap: &str, file: &PipelineFile, dry_run: bool) -> anyhow::Result<Report> {
    let mut client = client::connect(bootstrap).await?;
    client.set_timeout(APPLY_TIMEOUT);
    let modules = pipeline_file::modules(file);
    let bar = progress("Applying", "steps", Some(modules.len() as u64 + 1));
    let applied = async {
        for module in &modules {
            admin::upload(&mut client, module).await?;
            bar.inc(1);
        }
        admin::call(&mut client, &Apply { topics: file.topics.clone(), dry_run }).await
    };
    let changes = applied.await.map_err(|error| match error {
        admin::Error::Invalid(refusal) => pipeline_file::refused(file, &refusal),
        other => other.into(),
    })?;

    let mut notes = Vec::new();
    for topic in &file.topics {
        if let Some(change) = changes.iter().find(|change| change.topic == topic.name) {
            notes.extend(dedup_notes(topic, change));
        }
        notes.extend(ignored_notes(&topic.name, &topic.settings));
    }
    let changed = changes.iter().any(|change| !effects(change).is_empty());
    Ok(Report { dry_run, changed, topics: changes, notes })
}

impl Report {
    pub fn print(&self, json: bool) -> anyhow::Result<()> {
        if json {
            return say_json(self);
        }
        for change in &self.topics {
            let effects = effects(change);
            let effects = if effects.is_empty() { "unchanged".into() } else { effects.join("; ") };
            say(format!("{}: {effects}", change.topic))?;
        }
        self.notes.iter().try_for_each(|note| say(format!("note: {note}")))?;
        if self.dry_run { say("This was a dry run: nothing was changed.") } else { Ok(()) }
    }
}

fn effects(change: &Change) -> Vec<String> {
    let partitions = counted(change.partitions_added.into(), "partition");
    let settings = change.settings_changed.join(", ");
    let mut effects = Vec::new();
    if change.created {
        effects.push(format!("created with {partitions}"));
    } else if change.partitions_added > 0 {
        effects.push(format!("{partitions} added"));
    }
    if !settings.is_empty() {
        effects.push(format!("{settings} {}", if change.created { "set" } else { "changed" }));
    }
    effects.extend(change.pipeline_version.map(|version| format!("pipeline version {version}")));
    effects
}

/// The limits of dedup that this change brings into play.
fn dedup_notes(topic: &TopicSpec, change: &Change) -> Vec<String> {
    let Some(pipeline) = &topic.pipeline else { return Vec::new() };
    let Some(dedup) = &pipeline.dedup else { return Vec::new() };
    let (name, window) = (&topic.name, duration(dedup.window_ms));
    let mut notes = Vec::new();
    if change.pipeline_version.is_some() {
        let missed = match (&pipeline.partitioner, dedup.scope) {
            (Some(_), _) => "in a record that the partitioner places elsewhere",
            (None, Scope::Topic) => "under another key",
            (None, Scope::Partition) => "that a client sends to another partition",
        };
        notes.push(format!(
            "{name}: each partition has its own ids, so the same id {missed} may not be caught"
        ));
    }
    let reshaped = change.partitions_added > 0;
    if !change.created && (reshaped || change.pipeline_version.is_some()) {
        let condition = if reshaped {
            "the partition count has changed, so"
        } else {
            "if this version adds dedup, or changes a record's id or partition, then"
        };
        notes.push(format!(
            "{name}: {condition} for {window} a resend of a record from before it may not be caught"
        ));
    }
    notes
}
