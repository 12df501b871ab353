//! The nodes of a throwaway cluster, all in this process.

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use futures_util::future::{select_all, try_join_all};
use weirlog_pipeline::file::PipelineFile;
use weirlog_records::NodeId;
use weirlog_server::{Config, Server, ServerError};

use super::FREE_ADDRESS;
use crate::node;
use crate::policies::WasmLoader;

/// Any further node is a broker only.
const MAX_VOTERS: usize = 3;

/// Running nodes. Dropping them stops them as a crash would, which their data can afford.
pub struct Nodes(Vec<Server>);

impl Nodes {
    /// Starts `count` nodes, the first on `listen` and the others on free ports of its host.
    pub async fn start(
        count: u8,
        data_dir: &Path,
        listen: &str,
        advertise: Option<&str>,
    ) -> anyhow::Result<Nodes> {
        let ids = (1..=count.into()).map(NodeId);
        let mut cluster = BTreeMap::new();
        for id in ids.clone().filter(|_| count > 1) {
            cluster.insert(id, free_address().context("cannot find a free port")?);
        }
        let host = listen.rsplit_once(':').map_or(listen, |(host, _)| host);
        // With one loader for all, each module is compiled once.
        let loader = Arc::new(WasmLoader::new(data_dir.join("cache")));
        let no_topics = PipelineFile::default();
        let starts = ids.map(|id| {
            let mut config = Config::new(data_dir.join(format!("node-{id}")));
            config.node = id;
            config.listen = if id.0 == 1 { listen.to_owned() } else { format!("{host}:0") };
            config.advertise = advertise.map(str::to_owned);
            config.cluster_listen = cluster.get(&id).cloned();
            config.voters = cluster.clone().into_iter().take(MAX_VOTERS).collect();
            node::start(config, &no_topics, loader.clone())
        });
        Ok(Nodes(try_join_all(starts).await?))
    }

    /// The first node's Kafka address.
    pub fn bootstrap(&self) -> String {
        self.0[0].address().to_string()
    }

    /// Resolves if any node can no longer work.
    pub async fn failed(&self) -> ServerError {
        select_all(self.0.iter().map(|server| Box::pin(server.failed()))).await.0
    }
}

/// Voters must know each other's ports before any listens. A connection that has just been closed
/// keeps the system from giving its port to others meanwhile, yet lets a listener ask for it.
fn free_address() -> io::Result<String> {
    let listener = TcpListener::bind(FREE_ADDRESS)?;
    let address = listener.local_addr()?;
    let _caller = TcpStream::connect(address)?;
    drop(listener.accept()?);
    Ok(address.to_string())
}
