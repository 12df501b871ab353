//! What became of the records that `dev` sent. Every figure is the broker's own, taken once nothing
//! is in transit.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::bail;
use serde::Serialize;
use weirlog_pipeline::PipelineSpec;
use weirlog_server::admin::TopicReport;

use crate::client::Bootstrap;
use crate::client::{self, Found, Letters};
use crate::commands::pipeline::stage_rows;
use crate::terminal::{bar, counted, grouped, say, share, table};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A reason may quote its record, so there can be as many as there are dead letters.
const MAX_REASONS: usize = 1000;
const MAX_SHOWN_REASONS: usize = 10;
const MAX_SHOWN_PARTITIONS: usize = 32;

/// A file that was sent.
#[derive(Serialize)]
pub struct Sent {
    pub file: String,
    pub topic: String,
    pub records: u64,
}

#[derive(Serialize)]
pub struct Summary {
    bootstrap: String,
    sent: Vec<Sent>,
    topics: Vec<Fates>,
}

/// What became of one topic's records.
#[derive(Serialize)]
struct Fates {
    topic: String,
    received: u64,
    stored: u64,
    duplicates: u64,
    dead_lettered: u64,
    dropped: u64,
    /// The commonest first.
    reasons: Vec<Reason>,
    stored_by_partition: Vec<u64>,
    #[serde(skip)]
    pipeline: Option<PipelineSpec>,
}

#[derive(Serialize)]
struct Reason {
    count: u64,
    stage: String,
    reason: String,
}

impl Summary {
    pub async fn gather(
        bootstrap: &Bootstrap,
        sent: Vec<Sent>,
        patience: Duration,
    ) -> anyhow::Result<Summary> {
        let mut reports = settled(bootstrap, patience).await?;
        let pipelines = reports.iter().filter_map(|report| report.pipeline.as_ref());
        let sinks: BTreeSet<_> = pipelines.flat_map(|p| p.dead_letter_topics.clone()).collect();
        // A topic that only takes dead letters is accounted for under their source.
        reports.retain(|report| {
            report.pipeline.is_some()
                || report.tally().received > 0
                || !sinks.contains(&report.name)
        });
        reports.retain(|report| !report.is_internal());
        reports.sort_by(|one, other| one.name.cmp(&other.name));

        let mut topics = Vec::new();
        for report in reports {
            let sum = report.tally();
            topics.push(Fates {
                received: sum.received,
                stored: sum.stored,
                duplicates: sum.duplicates,
                dead_lettered: sum.dead_lettered,
                dropped: sum.dropped,
                reasons: reasons(bootstrap, &report, patience).await?,
                stored_by_partition: report.statuses().map(|status| status.tally.stored).collect(),
                pipeline: report.pipeline,
                topic: report.name,
            });
        }
        Ok(Summary { bootstrap: bootstrap.addresses.clone(), sent, topics })
    }

    pub fn first_topic(&self) -> Option<&str> {
        self.topics.first().map(|fates| fates.topic.as_str())
    }

    pub fn print(&self, dir: &Path) -> anyhow::Result<()> {
        for Sent { file, topic, records } in &self.sent {
            say(format!("Sent {} from {file} to {topic}.", counted(*records, "record")))?;
        }
        if self.sent.is_empty() {
            let example = dir.join(format!("{}.jsonl", self.first_topic().unwrap_or("TOPIC")));
            say(format!(
                "Sent nothing. To try some records, put them in {}, one a line.",
                example.display()
            ))?;
        }
        self.topics.iter().try_for_each(Fates::print)
    }
}

impl Fates {
    fn print(&self) -> anyhow::Result<()> {
        let partitions = counted(self.stored_by_partition.len() as u64, "partition");
        say(format!("\nTopic {}, {partitions}", self.topic))?;
        match &self.pipeline {
            Some(pipeline) => say(table(2, &[], stage_rows(pipeline)))?,
            None => say("  no pipeline")?,
        }
        if self.received == 0 {
            return Ok(());
        }
        say(format!("\n  {} received", counted(self.received, "record")))?;
        let row = |count: u64, fate: &str| {
            vec![grouped(count), share(count, self.received), fate.to_owned()]
        };
        let mut rows = vec![row(self.stored, "stored")];
        if let Some(pipeline) = self.pipeline.as_ref().filter(|pipeline| pipeline.judges()) {
            let sinks = pipeline.dead_letter_topics.join(", ");
            rows.push(row(self.duplicates, "caught as duplicates"));
            rows.push(row(self.dead_lettered, &format!("dead-lettered to {sinks}")));
            rows.push(row(self.dropped, "dropped by a plugin"));
        }
        say(table(4, &[0, 1], rows))?;
        self.print_reasons()?;
        self.print_load()
    }

    fn print_reasons(&self) -> anyhow::Result<()> {
        if self.dead_lettered == 0 {
            return Ok(());
        }
        let shown = &self.reasons[..self.reasons.len().min(MAX_SHOWN_REASONS)];
        let rest = self.dead_lettered.saturating_sub(shown.iter().map(|reason| reason.count).sum());
        let rows = shown.iter().map(|reason| vec![grouped(reason.count), reason.reason.clone()]);
        let others = (rest > 0).then(|| vec![grouped(rest), "for other reasons".to_owned()]);
        say(format!("\n  Dead letters, by reason\n{}", table(4, &[0], rows.chain(others))))
    }

    fn print_load(&self) -> anyhow::Result<()> {
        let load = &self.stored_by_partition;
        let most = load.iter().copied().max().unwrap_or(0);
        if load.len() == 1 || most == 0 {
            return Ok(());
        }
        say("\n  Stored, by partition")?;
        if load.len() > MAX_SHOWN_PARTITIONS {
            let least = grouped(load.iter().copied().min().unwrap_or(0));
            return say(format!(
                "    from {least} to {} each; --json lists them all",
                grouped(most)
            ));
        }
        let rows = load.iter().enumerate().map(|(partition, stored)| {
            vec![format!("{partition}:"), grouped(*stored), bar(*stored, most)]
        });
        say(table(4, &[0, 1], rows))
    }
}

/// The topics, once every moved record and dead letter has landed.
async fn settled(bootstrap: &Bootstrap, patience: Duration) -> anyhow::Result<Vec<TopicReport>> {
    let (mut client, started) = (client::connect(bootstrap).await?, Instant::now());
    loop {
        let topics = client::describe_all(&mut client).await?;
        let busy = topics.iter().find_map(|topic| {
            topic.partitions.iter().find_map(|partition| match &partition.status {
                Ok(status) if status.undelivered_parcels == 0 => None,
                Ok(_) => {
                    Some((topic, partition.index, "has records that it cannot deliver".to_owned()))
                }
                Err(cause) => Some((topic, partition.index, format!("is offline: {cause}"))),
            })
        });
        match busy {
            // Partitions are looked at one by one, so a destination may have been seen too early.
            None => return Ok(client::describe_all(&mut client).await?),
            Some((topic, partition, trouble)) if started.elapsed() > patience => {
                bail!("partition {partition} of {} {trouble}", topic.name)
            }
            Some(_) => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

/// Reads the source's dead letters back, and counts them by stage and reason.
async fn reasons(
    bootstrap: &Bootstrap,
    source: &TopicReport,
    patience: Duration,
) -> anyhow::Result<Vec<Reason>> {
    let mut counts = BTreeMap::<(String, String), u64>::new();
    if source.pipeline.is_some() {
        let mut count = |Found { letter, .. }: Found<'_>| {
            let key = (letter.stage().into_owned(), letter.reason().into_owned());
            if counts.len() < MAX_REASONS || counts.contains_key(&key) {
                *counts.entry(key).or_default() += 1;
            }
            Ok(())
        };
        Letters::locate(bootstrap, &source.name, patience).await?.read(&mut count).await?;
    }
    let mut reasons: Vec<_> = counts
        .into_iter()
        .map(|((stage, reason), count)| Reason { count, stage, reason })
        .collect();
    reasons.sort_by_key(|reason| Reverse(reason.count));
    Ok(reasons)
}
