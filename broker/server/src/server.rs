//! Starts and stops a node. No client is served before recovery is over, and a clean stop leaves
//! nothing to recover.

use std::error::Error;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use weirlog_cluster::settings::NodeConfig;
use weirlog_cluster::{Broker, Command, Identity};
use weirlog_dedup::IdStore;
use weirlog_pipeline::PolicyLoader;
use weirlog_quorum::Quorum;

use crate::admin::{self, Apply, Failure};
use crate::data_dir::DataDir;
use crate::node::Node;
use crate::partition::Storage;
use crate::{Config, connection, http};

/// How long a stop waits for deliveries and commits. What is left over is recovered at the next start.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// Recovery takes as long as it takes.
const START_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// A running node. Dropping it stops it as a crash would; [`Server::shutdown`] is the clean way.
pub struct Server {
    node: Arc<Node>,
    address: SocketAddr,
    http: Option<(SocketAddr, AbortOnDropHandle<()>)>,
    is_ready: Arc<AtomicBool>,
    listener: JoinHandle<()>,
    _data_dir: DataDir,
}

/// Why a node did not start.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct StartError {
    message: String,
    is_config: bool,
}

impl StartError {
    /// Whether the [`Config`] is at fault, and not the machine or the data.
    pub fn is_config(&self) -> bool {
        self.is_config
    }

    fn config(message: impl fmt::Display) -> StartError {
        StartError { message: message.to_string(), is_config: true }
    }

    fn other(message: impl fmt::Display) -> StartError {
        StartError { message: message.to_string(), is_config: false }
    }
}

/// Why a node cannot go on, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ServerError(Box<dyn Error + Send + Sync>);

impl Server {
    /// Recovers the data folder, applies the config's topics, and then takes connections.
    pub async fn start(
        config: Config,
        loader: Arc<dyn PolicyLoader>,
    ) -> Result<Server, StartError> {
        let limits = NodeConfig::resolve(&config.settings).map_err(StartError::config)?;
        let data_dir = DataDir::open(&config.data_dir).map_err(StartError::other)?;
        let (address, listener) = bind("Kafka clients", &config.listen).await?;
        let broker = advertised(config.advertise.as_deref(), address)?;
        let is_ready = Arc::new(AtomicBool::new(false));
        let mut http = None;
        if let Some(wanted) = &config.http {
            let (address, listener) = bind("HTTP", wanted).await?;
            http = Some((
                address,
                AbortOnDropHandle::new(tokio::spawn(http::serve(listener, is_ready.clone()))),
            ));
        }

        let options = weirlog_dedup::Options { memory_budget_bytes: limits.dedup_memory_bytes };
        let ids = IdStore::open(&data_dir.ids(), options).map_err(StartError::other)?;
        let storage = Storage { node: config.node, limits, disk: config.disk.clone(), ids };
        let quorum =
            Quorum::open(&data_dir.metadata(), config.node).await.map_err(StartError::other)?;
        let started = async {
            let register =
                Command::Register { node: config.node, broker, identity: new_identity()? };
            quorum
                .propose(register)
                .await
                .map_err(StartError::other)?
                .map_err(StartError::other)?;
            let settings = config.settings.clone();
            let node =
                Node::start(storage, settings, data_dir.logs(), quorum.clone(), loader).await;
            let node = node.map_err(StartError::other)?;
            node.catch_up(Instant::now() + START_PATIENCE, |_| true).await;
            if let Err(error) = apply(&node, config).await {
                node.stop().await;
                return Err(error);
            }
            Ok(node)
        };
        let node = match started.await {
            Ok(node) => node,
            Err(error) => {
                quorum.shutdown().await;
                return Err(error);
            }
        };

        tracing::info!("node {} serves {:?} on {address}", node.id, data_dir.path());
        let listener = tokio::spawn(connection::listen(node.clone(), listener));
        is_ready.store(true, Ordering::Relaxed);
        Ok(Server { node, address, http, is_ready, listener, _data_dir: data_dir })
    }

    /// Where it takes Kafka connections.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where it serves HTTP, if it does.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|(address, _)| *address)
    }

    /// Resolves if the node can no longer work, and should be shut down.
    pub async fn failed(&self) -> ServerError {
        ServerError(self.node.quorum.failed().await.into())
    }

    /// Answers the requests in hand, puts everything on disk, and lets go of the data folder.
    pub async fn shutdown(mut self) -> Result<(), ServerError> {
        let node = &self.node;
        self.is_ready.store(false, Ordering::Relaxed);
        node.draining.cancel();
        let _ = (&mut self.listener).await;

        let (view, deadline) = (node.view(), Instant::now() + STOP_PATIENCE);
        while Instant::now() < deadline
            && view.replicas().any(|replica| !replica.partition.owed().is_empty())
        {
            sleep(Duration::from_millis(10)).await;
        }
        let checkpoints =
            join_all(view.replicas().map(|replica| replica.checkpoint(node, 10 * STOP_PATIENCE)))
                .await;
        node.stop().await;
        node.quorum.shutdown().await;
        let failure = view
            .replicas()
            .zip(checkpoints)
            .find_map(|(replica, outcome)| Some((replica, outcome.err()?)));
        failure.map_or(Ok(()), |(replica, error)| {
            Err(ServerError(format!("{}: {error}", replica.name).into()))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.node.abort();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("node", &self.node.id)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

async fn bind(purpose: &str, address: &str) -> Result<(SocketAddr, TcpListener), StartError> {
    let bound = async {
        let listener = TcpListener::bind(address).await?;
        Ok((listener.local_addr()?, listener))
    };
    bound.await.map_err(|error: std::io::Error| {
        let failure = format!("cannot listen for {purpose} on {address:?}");
        match error.kind() {
            std::io::ErrorKind::AddrInUse => StartError::other(format!(
                "{failure}: the port is in use; stop what holds it, or choose another"
            )),
            std::io::ErrorKind::InvalidInput => {
                StartError::config(format!("{failure}: write it as HOST:PORT"))
            }
            _ => StartError::other(format!("{failure}: {error}")),
        }
    })
}

fn advertised(wanted: Option<&str>, bound: SocketAddr) -> Result<Broker, StartError> {
    let Some(wanted) = wanted else {
        if bound.ip().is_unspecified() {
            return Err(StartError::config(format!(
                "clients cannot be sent to {bound}; add --advertise HOST:PORT"
            )));
        }
        return Ok(Broker { host: bound.ip().to_string(), port: bound.port() });
    };
    let parts = wanted
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
    match parts {
        Some((host, port)) if !host.is_empty() && port != 0 => {
            Ok(Broker { host: host.to_owned(), port })
        }
        _ => Err(StartError::config(format!("cannot advertise {wanted:?}: write it as HOST:PORT"))),
    }
}

fn new_identity() -> Result<Identity, StartError> {
    let mut identity = Identity::default();
    let drawn = getrandom::fill(&mut identity.cluster_id)
        .and_then(|()| getrandom::fill(&mut identity.id_key));
    drawn
        .map(|()| identity)
        .map_err(|error| StartError::other(format!("cannot draw random numbers: {error}")))
}

async fn apply(node: &Arc<Node>, config: Config) -> Result<(), StartError> {
    for module in config.modules {
        node.quorum
            .store_module(admin::module_hash(&module), module)
            .await
            .map_err(StartError::other)?;
    }
    if config.topics.is_empty() {
        return Ok(());
    }
    admin::apply(node, Apply { topics: config.topics, dry_run: false }).await.map(drop).map_err(
        |failure| match failure {
            Failure::Invalid(message) => StartError::config(message),
            Failure::Failed(message) => StartError::other(message),
        },
    )
}
