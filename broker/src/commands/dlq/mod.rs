//! `weirlog dlq`: counts, shows, sends and redrives dead letters. Each names their source topic.

mod redrive;
mod summary;

use serde_json::json;
use weirlog_pipeline::LetterFilter;
use weirlog_records::{Offset, PartitionIndex, PipelineVersion, Timestamp};
use weirlog_server::admin::{self, SendLetter};

use super::consume::{Format, Printer};
use super::topic_name;
use crate::client::Bootstrap;
use crate::client::{self, Found, Letters};
use crate::moment;
use crate::terminal::{counted, note, say, say_json};

pub type Args = super::Patient<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Count the dead letters by reason, stage and version
    Summary(Selection),
    /// Print those that wait for a redrive, as whole records that `plan --input` reads
    Show {
        #[command(flatten)]
        selection: Selection,
        /// Include those that were redriven
        #[arg(long)]
        all: bool,
        /// Print at most this many
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Dead-letter a stored record that a consumer cannot process
    Send(Send),
    /// Send dead letters through the topic's pipeline again, each exactly once
    Redrive(Selection),
}

/// Some of a topic's dead letters.
#[derive(clap::Args)]
pub struct Selection {
    /// The topic that the records were sent to
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Only those whose reason holds this text
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only those of this stage
    #[arg(long, value_parser = ["dead_letter", "dedup", "partitioner", "consumer"])]
    stage: Option<String>,
    /// Only those of this version of the pipeline
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// Only those that failed at or after a time: 2026-03-01T12:00:00Z, 2026-03-01 or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Only those that failed before a time
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,
}

impl Selection {
    fn filter(&self) -> LetterFilter {
        let (reason, stage) = (self.reason.clone(), self.stage.clone());
        let version = self.version.map(PipelineVersion);
        LetterFilter { reason, stage, version, since: self.since, until: self.until }
    }
}

#[derive(clap::Args)]
pub struct Send {
    /// The record's topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Its partition
    #[arg(long, value_name = "P")]
    partition: i32,
    /// Its offset
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    offset: i64,
    /// Why it cannot be processed
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Which of the topic's dead-letter topics [default: the first]
    #[arg(long, value_name = "TOPIC", value_parser = topic_name)]
    to: Option<String>,
}

/// Ends a reading that has seen enough.
#[derive(Debug, thiserror::Error)]
#[error("the limit is reached")]
struct Enough;

pub async fn run(Args { action, patience, connection }: Args, json: bool) -> anyhow::Result<()> {
    let (bootstrap, patience) = (&connection.bootstrap()?, patience.timeout);
    match &action {
        Action::Send(args) => send(bootstrap, args, json).await,
        Action::Summary(selection) => {
            summary::run(
                &Letters::locate(bootstrap, &selection.topic, patience).await?,
                selection,
                json,
            )
            .await
        }
        Action::Show { selection, all, limit } => {
            let letters = Letters::locate(bootstrap, &selection.topic, patience).await?;
            show(&letters, &selection.filter(), *all, limit.unwrap_or(u64::MAX)).await
        }
        Action::Redrive(selection) => redrive::run(bootstrap, patience, selection, json).await,
    }
}

async fn show(
    letters: &Letters<'_>,
    filter: &LetterFilter,
    all: bool,
    limit: u64,
) -> anyhow::Result<()> {
    let (mut printer, mut shown, mut hidden) = (Printer::new(Format::new(true)), 0, 0);
    let mut print =
        |found: Found<'_>| match (filter.accepts(&found.letter), found.is_redriven && !all) {
            _ if shown == limit => Err(Enough.into()),
            (false, _) => Ok(()),
            (true, true) => {
                hidden += 1;
                Ok(())
            }
            (true, false) => {
                shown += 1;
                printer.print(&found.consumed)
            }
        };
    letters.read(&mut print).await.or_else(|error| error.downcast::<Enough>().map(drop))?;
    printer.flush()?;
    if hidden > 0 {
        note(format!(
            "Left out: {} already redriven, which --all shows.",
            counted(hidden, "dead letter")
        ));
    }
    Ok(())
}

async fn send(bootstrap: &Bootstrap, args: &Send, json: bool) -> anyhow::Result<()> {
    let (topic, partition, offset) =
        (args.topic.clone(), PartitionIndex(args.partition), Offset(args.offset));
    let client = &mut client::connect(bootstrap).await?;
    let count = client::describe(client, &topic).await?.partitions.len();
    client::check_partition(&topic, count as i32, partition)?;
    let request =
        SendLetter { topic, partition, offset, reason: args.reason.clone(), to: args.to.clone() };
    let (to, topic) = (admin::call(client, &request).await?, request.topic);
    if json {
        return say_json(
            &json!({ "topic": topic, "partition": partition, "offset": offset, "to": to }),
        );
    }
    say(format!("Copied offset {offset} of {topic}-{partition} to {to}."))
}
