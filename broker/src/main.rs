//! The `weirlog` program: the broker, and the commands that talk to one.

mod client;
mod commands;
mod exit;
mod input;
mod node;
mod pipeline_file;
mod policies;
mod terminal;

use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use crate::commands::{apply, consume, dev, log, produce, serve, topic};

/// A log broker that speaks the Kafka protocol, and validates, deduplicates and partitions records
/// with WebAssembly plugins.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try a folder's pipeline on its sample records, in a throwaway broker
    Dev(dev::Args),
    /// Run a broker
    Serve(serve::Args),
    /// Make the topics in a pipeline file match it
    Apply(apply::Args),
    /// Send the lines of a file to a topic
    Produce(produce::Args),
    /// Print a topic's records
    Consume(consume::Args),
    /// List, describe, create and delete topics
    Topic(topic::Args),
    /// Read and check a data folder's logs, without a broker
    Log(log::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Dev(args) => dev::run(args).await,
            Command::Serve(args) => serve::run(args).await,
            Command::Apply(args) => apply::run(args).await,
            Command::Produce(args) => produce::run(args).await,
            Command::Consume(args) => consume::run(args).await,
            Command::Topic(args) => topic::run(args).await,
            Command::Log(args) => log::run(args),
        }
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let runtime = tokio::runtime::Runtime::new().context("cannot start the program's threads");
    exit::status(runtime.and_then(|runtime| runtime.block_on(command.run())))
}
