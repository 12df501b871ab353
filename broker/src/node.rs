//! Runs a broker in this process, for `serve` and `dev`.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing_subscriber::EnvFilter;
use weirlog_pipeline::file::PipelineFile;
use weirlog_server::{Config, Server};

use crate::exit::usage;
use crate::pipeline_file;
use crate::policies::WasmLoader;
use crate::terminal::note;

const LOG_VARIABLE: &str = "WEIRLOG_LOG";

/// Logs to standard error: what `WEIRLOG_LOG` asks for, else `default_filter`.
pub fn start_logging(default_filter: &str) -> anyhow::Result<()> {
    let asked = std::env::var(LOG_VARIABLE).ok().filter(|filter| !filter.is_empty());
    let filter = EnvFilter::try_new(asked.as_deref().unwrap_or(default_filter)).map_err(|cause| {
        usage(format!("{LOG_VARIABLE} is not a filter such as \"debug\" or \"warn,weirlog_log=debug\": {cause}"))
    })?;
    let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    // A log that cannot be written must not stop the broker.
    let logger = tracing_subscriber::fmt().log_internal_errors(false);
    logger.with_env_filter(filter).with_writer(io::stderr).with_ansi(coloured).init();
    Ok(())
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
