//! `weirlog plugin`: lists and inspects plugins, and reads their logs.

mod inspect;
mod list;
mod logs;

use super::Connection;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the modules that the cluster holds, and the bundled plugins
    List,
    /// Check a module, and show what it is
    Inspect {
        /// A .wasm file, builtin:NAME, or the name or the start of the hash of a module in the cluster
        module: String,
    },
    /// Print what plugins have lately logged on any node, and their faults
    Logs(logs::Args),
}

pub async fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let bootstrap = &connection.bootstrap;
    match action {
        Action::List => list::run(bootstrap, json).await,
        Action::Inspect { module } => inspect::run(bootstrap, &module, json).await,
        Action::Logs(args) => logs::run(bootstrap, args, json).await,
    }
}
