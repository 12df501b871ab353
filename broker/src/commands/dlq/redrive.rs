//! `weirlog dlq redrive`: has the broker take a topic's dead letters back, a step at a time.
//!
//! It stops where the dead-letter topics ended when it began, so it never meets a letter that it made.
//! It keeps nothing: the broker knows which letters have been sent.

use std::time::Duration;

use anyhow::Context;
use serde::Serialize;
use weirlog_server::admin::{Redrive, RedriveStep};

use super::Selection;
use crate::client::Bootstrap;
use crate::client::{Letters, Operator};
use crate::terminal::{counted, grouped, progress, say, say_json, table};

#[derive(Default, Serialize)]
struct Outcome {
    redriven: u64,
    /// Stored, or moved to a partition that stores them unless its window has their id.
    accepted: u64,
    duplicates: u64,
    dead_lettered: u64,
    dropped: u64,
    redriven_before: u64,
    refused_before: u64,
    unfit: u64,
}

pub async fn run(
    bootstrap: &Bootstrap,
    patience: Duration,
    selection: &Selection,
    json: bool,
) -> anyhow::Result<()> {
    let (topic, filter) = (&selection.topic, selection.filter());
    let letters = Letters::locate(bootstrap, topic, patience).await?;
    let mut operator = Operator::open(bootstrap, patience).await?;
    operator.learn_nodes().await?;
    let total = letters.logs().iter().map(|log| (log.offsets.end - log.offsets.start) as u64).sum();
    let (bar, mut outcome) = (progress("Redriving", "offsets", Some(total)), Outcome::default());
    for log in letters.logs() {
        let mut request =
            Redrive { topic: topic.clone(), letters: log.clone(), filter: filter.clone() };
        while !request.letters.offsets.is_empty() {
            let step = operator.call(&request).await.with_context(|| {
                let done = counted(outcome.redriven, "dead letter");
                format!("stopped after {done}; run it again to go on, and none is sent twice")
            })?;
            bar.inc((step.next - request.letters.offsets.start) as u64);
            request.letters.offsets.start = step.next;
            outcome.add(&step);
        }
    }
    drop(bar);
    if json { say_json(&outcome) } else { outcome.print(topic) }
}

impl Outcome {
    fn add(&mut self, step: &RedriveStep) {
        self.redriven += step.sent.received;
        self.accepted += step.sent.stored + step.sent.moved;
        self.duplicates += step.sent.duplicates;
        self.dead_lettered += step.sent.dead_lettered;
        self.dropped += step.sent.dropped;
        self.redriven_before += step.sent_before;
        self.refused_before += step.refused_before;
        self.unfit += step.unfit;
    }

    fn print(&self, topic: &str) -> anyhow::Result<()> {
        let fates = [
            (self.accepted, "accepted"),
            (self.duplicates, "caught as duplicates"),
            (self.dead_lettered, "dead-lettered again"),
            (self.dropped, "dropped by a plugin"),
        ];
        let left = [
            (self.redriven_before, "that had been redriven already"),
            (
                self.refused_before,
                "that this version has refused in a redrive; change the pipeline first",
            ),
            (
                self.unfit,
                "that name a partition which the topic lacks, need a key, or are dated too far ahead",
            ),
        ];
        say(format!("Redrove {} to {topic}.", counted(self.redriven, "dead letter")))?;
        print_counts("", &fates)?;
        print_counts("Left alone\n", &left)
    }
}

fn print_counts(heading: &str, counts: &[(u64, &str)]) -> anyhow::Result<()> {
    let some = counts.iter().filter(|(count, _)| *count > 0);
    let rows: Vec<_> =
        some.map(|(count, what)| vec![grouped(*count), (*what).to_owned()]).collect();
    if rows.is_empty() { Ok(()) } else { say(format!("{heading}{}", table(2, &[0], rows))) }
}
