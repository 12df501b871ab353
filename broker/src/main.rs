//! The `weirlog` program: the broker, and the commands that talk to one.

mod client;
mod commands;
mod exit;
mod input;
mod moment;
mod node;
mod pipeline_file;
mod policies;
mod terminal;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use crate::commands::{
    apply, cluster, consume, dedup, dev, dlq, group, log, pipeline, plan, plugin, produce, serve,
    topic,
};

/// A request makes many small allocations, and with the system's allocator costs a sixth more.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A log broker that speaks the Kafka protocol, and validates, deduplicates and partitions records
/// with WebAssembly plugins.
#[derive(Parser)]
#[command(version)]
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
    Serve(serve::Args),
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
    /// List, describe, create, alter and delete topics
    Topic(topic::Args),
    /// List, describe, reset and delete consumer groups
    Group(group::Args),
    /// Show a cluster's health, rebalance it, and take nodes out
    Cluster(cluster::Args),
    /// Read and check a data folder's logs, without a broker
    Log(log::Args),
}

/// Runs a command. When this returns, every task that it started has ended.
fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Runtime::new().context("cannot start the program's threads")?.block_on(work)
}

fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    exit::status(match command {
        Command::Dev(args) => dev::run(&args, json),
        Command::Serve(args) => serve::run(args, json),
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
        Command::Log(args) => log::run(args, json),
    })
}
