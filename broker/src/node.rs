//! Runs a broker in this process, for `serve`, `dev` and the library.

use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use weirlog_pipeline::file::PipelineFile;
use weirlog_server::{Config, Server};

use crate::pipeline_file;
use crate::policies::WasmLoader;
use crate::terminal::note;

/// Runs a command. When this returns, every task that it started has ended.
pub fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Runtime::new().context("cannot start the program's threads")?.block_on(work)
}

/// Completes at the first SIGINT or SIGTERM. A second runs `last_act` and ends the process.
pub fn stop_signal(
    last_act: impl FnOnce() + Send + 'static,
) -> anyhow::Result<oneshot::Receiver<()>> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let (stop, stopped) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        let _ = stop.send(());
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        note("Stopped at once by a second signal.");
        last_act();
        std::process::exit(1);
    });
    Ok(stopped)
}

/// Starts a broker whose topics match `file` before it takes its first client.
pub async fn start(
    mut config: Config,
    file: &PipelineFile,
    loader: Arc<WasmLoader>,
) -> anyhow::Result<Server> {
    raise_open_file_limit();
    config.topics = file.topics.clone();
    config.modules = pipeline_file::modules(file);
    Server::start(config, loader).await.map_err(|error| {
        if error.is_config() {
            pipeline_file::refused(file, &error.to_string())
        } else {
            error.into()
        }
    })
}

/// Every segment and connection takes a descriptor, and the usual soft limit is 1,024 or less.
fn raise_open_file_limit() {
    /// macOS reports no hard limit, yet may refuse more than this.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let Some(current) = current else { return };
    let raise =
        |to: u64| setrlimit(Resource::Nofile, Rlimit { current: Some(to.max(current)), maximum });
    if let Err(cause) = raise(maximum.unwrap_or(1 << 20)).or_else(|_| raise(OPEN_MAX)) {
        tracing::warn!("the limit of {current} open files cannot be raised: {cause}");
    }
}
