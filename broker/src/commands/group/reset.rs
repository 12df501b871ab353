//! `weirlog group reset`: moves a group's offsets, never to outside their partitions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use kafka_protocol::ResponseError::{IllegalGeneration, RebalanceInProgress, UnknownMemberId};
use serde::Serialize;
use serde_json::json;
use weirlog_records::{Offset, PartitionIndex, Timestamp};

use super::{active, existing};
use crate::client::{self, Brokers, Edge, Group, Place, unexpected};
use crate::commands::{group_id, topic_name};
use crate::moment;
use crate::terminal::{counted, grouped, headed_table, note, or_dash, say, say_json};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("scope").required(true))]
pub struct Args {
    /// The group
    #[arg(value_parser = group_id)]
    group: String,
    /// A topic, or some of its partitions as in orders:0,2; may be repeated
    #[arg(long, group = "scope", value_name = "TOPIC[:N,...]", value_parser = choice)]
    topic: Vec<Choice>,
    /// Every partition in which the group has an offset
    #[arg(long, group = "scope")]
    all_topics: bool,
    #[command(flatten)]
    target: Target,
    /// Show the new offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// To the first record
    #[arg(long)]
    to_earliest: bool,
    /// To the end
    #[arg(long)]
    to_latest: bool,
    /// To this offset
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    to_offset: Option<i64>,
    /// To the first record at or after a time: 2026-03-01T12:00:00Z, 2026-03-01, "2h ago", or milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    to_time: Option<Timestamp>,
    /// Forwards by this many offsets, or backwards if it is negative
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
}

/// A topic, and its chosen partitions unless all are meant.
#[derive(Clone)]
struct Choice(String, Option<Vec<PartitionIndex>>);

#[derive(Serialize)]
struct Move {
    topic: String,
    partition: PartitionIndex,
    from: Option<Offset>,
    to: Offset,
    lag: u64,
    /// Whether the offset that was asked for lies outside the partition.
    clamped: bool,
}

fn choice(text: &str) -> Result<Choice, String> {
    let (topic, list) =
        text.split_once(':').map_or((text, None), |(name, list)| (name, Some(list)));
    let index = |text: &str| {
        text.trim()
            .parse()
            .map(PartitionIndex)
            .map_err(|_| format!("{text:?} is not a partition's number"))
    };
    let partitions = list.map(|list| list.split(',').map(index).collect()).transpose()?;
    Ok(Choice(topic_name(topic).map_err(|error| error.to_string())?, partitions))
}

pub async fn run(brokers: Brokers, args: Args, json: bool) -> anyhow::Result<()> {
    let group = &mut Group::new(brokers, &args.group);
    let found =
        if args.all_topics { Some(existing(group).await?) } else { group.describe().await? };
    if found.as_ref().is_some_and(|found| !found.members.is_empty()) {
        return Err(active(group, found.as_ref()));
    }
    let moves = plan(group, &args).await?;
    if found.is_none() {
        note(format!("note: there was no group {:?}; a reset creates it", args.group));
    }
    if !args.dry_run {
        let offsets = moves.iter().map(|it| ((it.topic.clone(), it.partition), it.to)).collect();
        group.commit(&offsets).await?.map_err(|error| match error {
            UnknownMemberId | IllegalGeneration | RebalanceInProgress => active(group, None),
            error => unexpected(error),
        })?;
    }
    if json {
        return say_json(
            &json!({ "group": args.group, "dry_run": args.dry_run, "partitions": moves }),
        );
    }
    let rows = moves.iter().map(|it| {
        let remark = if it.clamped { "as far as the partition goes" } else { "" };
        let (from, to, lag) = (or_dash(it.from), it.to.to_string(), grouped(it.lag));
        vec![it.topic.clone(), it.partition.to_string(), from, to, lag, remark.to_owned()]
    });
    let heading = ["TOPIC", "PARTITION", "FROM", "TO", "LAG"];
    say(headed_table(&heading, &[1, 2, 3, 4], rows))?;
    say(match args.dry_run {
        true => "This was a dry run: nothing was changed.".to_owned(),
        false => {
            format!("Reset group {:?} in {}.", args.group, counted(moves.len() as u64, "partition"))
        }
    })
}

async fn plan(group: &mut Group, args: &Args) -> anyhow::Result<Vec<Move>> {
    let committed = group.committed().await?;
    let places = match args.all_topics {
        true => committed.keys().cloned().collect(),
        false => chosen(&mut group.brokers, &args.topic).await?,
    };
    if places.is_empty() {
        bail!("group {:?} has no offsets; name a topic with --topic", args.group);
    }
    // The ends come first: a record that is written meanwhile must not be passed over.
    let ends = group.brokers.offsets(&places, Edge::End).await?;
    let Target { to_earliest, to_offset, to_time, shift_by, .. } = args.target;
    let timed = match to_time {
        Some(time) => group.brokers.offsets(&places, Edge::Time(time)).await?,
        None => BTreeMap::new(),
    };
    let starts = group.brokers.offsets(&places, Edge::Start).await?;
    let plan_one = |place: Place| {
        let (topic, partition) = &place;
        let (Some(&start), Some(&end)) = (starts.get(&place), ends.get(&place)) else {
            bail!("partition {partition} of {topic} is offline or gone, so nothing was reset");
        };
        let from = committed.get(&place).map(|committed| committed.offset);
        let asked = match (to_offset, shift_by) {
            (Some(offset), _) => Offset(offset),
            (_, Some(shift)) => {
                let from = from.with_context(|| {
                    format!("partition {partition} of {topic} has no committed offset to shift")
                })?;
                Offset(from.0.saturating_add(shift))
            }
            _ if to_earliest => start,
            _ => timed.get(&place).copied().unwrap_or(end),
        };
        let to = asked.min(end).max(start);
        let lag = (end - to).max(0) as u64;
        Ok(Move {
            topic: topic.clone(),
            partition: *partition,
            from,
            to,
            lag,
            clamped: to != asked,
        })
    };
    places.into_iter().map(plan_one).collect()
}

async fn chosen(brokers: &mut Brokers, choices: &[Choice]) -> anyhow::Result<BTreeSet<Place>> {
    let topics: Vec<_> = choices.iter().map(|Choice(topic, _)| topic.as_str()).collect();
    let counts = brokers.partition_counts(&topics).await?;
    let mut places = BTreeSet::new();
    for Choice(topic, partitions) in choices {
        let count = *counts.get(topic).with_context(|| {
            format!("there is no topic {topic:?}; `weirlog topic list` shows those there are")
        })?;
        for partition in
            partitions.clone().unwrap_or_else(|| (0..count).map(PartitionIndex).collect())
        {
            client::check_partition(topic, count, partition)?;
            places.insert((topic.clone(), partition));
        }
    }
    Ok(places)
}
