//! A node's options. A flag overrides a variable, which overrides the node's TOML.

use super::security;
use crate::commands::{DEFAULT_ADDRESS, DEFAULT_HTTP_ADDRESS, address, setting};
use crate::exit::usage;
use crate::logging::Format;
use crate::pipeline_file;
use clap::ValueEnum;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use weirlog_cluster::settings::{Settings, check_node_setting};
use weirlog_pipeline::file::{Entry, PipelineFile, read_toml};
use weirlog_records::NodeId;
use weirlog_server::Config;

const DEFAULT_DATA_DIR: &str = "weirlog-data";
pub const NO_HTTP: &str = "off";
const SET_VARIABLE: &str = "WEIRLOG_SET";

/// What the flags and variables say, or what the file says.
#[derive(clap::Args, Default)]
pub struct Options {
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

/// What a node is started with.
pub struct Setup {
    pub config: Config,
    pub file: PipelineFile,
    pub log_format: Format,
    pub audit_log: Option<PathBuf>,
}

pub fn merge(given: Options, toml: Option<&Path>) -> anyhow::Result<Setup> {
    let filed = toml.map(Options::from_file).transpose()?.unwrap_or_default();
    let data_dir = given.data_dir.or(filed.data_dir).unwrap_or(DEFAULT_DATA_DIR.into());
    let http = given.http.or(filed.http).unwrap_or(DEFAULT_HTTP_ADDRESS.into());
    let mut config = Config::new(data_dir);
    config.node = given.node_id.or(filed.node_id).map_or(config.node, NodeId);
    config.listen = given.listen.or(filed.listen).unwrap_or(DEFAULT_ADDRESS.into());
    config.advertise = given.advertise.or(filed.advertise);
    config.cluster_listen = given.cluster_listen.or(filed.cluster_listen);
    config.voters = given.voters.or(filed.voters).unwrap_or_default();
    config.rack = given.rack.or(filed.rack);
    config.http = (http != NO_HTTP).then_some(http);
    config.settings =
        filed.set.into_iter().chain(settings_from_variable()?).chain(given.set).collect();
    given.security.configure(filed.security, &mut config)?;
    let file = match given.apply.or(filed.apply) {
        Some(path) => pipeline_file::read(&path).result.map_err(usage)?,
        None => PipelineFile::default(),
    };
    let log_format = given.log_format.or(filed.log_format).unwrap_or_default();
    Ok(Setup { config, file, log_format, audit_log: given.audit_log.or(filed.audit_log) })
}
