//! The nodes of a throwaway cluster, all in this process.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use futures_util::future::{select_all, try_join_all};
use weirlog_pipeline::file::PipelineFile;
use weirlog_records::NodeId;
use weirlog_server::{Config, Server, ServerError};

use super::{Args, FREE_ADDRESS, address_like};
use crate::commands::{DEFAULT_ADDRESS, DEFAULT_HTTP_ADDRESS};
use crate::policies::WasmLoader;
use crate::terminal::note;
use crate::{logging, node};

/// Any further node is a broker only.
const MAX_VOTERS: usize = 3;

/// Running nodes. Dropping them stops them as a crash would, which their data can afford.
pub struct Nodes(Vec<Server>);

impl Nodes {
    /// Starts the nodes, the first where it was asked for and the others on free ports of its host.
    pub async fn start(args: &Args, data_dir: &Path) -> anyhow::Result<Nodes> {
        let listen =
            args.listen.as_deref().unwrap_or_else(|| address_like(DEFAULT_ADDRESS, args.once));
        if args.listen.is_none() && !args.once && listen != DEFAULT_ADDRESS {
            note(format!("{DEFAULT_ADDRESS} is taken, so the first node listens on a free port."));
        }
        let count = args.node_count();
        let ids = (1..=count.into()).map(NodeId);
        let mut cluster = BTreeMap::new();
        for id in ids.clone().filter(|_| count > 1) {
            cluster.insert(id, free_address().context("cannot find a free port")?);
        }
        let host = listen.rsplit_once(':').map_or(listen, |(host, _)| host);
        // With one loader for all, each module is compiled once.
        let loader = Arc::new(WasmLoader::new(data_dir));
        let no_topics = PipelineFile::default();
        let starts = ids.map(|id| {
            let mut config = Config::new(data_dir.join(format!("node-{id}")));
            config.node = id;
            config.listen = if id.0 == 1 { listen.to_owned() } else { format!("{host}:0") };
            config.advertise = args.advertise.clone();
            config.allow_unauthenticated = args.allow_unauthenticated;
            config.http = (id.0 == 1 && !args.once)
                .then(|| address_like(DEFAULT_HTTP_ADDRESS, false).to_owned());
            config.cluster_listen = cluster.get(&id).cloned();
            config.voters = cluster.clone().into_iter().take(MAX_VOTERS).collect();
            node::start(config, &no_topics, loader.clone())
        });
        Ok(Nodes(try_join_all(starts).await?))
    }

    /// Where the first node takes Kafka clients, and where it serves HTTP if it does.
    pub fn addresses(&self) -> (SocketAddr, Option<SocketAddr>) {
        (self.0[0].address(), self.0[0].http_address())
    }

    /// Resolves if any node can no longer work.
    pub async fn failed(&self) -> ServerError {
        select_all(self.0.iter().map(|server| Box::pin(server.failed()))).await.0
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        // Their tasks now end in any order, and the later ones would report the earlier as failures.
        logging::end();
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
