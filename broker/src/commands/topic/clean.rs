//! `weirlog topic clean`: runs retention and compaction now, and says what went from each replica.

use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use serde_json::{Value, json};
use weirlog_server::admin::{self, Clean, Cleaned};
use weirlog_wire::Client;

use crate::commands::topic_name;
use crate::terminal::{counted, escape, grouped, headed_table, progress, say, say_json};

/// The broker answers when the last replica is done.
pub const PASS_TIMEOUT: Duration = Duration::from_secs(3 * 24 * 60 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    #[arg(value_parser = topic_name)]
    topic: String,
    /// Let a stage delete more than its max_delete, this once
    #[arg(long)]
    force: bool,
}

pub async fn run(
    client: &mut Client,
    Args { topic, force }: Args,
    json: bool,
) -> anyhow::Result<()> {
    client.set_timeout(PASS_TIMEOUT);
    let bar = progress(&format!("Cleaning {topic}"), "passes", Some(1));
    let partitions = admin::call(client, &Clean { topic: topic.clone(), force }).await?;
    drop(bar);
    if json { say_json(&as_json(&topic, &partitions)) } else { print(&topic, &partitions) }?;
    let stopped = partitions.iter().filter(|partition| was_stopped(partition)).count();
    ensure!(
        stopped == 0,
        "the cleaning of {} did not run in full",
        counted(stopped as u64, "partition")
    );
    Ok(())
}

fn was_stopped(partition: &Cleaned) -> bool {
    !partition.troubles.as_ref().is_ok_and(|all| all.iter().all(|trouble| !trouble.stops_it))
}

fn as_json(topic: &str, partitions: &[Cleaned]) -> Value {
    let each = partitions.iter().map(|Cleaned { index, troubles, replicas }| {
        let replicas = replicas.iter().map(|(node, removal)| {
            let done = removal.as_ref().ok();
            json!({
                "node": node,
                "removed": done.map(|it| it.removed),
                "kept": done.map(|it| it.kept),
                "start_offset": done.map(|it| it.start_offset),
                "unreached": removal.as_ref().err(),
            })
        });
        json!({
            "index": index,
            "troubles": troubles.as_deref().unwrap_or_default(),
            "failure": troubles.as_ref().err(),
            "replicas": replicas.collect::<Value>(),
        })
    });
    let is_complete = |it: &Cleaned| {
        it.troubles.as_ref().is_ok_and(Vec::is_empty)
            && it.replicas.iter().all(|(_, it)| it.is_ok())
    };
    json!({
        "topic": topic,
        "complete": partitions.iter().all(is_complete),
        "partitions": each.collect::<Value>(),
    })
}

fn print(topic: &str, partitions: &[Cleaned]) -> anyhow::Result<()> {
    let heading = ["PARTITION", "NODE", "REMOVED", "SIZE", "KEPT", "START"];
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for Cleaned { index, troubles, replicas } in partitions {
        match troubles {
            Ok(all) => notes
                .extend(all.iter().map(|it| format!("{topic}-{index}, {}: {}", it.stage, it.text))),
            Err(cause) => notes.push(format!("{topic}-{index} was not cleaned: {cause}")),
        }
        for (node, removal) in replicas {
            match removal {
                Ok(done) => rows.push(vec![
                    index.to_string(),
                    node.to_string(),
                    grouped(done.removed.records),
                    ByteSize(done.removed.bytes).to_string(),
                    grouped(done.kept.records),
                    done.start_offset.to_string(),
                ]),
                Err(cause) => notes.push(format!(
                    "{topic}-{index} on node {node} may hold these records until it catches up: {cause}"
                )),
            }
        }
    }
    say(headed_table(&heading, &[0, 1, 2, 3, 4, 5], rows))?;
    notes.iter().try_for_each(|note| say(escape(&format!("note: {note}"))))
}
