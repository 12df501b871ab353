//! `weirlog cluster`: shows a cluster's health, and changes its nodes. The cluster does the moving, so
//! a command that is interrupted can be run again.

mod moves;
mod status;

use serde_json::json;
use weirlog_records::NodeId;
use weirlog_server::admin::{ClusterReport, SetVoter};

use super::rate;
use crate::client::Operator;
use crate::terminal::{counted, ids, note, say, say_json};

pub type Args = super::Patient<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the nodes, the partitions that are short of replicas, and the moves under way
    Status,
    /// Even out replicas and leaders over the nodes, and wait until that is done
    Rebalance {
        #[command(flatten)]
        throttle: Throttle,
        /// Show the moves, and start none
        #[arg(long)]
        dry_run: bool,
    },
    /// Move everything off a node, running or dead, and take it out of the cluster
    Decommission {
        /// The node's id
        #[arg(value_parser = node_id)]
        node: NodeId,
        #[command(flatten)]
        throttle: Throttle,
    },
    /// Change which nodes vote in the metadata quorum
    #[command(subcommand)]
    Voter(Voter),
}

#[derive(clap::Subcommand)]
pub enum Voter {
    /// Give a running node a vote
    Add {
        /// The node's id
        #[arg(value_parser = node_id)]
        node: NodeId,
    },
    /// Make a voter a broker only
    Remove {
        /// The node's id
        #[arg(value_parser = node_id)]
        node: NodeId,
    },
}

#[derive(clap::Args)]
pub struct Throttle {
    /// How much each node may send a second for moves, or "off"
    // The full path keeps clap from reading the `Option` as a flag that may be left out.
    #[arg(long = "throttle", value_name = "SIZE", default_value = "50MiB", value_parser = rate)]
    bytes_per_second: std::option::Option<u64>,
}

fn node_id(text: &str) -> Result<NodeId, String> {
    let id = text.parse().ok().filter(|id| *id >= 0).map(NodeId);
    id.ok_or_else(|| "give a node's id, as `weirlog cluster status` shows it".to_owned())
}

pub async fn run(Args { action, patience, connection }: Args, json: bool) -> anyhow::Result<()> {
    let operator = &mut Operator::open(&connection.bootstrap()?, patience.timeout).await?;
    match action {
        Action::Status => status::print(&operator.status().await?, json),
        Action::Rebalance { throttle, dry_run } => {
            moves::rebalance(operator, throttle.bytes_per_second, dry_run, json).await
        }
        Action::Decommission { node, throttle } => {
            moves::decommission(operator, node, throttle.bytes_per_second, json).await
        }
        Action::Voter(Voter::Add { node }) => set_voter(operator, node, true, json).await,
        Action::Voter(Voter::Remove { node }) => set_voter(operator, node, false, json).await,
    }
}

async fn set_voter(
    operator: &mut Operator,
    node: NodeId,
    is_voter: bool,
    json: bool,
) -> anyhow::Result<()> {
    operator.call(&SetVoter { node, is_voter }).await?;
    let voters = voters(&operator.status().await?);
    if json {
        return say_json(&json!({ "voters": voters }));
    }
    let role = if is_voter { "a voter" } else { "a broker only" };
    say(format!("Node {node} is {role}. The voters are {}.", ids(&voters)))?;
    if !is_voter {
        note(format!(
            "note: take node {node} out of its own --voters, or it votes again when it restarts"
        ));
    }
    warn_of_even_quorum(&voters);
    Ok(())
}

fn voters(report: &ClusterReport) -> Vec<NodeId> {
    report.nodes.iter().filter(|node| node.is_voter).map(|node| node.id).collect()
}

fn warn_of_even_quorum(voters: &[NodeId]) {
    let count = voters.len() as u64;
    if count > 0 && count.is_multiple_of(2) {
        note(format!(
            "note: {count} voters survive no more failures than {}; `weirlog cluster voter` changes them",
            counted(count - 1, "voter")
        ));
    }
}
