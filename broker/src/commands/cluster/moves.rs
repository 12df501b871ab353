//! `rebalance` and `decommission`: each starts moves, and watches until they are over.

use std::time::Duration;

use anyhow::bail;
use serde_json::json;
use tokio::time::{Instant, sleep};
use weirlog_records::NodeId;
use weirlog_server::admin::{ClusterReport, FinishMoves, MoveReport, RemoveNode, StartMoves};

use super::status::{move_table, pace};
use super::{voters, warn_of_even_quorum};
use crate::client::Operator;
use crate::terminal::{counted, note, progress, say, say_json};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How often a wait with no progress bar says how far it is.
const REMINDER: Duration = Duration::from_secs(10);

pub async fn rebalance(
    operator: &mut Operator,
    bytes_per_second: Option<u64>,
    dry_run: bool,
    json: bool,
) -> anyhow::Result<()> {
    operator.current_status().await?;
    let moves =
        start(operator, StartMoves { leaving: None, bytes_per_second, dry_run }, json).await?;
    let mut elected = 0;
    if !dry_run {
        watch(operator, |report| Ok(report.moves.is_empty())).await?;
        elected = operator.call(&FinishMoves {}).await?;
    }
    if json {
        return say_json(
            &json!({ "dry_run": dry_run, "moves": moves, "leaders_elected": elected }),
        );
    }
    match (dry_run, moves.len(), elected) {
        (_, 0, 0) => say("The replicas are balanced: there is nothing more to move."),
        (true, ..) => Ok(()),
        (false, moved, elected) => say(format!(
            "Moved {}, and elected {}.",
            counted(moved as u64, "partition"),
            counted(elected as u64, "preferred leader")
        )),
    }
}

pub async fn decommission(
    operator: &mut Operator,
    node: NodeId,
    bytes_per_second: Option<u64>,
    json: bool,
) -> anyhow::Result<()> {
    let before = operator.current_status().await?;
    let found = before.nodes.iter().find(|known| known.id == node);
    let mut moves = Vec::new();
    if found.is_some_and(|found| found.status.is_some()) {
        let request = StartMoves { leaving: Some(node), bytes_per_second, dry_run: false };
        moves = start(operator, request, json).await?;
        // It stops once it is unregistered, and the last step comes after that.
        operator.shun(node);
        watch(operator, |report| is_empty(report, node)).await?;
        operator.call(&FinishMoves {}).await?;
    }
    if found.is_some() {
        operator.call(&RemoveNode { node }).await?;
    }
    let voters = voters(&operator.status().await?);
    if json {
        let was_member = found.is_some();
        return say_json(
            &json!({ "node": node, "was_member": was_member, "moves": moves, "voters": voters }),
        );
    }
    if found.is_none() {
        return say(format!("Node {node} is not in the cluster, so there is nothing to do."));
    }
    say(format!("Node {node} has left the cluster. Do not start it again, or it joins anew."))?;
    warn_of_even_quorum(&voters);
    Ok(())
}

fn is_empty(report: &ClusterReport, node: NodeId) -> anyhow::Result<bool> {
    let held = report.nodes.iter().find(|known| known.id == node).map_or(0, |node| node.replicas);
    if held > 0 && report.moves.is_empty() {
        let held = counted(held as u64, "replica");
        bail!(
            "node {node} still holds {held}, as its moves were changed or called off; run this again"
        );
    }
    Ok(held == 0)
}

async fn start(
    operator: &mut Operator,
    request: StartMoves,
    json: bool,
) -> anyhow::Result<Vec<MoveReport>> {
    let moves = operator.call(&request).await?;
    if !json && !moves.is_empty() {
        let verb = if request.dry_run { "Would move" } else { "Moving" };
        let (partitions, pace) =
            (counted(moves.len() as u64, "partition"), pace(request.bytes_per_second));
        say(format!("{verb} {partitions}, {pace}:\n{}", move_table(&moves)))?;
    }
    Ok(moves)
}

/// Shows progress until `is_done`. Moves take as long as their data needs, so the wait has no deadline.
async fn watch(
    operator: &mut Operator,
    is_done: impl Fn(&ClusterReport) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let bar = progress("Copying", "offsets", Some(0));
    let (mut pause, mut reminded, mut most_left) = (FIRST_PAUSE, Instant::now(), 0);
    loop {
        let report = operator.current_status().await?;
        if is_done(&report)? {
            return Ok(());
        }
        let copies = report.moves.iter().filter_map(|moving| moving.progress);
        let left: u64 = copies.map(|it| it.total_offsets.saturating_sub(it.copied_offsets)).sum();
        most_left = left.max(most_left);
        bar.set_length(most_left);
        bar.set_position(most_left - left);
        let stuck = report.moves.iter().filter(|moving| moving.progress.is_none()).count();
        if reminded.elapsed() > REMINDER && (bar.is_hidden() || stuck > 0) {
            let (moves, left) =
                (counted(report.moves.len() as u64, "move"), counted(left, "offset"));
            let trouble = match stuck {
                0 => String::new(),
                _ => {
                    format!("; {stuck} cannot go on without a leader, see `weirlog cluster status`")
                }
            };
            bar.suspend(|| note(format!("{moves} left, with {left} to copy{trouble}.")));
            reminded = Instant::now();
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
