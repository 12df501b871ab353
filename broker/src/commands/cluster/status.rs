//! Prints a cluster's state.

use bytesize::ByteSize;
use serde_json::{Value, json};
use weirlog_cluster::INTERNAL_TOPICS;
use weirlog_cluster::Status;
use weirlog_records::PartitionIndex;
use weirlog_server::admin::{ClusterReport, MoveReport, NodeReport};

use crate::terminal::{counted, grouped, headed_table, ids, note, say, say_json, table};

/// How many troubled partitions a line names. The JSON has them all.
const MAX_NAMED: usize = 10;

pub fn print(report: &ClusterReport, json: bool) -> anyhow::Result<()> {
    if json {
        return say_json(&as_json(report));
    }
    let controller = report.controller.map_or("none".to_owned(), |node| format!("node {node}"));
    say(format!("Cluster {}, controller: {controller}\n", report.cluster_id))?;
    let heading = ["NODE", "ADDRESS", "RACK", "ROLE", "STATUS", "REPLICAS", "LEADERS"];
    let rows = report.nodes.iter().map(node_row);
    say(headed_table(&heading, &[0, 5, 6], rows))?;

    say(format!("\n{}", counted(report.partitions as u64, "partition")))?;
    let troubles = [
        ("under-replicated", &report.under_replicated),
        ("under minimum", &report.under_minimum),
        ("offline", &report.offline),
    ];
    let rows = troubles.map(|(trouble, partitions)| {
        vec![trouble.to_owned(), grouped(partitions.len() as u64), names(partitions)]
    });
    say(table(2, &[1], rows))?;
    if !report.moves.is_empty() {
        let moves = counted(report.moves.len() as u64, "move");
        say(format!("\n{moves} under way, {}", pace(report.throttle_bytes_per_second)))?;
        say(move_table(&report.moves))?;
    }
    if report.controller.is_none() {
        note(
            "note: this node reaches no controller, so all this may be out of date; check that a majority of the voters are running",
        );
    }
    Ok(())
}

/// A throttle in words.
pub fn pace(bytes_per_second: Option<u64>) -> String {
    bytes_per_second.map_or("with no throttle".to_owned(), |bytes| {
        format!("at up to {} a second from each node", ByteSize(bytes))
    })
}

/// One row a move.
pub fn move_table(moves: &[MoveReport]) -> String {
    let rows = moves.iter().map(|moving| {
        let progress = moving.progress.map(|copy| {
            let percent =
                (u128::from(copy.copied_offsets) * 100).checked_div(copy.total_offsets.into());
            format!("{}% of {}", percent.unwrap_or(100), ByteSize(copy.size_bytes))
        });
        vec![
            format!("{}-{}", moving.topic, moving.partition),
            format!("{} -> {}", ids(&moving.from), ids(&moving.to)),
            progress.unwrap_or_default(),
        ]
    });
    table(2, &[], rows)
}

fn state(node: &NodeReport) -> &'static str {
    match node.status {
        Some(Status::Active) => "active",
        Some(Status::Fenced) => "fenced",
        Some(Status::Stopped) => "stopped",
        None => "unregistered",
    }
}

fn node_row(node: &NodeReport) -> Vec<String> {
    let or_dash = |text: &Option<String>| text.as_deref().unwrap_or("-").to_owned();
    vec![
        node.id.to_string(),
        or_dash(&node.address),
        or_dash(&node.rack),
        if node.is_voter { "voter" } else { "broker only" }.to_owned(),
        format!("{}{}", state(node), if node.is_retiring { ", leaving" } else { "" }),
        grouped(node.replicas as u64),
        grouped(node.leaders as u64),
    ]
}

fn names(partitions: &[(String, PartitionIndex)]) -> String {
    // The internal topics have enough partitions to crowd out all others.
    let mut partitions = Vec::from_iter(partitions);
    partitions.sort_by_key(|(topic, _)| INTERNAL_TOPICS.contains(&topic.as_str()));
    let named = partitions.iter().take(MAX_NAMED).map(|(topic, index)| format!("{topic}-{index}"));
    let rest = (partitions.len() > MAX_NAMED).then(|| "...".to_owned());
    named.chain(rest).collect::<Vec<_>>().join(" ")
}

fn as_json(report: &ClusterReport) -> Value {
    let nodes = report.nodes.iter().map(|node| {
        json!({
            "id": node.id,
            "address": node.address,
            "cluster_address": node.cluster_address,
            "rack": node.rack,
            "voter": node.is_voter,
            "status": state(node),
            "leaving": node.is_retiring,
            "replicas": node.replicas,
            "leaders": node.leaders,
        })
    });
    let listed = |partitions: &[(String, PartitionIndex)]| -> Value {
        partitions
            .iter()
            .map(|(topic, index)| json!({ "topic": topic, "partition": index }))
            .collect()
    };
    json!({
        "cluster_id": report.cluster_id,
        "controller": report.controller,
        "nodes": nodes.collect::<Value>(),
        "partitions": report.partitions,
        "under_replicated": listed(&report.under_replicated),
        "under_minimum": listed(&report.under_minimum),
        "offline": listed(&report.offline),
        "moves": report.moves,
        "throttle_bytes_per_second": report.throttle_bytes_per_second,
    })
}
