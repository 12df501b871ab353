//! `weirlog serve`: runs a broker. A flag overrides a variable, which overrides the node's TOML.

mod security;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::ValueEnum;
use serde_json::json;
use weirlog_cluster::settings::{NodeConfig, Settings, check_node_setting};
use weirlog_pipeline::file::{Entry, PipelineFile, read_toml};
use weirlog_records::NodeId;
use weirlog_server::{Config, Server};

use super::topic::ignored_notes;
use super::{DEFAULT_ADDRESS, DEFAULT_HTTP_ADDRESS, address, setting};
use crate::exit::usage;
use crate::logging::{self, Format};
use crate::policies::WasmLoader;
use crate::terminal::{note, say, say_json};
use crate::{node, pipeline_file};

const DEFAULT_DATA_DIR: &str = "weirlog-data";
const NO_HTTP: &str = "off";
const SET_VARIABLE: &str = "WEIRLOG_SET";
const LOG_FILTER: &str = "warn,weirlog=info,openraft=error";
/// A node whose files fail again sooner than this after it has mended them gives up.
const MENDING_INTERVAL: Duration = Duration::from_secs(10);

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

/// What the flags and variables say, or what the file says.
#[derive(clap::Args, Default)]
struct Options {
    /// Where the data is kept [default: weirlog-data]
    #[arg(long, env = "WEIRLOG_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where Kafka clients connect; port 0 takes a free one [default: 127.0.0.1:9092]
    #[arg(long, env = "WEIRLOG_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    listen: Option<String>,
    /// The address that clients are told to use [default: the one listened on]
    #[arg(long, env = "WEIRLOG_ADVERTISE", value_name = "HOST:PORT", value_parser = address)]
    advertise: Option<String>,
    /// Where the console, /metrics, /api, /healthz and /readyz are served, or "off" [default: 127.0.0.1:9644]
    #[arg(long, env = "WEIRLOG_HTTP", value_name = "HOST:PORT", value_parser = http_address)]
    http: Option<String>,
    /// A pipeline file to apply before the first client is served
    #[arg(long, env = "WEIRLOG_APPLY", value_name = "FILE")]
    apply: Option<PathBuf>,
    /// This node's id [default: 1]
    #[arg(long, env = "WEIRLOG_NODE_ID", value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    node_id: Option<i32>,
    /// Where other nodes connect, in a cluster
    #[arg(long, env = "WEIRLOG_CLUSTER_LISTEN", value_name = "HOST:PORT", value_parser = address)]
    cluster_listen: Option<String>,
    /// The cluster's voters; a node that is not among them is a broker only
    #[arg(long, env = "WEIRLOG_VOTERS", value_name = "ID@HOST:PORT,...", value_parser = voters)]
    voters: Option<BTreeMap<NodeId, String>>,
    /// This node's failure domain; a partition's replicas are spread over as many as possible
    #[arg(long, env = "WEIRLOG_RACK", value_name = "NAME")]
    rack: Option<String>,
    /// A broker setting, under Kafka's name; may be repeated [env: WEIRLOG_SET, joined by ";"]
    #[arg(long, value_name = "NAME=VALUE", value_parser = node_setting)]
    set: Vec<(String, String)>,
    /// How the log on standard error is written [default: text]
    #[arg(long, env = "WEIRLOG_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<Format>,
    /// Append logins, denials and changes to this file as JSON, and not to the log
    #[arg(long, env = "WEIRLOG_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,
    #[command(flatten)]
    security: security::Options,
}

fn http_address(text: &str) -> Result<String, String> {
    if text == NO_HTTP { Ok(text.to_owned()) } else { address(text) }
}

fn voters(text: &str) -> Result<BTreeMap<NodeId, String>, String> {
    let mut voters = BTreeMap::new();
    for voter in text.split(',').map(str::trim) {
        let parts = voter
            .split_once('@')
            .and_then(|(id, at)| Some((id.parse().ok().filter(|id| *id >= 0)?, at)));
        let (id, at) =
            parts.ok_or_else(|| format!("{voter:?} is not a voter; write it as ID@HOST:PORT"))?;
        if voters.insert(NodeId(id), address(at)?).is_some() {
            return Err(format!("node {id} is listed twice"));
        }
    }
    Ok(voters)
}

fn node_setting(text: &str) -> Result<(String, String), String> {
    setting(text, check_node_setting)
}

impl Options {
    /// Paths in the file are relative to it.
    fn from_file(path: &Path) -> anyhow::Result<Options> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let read = |root: &Entry<'_>| {
            let keys = [
                "data_dir",
                "listen",
                "advertise",
                "http",
                "apply",
                "node_id",
                "cluster_listen",
                "voters",
                "rack",
                "set",
                "log_format",
                "audit_log",
            ];
            root.allow(&[&keys[..], &security::Options::KEYS].concat());
            let path = |key| Some(folder.join(root.get(key)?.text()?));
            let parsed = |key, parse: fn(&str) -> Result<String, String>| {
                root.get(key).and_then(|entry| entry.check(parse(entry.text()?)))
            };
            let check = |name: &str, value: &str| {
                check_node_setting(name, value).map_err(|error| error.to_string())
            };
            Options {
                data_dir: path("data_dir"),
                listen: parsed("listen", address),
                advertise: parsed("advertise", address),
                http: parsed("http", http_address),
                apply: path("apply"),
                node_id: root.get("node_id").and_then(|id| id.integer(0..=i32::MAX)),
                cluster_listen: parsed("cluster_listen", address),
                voters: root.get("voters").and_then(|entry| entry.check(voters(entry.text()?))),
                rack: parsed("rack", |name| Ok(name.to_owned())),
                set: root.get("set").iter().flat_map(|table| table.settings(&check)).collect(),
                log_format: root.get("log_format").and_then(|entry| {
                    entry.check(
                        Format::from_str(entry.text()?, false)
                            .or(Err("it is \"text\" or \"json\"")),
                    )
                }),
                audit_log: path("audit_log"),
                security: security::Options::from_table(root, folder),
            }
        };
        read_toml(path, read).map_err(usage)
    }
}

/// Read apart from `--set`, so that a flag overrides one of the variable's settings and not all.
fn settings_from_variable() -> anyhow::Result<Settings> {
    let text = std::env::var_os(SET_VARIABLE).unwrap_or_default();
    (text.to_string_lossy().split([';', '\n']))
        .filter(|part| !part.trim().is_empty())
        .map(|part| node_setting(part).map_err(|cause| usage(format!("{SET_VARIABLE}: {cause}"))))
        .collect()
}

pub fn run(args: Args, json: bool) -> anyhow::Result<()> {
    let given = args.options;
    let filed = args.config.as_deref().map(Options::from_file).transpose()?.unwrap_or_default();
    let data_dir = given.data_dir.or(filed.data_dir).unwrap_or(DEFAULT_DATA_DIR.into());
    let http = given.http.or(filed.http).unwrap_or(DEFAULT_HTTP_ADDRESS.into());
    let mut config = Config::new(data_dir);
    config.node = given.node_id.or(filed.node_id).map_or(config.node, NodeId);
    config.listen = given.listen.or(filed.listen).unwrap_or(DEFAULT_ADDRESS.into());
    config.advertise = given.advertise.or(filed.advertise);
    config.cluster_listen = given.cluster_listen.or(filed.cluster_listen);
    config.voters = given.voters.or(filed.voters).unwrap_or_default();
    config.force = args.force;
    config.rack = given.rack.or(filed.rack);
    config.http = (http != NO_HTTP).then_some(http);
    config.settings =
        filed.set.into_iter().chain(settings_from_variable()?).chain(given.set).collect();
    given.security.configure(filed.security, &mut config)?;
    let file = match given.apply.or(filed.apply) {
        Some(path) => pipeline_file::read(&path).result.map_err(usage)?,
        None => PipelineFile::default(),
    };

    let threads = NodeConfig::resolve(&config.settings).map_err(usage)?.network_threads;
    let format = given.log_format.or(filed.log_format).unwrap_or_default();
    logging::start(LOG_FILTER, format, given.audit_log.or(filed.audit_log).as_deref())?;
    // The other half of the cores is for plugins, codecs and syncs. Spare threads only wake each other.
    let half_the_cores = || available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        builder.worker_threads(threads.unwrap_or_else(half_the_cores)).enable_all().build();
    runtime.context("cannot start the program's threads")?.block_on(serve(config, file, json))
}

async fn serve(config: Config, mut file: PipelineFile, json: bool) -> anyhow::Result<()> {
    let mut stop = node::stop_signal(|| ())?;
    let (id, loader) = (config.node, Arc::new(WasmLoader::new(config.data_dir.join("cache"))));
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
