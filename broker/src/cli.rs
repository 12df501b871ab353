//! The command line: the broker, and the commands that talk to one.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    self, acl, apply, cluster, consume, dedup, dev, dlq, group, log, pipeline, plan, plugin,
    produce, quota, serve, topic, user,
};
use crate::exit;
use crate::node::block_on;
use crate::terminal::output_error;

/// A log broker that speaks the Kafka protocol, and validates, deduplicates and partitions records
/// with WebAssembly plugins.
#[derive(Parser)]
#[command(name = "weirlog", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Report as JSON
    #[arg(long, global = true, display_order = commands::SHARED_FLAGS)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Try a folder's pipeline on its sample records, in a throwaway cluster
    Dev(dev::Args),
    /// Run a broker
    Serve(Box<serve::Args>),
    /// Make the topics in a pipeline file match it
    Apply(apply::Args),
    /// Run a pipeline file over real records, change nothing, and report the difference
    Plan(plan::Args),
    /// Show a topic's pipeline and its versions, go back to one, or export one
    Pipeline(pipeline::Args),
    /// Make, build, test and inspect plugins, and read their logs
    Plugin(plugin::Args),
    /// Count, show, send and redrive a topic's dead letters
    Dlq(dlq::Args),
    /// Ask a topic's id windows
    Dedup(dedup::Args),
    /// Send the lines of a file to a topic
    Produce(produce::Args),
    /// Print a topic's records
    Consume(consume::Args),
    /// List, describe, create, alter, clean and delete topics
    Topic(topic::Args),
    /// List, describe, reset and delete consumer groups
    Group(group::Args),
    /// Show a cluster's health, rebalance it, and take nodes out
    Cluster(cluster::Args),
    /// Create, list and delete the users who log in, and change their passwords
    User(user::Args),
    /// Say what each user may do
    Acl(acl::Args),
    /// Limit how fast users and client ids produce and fetch
    Quota(quota::Args),
    /// Read and check a data folder's logs, without a broker
    Log(log::Args),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn complete(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator would panic at a closed pipe, and some shells need its tabs as they are.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "weirlog", &mut script);
    io::stdout().write_all(&script).map_err(output_error)
}

/// Runs the `weirlog` program.
pub fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    exit::status(match command {
        Command::Dev(args) => dev::run(&args, json),
        Command::Serve(args) => serve::run(*args, json),
        Command::Apply(args) => block_on(apply::run(args, json)),
        Command::Plan(args) => block_on(plan::run(args, json)),
        Command::Pipeline(args) => block_on(pipeline::run(args, json)),
        Command::Plugin(args) => plugin::run(args, json),
        Command::Dlq(args) => block_on(dlq::run(args, json)),
        Command::Dedup(args) => block_on(dedup::run(args, json)),
        Command::Produce(args) => block_on(produce::run(args, json)),
        Command::Consume(args) => block_on(consume::run(args, json)),
        Command::Topic(args) => block_on(topic::run(args, json)),
        Command::Group(args) => block_on(group::run(args, json)),
        Command::Cluster(args) => block_on(cluster::run(args, json)),
        Command::User(args) => block_on(user::run(args, json)),
        Command::Acl(args) => block_on(acl::run(args, json)),
        Command::Quota(args) => block_on(quota::run(args, json)),
        Command::Log(args) => log::run(args, json),
        Command::Completions { shell } => complete(shell),
    })
}
