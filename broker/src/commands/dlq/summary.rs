//! `weirlog dlq summary`: a topic's dead letters, counted by reason, stage and version.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;
use weirlog_records::{PipelineVersion, Timestamp};

use super::Selection;
use crate::client::{Found, Letters};
use crate::moment;
use crate::terminal::{counted, excerpt, grouped, headed_table, or_dash, say, say_json};

/// A reason may quote its record, so there can be as many as there are dead letters.
const MAX_GROUPS: usize = 10_000;
const MAX_SHOWN_GROUPS: usize = 40;
const MAX_REASON_CHARS: usize = 1000;
const OTHER_REASONS: &str = "(other reasons)";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Kind {
    reason: String,
    stage: String,
    version: Option<PipelineVersion>,
}

#[derive(Serialize)]
struct Group {
    #[serde(flatten)]
    kind: Kind,
    waiting: u64,
    redriven: u64,
    first: Timestamp,
    last: Timestamp,
}

pub async fn run(letters: &Letters<'_>, selection: &Selection, json: bool) -> anyhow::Result<()> {
    let (filter, topic, mut groups) = (selection.filter(), &selection.topic, BTreeMap::new());
    let mut count = |Found { letter, is_redriven, .. }: Found<'_>| {
        if !filter.accepts(&letter) {
            return Ok(());
        }
        let [reason, stage] =
            [letter.reason(), letter.stage()].map(|it| excerpt(&it, MAX_REASON_CHARS));
        let mut kind = Kind { reason, stage, version: letter.version() };
        if groups.len() >= MAX_GROUPS && !groups.contains_key(&kind) {
            kind = Kind { reason: OTHER_REASONS.to_owned(), stage: String::new(), version: None };
        }
        let time = letter.time();
        let begin = |kind: &Kind| Group {
            kind: kind.clone(),
            waiting: 0,
            redriven: 0,
            first: time,
            last: time,
        };
        let group = groups.entry(kind).or_insert_with_key(begin);
        *if is_redriven { &mut group.redriven } else { &mut group.waiting } += 1;
        (group.first, group.last) = (group.first.min(time), group.last.max(time));
        Ok(())
    };
    letters.read(&mut count).await?;

    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.waiting, group.redriven)));
    let waiting: u64 = groups.iter().map(|group| group.waiting).sum();
    let redriven: u64 = groups.iter().map(|group| group.redriven).sum();
    if json {
        return say_json(
            &json!({ "topic": topic, "waiting": waiting, "redriven": redriven, "groups": groups }),
        );
    }
    say(format!(
        "{topic}: {} waiting, {} redriven",
        counted(waiting, "dead letter"),
        grouped(redriven)
    ))?;
    if groups.is_empty() {
        return Ok(());
    }
    let heading = ["WAITING", "REDRIVEN", "STAGE", "VERSION", "LAST", "REASON"];
    let rows = groups.iter().take(MAX_SHOWN_GROUPS).map(
        |Group { kind, waiting, redriven, last, .. }| {
            let Kind { reason, stage, version } = kind.clone();
            vec![
                grouped(*waiting),
                grouped(*redriven),
                stage,
                or_dash(version),
                moment::show(*last),
                reason,
            ]
        },
    );
    say(format!("\n{}", headed_table(&heading, &[0, 1, 3], rows)))?;
    match groups.len().saturating_sub(MAX_SHOWN_GROUPS) {
        0 => Ok(()),
        more => say(format!("--json lists {} more.", grouped(more as u64))),
    }
}
