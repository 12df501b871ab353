//! `weirlog plugin logs`: the last lines that the nodes have kept of each topic's plugins.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use weirlog_server::admin::{self, PluginLine, PluginLog};

use crate::client::Bootstrap;
use crate::commands::topic_name;
use crate::terminal::{escape, note, say, say_json};
use crate::{client, moment};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// The topic [default: all]
    #[arg(value_parser = topic_name)]
    topic: Option<String>,
    /// Wait for new lines
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(bootstrap: &Bootstrap, args: Args, json: bool) -> anyhow::Result<()> {
    let client = &mut client::connect(bootstrap).await?;
    let topics = match &args.topic {
        Some(topic) => vec![client::describe(client, topic).await?],
        None => client::describe_all(client).await?,
    };
    let mut printed = BTreeMap::new();
    loop {
        let mut lines = Vec::new();
        for topic in topics.iter().filter(|it| it.pipeline_version.0 > 0 || args.topic.is_some()) {
            lines.extend(admin::call(client, &PluginLog { topic: topic.name.clone() }).await?);
        }
        lines.sort_by_key(|line| line.at);
        for line in lines {
            let (place, last) = (
                Some((line.at, line.serial)),
                printed.entry((line.topic.clone(), line.node)).or_default(),
            );
            if *last < place {
                *last = place;
                print(&line, json)?;
            }
        }
        if !args.follow {
            if printed.is_empty() {
                note("No plugin has logged anything since its node started.");
            }
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn print(line: &PluginLine, json: bool) -> anyhow::Result<()> {
    let PluginLine { topic, node, at, stage, plugin, module, is_fault, text, backtrace, .. } = line;
    if json {
        return say_json(&json!({
            "at": at, "node": node, "topic": topic, "stage": stage, "plugin": plugin,
            "module": module.to_string(), "fault": is_fault, "text": text,
            "backtrace": backtrace,
        }));
    }
    let (at, kind) = (moment::show(*at), if *is_fault { "fault: " } else { "" });
    say(escape(&format!("{at} node {node} {topic} {stage} {plugin}: {kind}{text}")))?;
    backtrace.iter().try_for_each(|frame| say(escape(&format!("    at {frame}"))))
}
