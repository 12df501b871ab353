//! `weirlog serve`: runs a broker, and starts it again to mend its own files.

mod options;
mod security;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::json;
use weirlog_cluster::settings::NodeConfig;
use weirlog_pipeline::file::PipelineFile;
use weirlog_server::{Config, Server};

use self::options::{NO_HTTP, Options, Setup};
use super::topic::ignored_notes;
use crate::exit::usage;
use crate::logging::{self};
use crate::node;
use crate::policies::WasmLoader;
use crate::terminal::{note, say, say_json};

const LOG_FILTER: &str = "warn,weirlog=info,openraft=error";
/// A node whose files fail again sooner than this after it has mended them gives up.
const MENDING_INTERVAL: Duration = Duration::from_secs(10);
/// How long a thread waits for more work. Idle threads are woken in turn, so with tokio's 10 s a busy
/// node keeps all that its worst burst made, and the allocator holds over 1 MB for each.
const THREAD_IDLE_TIME: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with these options, under the same names with underscores
    #[arg(long, env = "WEIRLOG_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Apply the pipeline file even if that endangers data or order
    #[arg(long, env = "WEIRLOG_FORCE")]
    force: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let Setup { mut config, file, log_format, audit_log } =
        options::merge(args.options, args.config.as_deref())?;
    config.force = args.force;
    let threads = NodeConfig::resolve(&config.settings).map_err(usage)?.network_threads;
    logging::start(LOG_FILTER, log_format, audit_log.as_deref())?;
    // The other half of the cores is for plugins, codecs and syncs. Spare threads only wake each other.
    let half_the_cores = || available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.unwrap_or_else(half_the_cores))
        .thread_keep_alive(THREAD_IDLE_TIME)
        .enable_all()
        .build();
    runtime.context("cannot start the program's threads")?.block_on(serve(config, file, json))
}

async fn serve(config: Config, mut file: PipelineFile, json: bool) -> anyhow::Result<()> {
    let mut stop = node::stop_signal(|| ())?;
    let (id, loader) = (config.node, Arc::new(WasmLoader::new(&config.data_dir)));
    let mut mended_at = None::<Instant>;
    loop {
        // A node may wait for its quorum for ever, and has taken no write yet.
        let server = tokio::select! {
            server = node::start(config.clone(), &file, loader.clone()) => server?,
            _ = &mut stop => return Ok(()),
        };
        // It is applied once, and not over what has been changed since.
        for topic in std::mem::take(&mut file).topics {
            ignored_notes(&topic.name, &topic.settings)
                .into_iter()
                .for_each(|it| tracing::warn!("{it}"));
        }
        announce(&server, json);

        let error = tokio::select! {
            _ = &mut stop => return Ok(server.shutdown().await?),
            error = server.failed() => error,
        };
        if server.is_decommissioned() {
            note(format!(
                "Node {id} has been decommissioned, and stops. Its data folder may be deleted."
            ));
            return Ok(server.shutdown().await?);
        }
        let may_mend =
            error.is_storage() && mended_at.is_none_or(|at| at.elapsed() > MENDING_INTERVAL);
        if may_mend {
            tracing::error!("{error}; the node starts again, to mend it");
        }
        let _ = server.shutdown().await;
        anyhow::ensure!(may_mend, "the broker had to stop: {error}");
        mended_at = Some(Instant::now());
    }
}

fn announce(server: &Server, json: bool) {
    let (kafka, http) = (server.address(), server.http_address());
    // The broker runs on whether or not anyone reads this.
    let _ = if json {
        say_json(&json!({ "kafka": kafka, "http": http }))
    } else {
        let http = http.map_or(NO_HTTP.to_owned(), |http| http.to_string());
        say(format!("Weirlog is ready: kafka={kafka} http={http}"))
    };
}
