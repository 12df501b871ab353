//! What a node is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use weirlog_cluster::settings::Settings;
use weirlog_log::disk::{Disk, OsDisk};
use weirlog_pipeline::TopicSpec;
use weirlog_records::NodeId;

/// What a node is started with. Begin with [`Config::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// This node's id.
    pub node: NodeId,
    /// Where it keeps its data. The folder is created if need be.
    pub data_dir: PathBuf,
    /// The `HOST:PORT` that it takes Kafka connections on. Port 0 picks a free one.
    pub listen: String,
    /// The `HOST:PORT` that clients are told to use: by default, the one that it listens on.
    pub advertise: Option<String>,
    /// The `HOST:PORT` of its HTTP server, if it has one.
    pub http: Option<String>,
    /// The `HOST:PORT` that it takes other nodes' connections on, if it is part of a cluster.
    pub cluster_listen: Option<String>,
    /// Where the cluster's voters take those connections. A node that is not among them is a broker only.
    pub voters: BTreeMap<NodeId, String>,
    /// Its failure domain.
    pub rack: Option<String>,
    /// Broker settings, under Kafka's names.
    pub settings: Settings,
    /// Topics to apply before the first client is served, so that no record can slip past a pipeline.
    pub topics: Vec<TopicSpec>,
    /// Whether `topics` are applied even if that endangers data or order.
    pub force: bool,
    /// The modules that `topics` name.
    pub modules: Vec<Bytes>,
    /// The disk that holds the partitions. Tests put one here that fails on demand.
    #[doc(hidden)]
    pub disk: Arc<dyn Disk>,
}

impl Config {
    /// Node 1, on a free loopback port, with no HTTP server.
    pub fn new(data_dir: impl Into<PathBuf>) -> Config {
        Config {
            node: NodeId(1),
            data_dir: data_dir.into(),
            listen: "127.0.0.1:0".to_owned(),
            advertise: None,
            http: None,
            cluster_listen: None,
            voters: BTreeMap::new(),
            rack: None,
            settings: Settings::new(),
            topics: Vec::new(),
            force: false,
            modules: Vec::new(),
            disk: Arc::new(OsDisk),
        }
    }
}
