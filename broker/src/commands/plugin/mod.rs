//! `weirlog plugin`: makes, builds and tries plugins, and shows those in a cluster.

pub mod build;
mod inspect;
mod language;
mod list;
mod logs;
mod new;
mod offline;

use std::fs::File;
use std::io::Read;

use anyhow::Context;
use bytes::Bytes;
use weirlog_pipeline::file::BUILTIN_PREFIX;
use weirlog_runtime::MAX_MODULE_BYTES;

use crate::exit::usage;
use crate::node::block_on;

pub type Args = super::Connected<Action>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write a plugin's project, with a unit test, sample records and a pipeline
    New(new::Args),
    /// Build a project's plugin.wasm with its language's toolchain
    Build(build::Args),
    /// Run a module on a file, and show its verdict on each record
    Test(offline::test::Args),
    /// Measure a module's time, fuel and memory on a file
    Bench(offline::bench::Args),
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

pub fn run(Args { action, connection }: Args, json: bool) -> anyhow::Result<()> {
    let bootstrap = || connection.bootstrap();
    match action {
        Action::New(args) => new::run(args, json),
        Action::Build(args) => build::run(args, json),
        Action::Test(args) => offline::test::run(&args, json),
        Action::Bench(args) => offline::bench::run(&args, json),
        Action::List => block_on(list::run(&bootstrap()?, json)),
        Action::Inspect { module } => block_on(inspect::run(&connection, &module, json)),
        Action::Logs(args) => block_on(logs::run(&bootstrap()?, args, json)),
    }
}

/// The bytes of a bundled plugin or of a file.
fn read_module(name: &str) -> anyhow::Result<Bytes> {
    if let Some(builtin) = name.strip_prefix(BUILTIN_PREFIX) {
        let unknown =
            || usage(format!("no plugin {builtin:?} is built in; see `weirlog plugin list`"));
        return Ok(weirlog_plugins::find(builtin).ok_or_else(unknown)?.module.into());
    }
    let mut module = Vec::new();
    let read = |file: File| file.take(MAX_MODULE_BYTES as u64 + 1).read_to_end(&mut module);
    File::open(name).and_then(read).with_context(|| format!("cannot read {name:?}"))?;
    Ok(module.into())
}
