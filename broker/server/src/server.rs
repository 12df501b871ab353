//! Starts and stops a node. No client is served before recovery is over, and a clean stop leaves
//! nothing to recover.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use weirlog_cluster::settings::NodeConfig;
use weirlog_cluster::{Command, Endpoint, Metadata, Status};
use weirlog_pipeline::PolicyLoader;
use weirlog_records::BrokerEpoch;
use weirlog_wire::peer::Peers;

use crate::data_dir::DataDir;
use crate::http::Http;
use crate::node::Node;
use crate::papers::{CleanStop, Papers};
use crate::ports::Ports;
use crate::{Config, connection, start};

/// How long a stop waits for the controller, or for deliveries. Neither is needed to lose nothing.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// A running node. Dropping it stops it as a crash would; [`Server::shutdown`] is the clean way.
pub struct Server {
    node: Arc<Node>,
    /// Each listener's name and address, the main one first.
    addresses: Vec<(Arc<str>, SocketAddr)>,
    http: Option<Http>,
    listener: Option<JoinHandle<()>>,
    epoch: BrokerEpoch,
    papers: Papers,
    data_dir: DataDir,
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

    pub(crate) fn config(message: impl fmt::Display) -> StartError {
        StartError { message: message.to_string(), is_config: true }
    }

    pub(crate) fn other(message: impl fmt::Display) -> StartError {
        StartError { message: message.to_string(), is_config: false }
    }
}

/// Why a node cannot go on, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ServerError {
    message: String,
    is_storage: bool,
}

impl ServerError {
    /// Whether one of the node's own files has failed, which to start it again may mend.
    pub fn is_storage(&self) -> bool {
        self.is_storage
    }

    fn storage(message: impl fmt::Display) -> ServerError {
        ServerError { message: message.to_string(), is_storage: true }
    }

    fn other(message: String) -> ServerError {
        ServerError { message, is_storage: false }
    }
}

impl Server {
    /// Recovers the data folder, applies the config's topics, and then takes connections. In a cluster
    /// it waits for a majority of the voters, so start a new cluster's nodes together.
    pub async fn start(
        config: Config,
        loader: Arc<dyn PolicyLoader>,
    ) -> Result<Server, StartError> {
        let limits = NodeConfig::resolve(&config.settings).map_err(StartError::config)?;
        if config.cluster_listen.is_some() == config.voters.is_empty() {
            return Err(StartError::config(
                "a node of a cluster needs both --cluster-listen and --voters",
            ));
        }
        let keys = start::cluster_keys(&config)?;
        let data_dir = DataDir::open(&config.data_dir).map_err(StartError::other)?;
        crate::node::make_room(&data_dir);
        let mut ports = Ports::bind(&config).await?;
        let http = ports.http.take().map(|port| Http::start(port, &config, &ports.endpoint));

        let papers = start::papers(&config, &data_dir)?;
        let cluster_id = Arc::new(papers.cluster_id.map_or_else(OnceLock::new, OnceLock::from));
        let peers = Peers::new(config.node, cluster_id.clone(), keys);
        let node =
            start::open(&config, limits, (&data_dir, &papers), peers, &mut ports, loader).await?;
        let epoch = BrokerEpoch::default();
        let mut server = Server {
            node: node.clone(),
            addresses: ports.kafka.iter().map(|port| (port.name.clone(), port.address)).collect(),
            http,
            listener: None,
            epoch,
            papers,
            data_dir,
        };
        if let Err(error) = server.join(ports.endpoint, &cluster_id, config).await {
            node.stop().await;
            node.quorum.shutdown().await;
            return Err(error);
        }
        for port in &ports.kafka {
            let (path, address, security) = (server.data_dir.path(), port.address, port.security);
            tracing::info!("node {} serves {path:?} on {address} ({security})", node.id);
        }
        server.http.iter().for_each(|http| http.open(&node));
        server.listener = Some(tokio::spawn(connection::listen(node, ports.kafka)));
        Ok(server)
    }

    async fn join(
        &mut self,
        endpoint: Endpoint,
        cluster_id: &OnceLock<[u8; 16]>,
        config: Config,
    ) -> Result<(), StartError> {
        self.epoch = start::register(&self.node, endpoint, &self.papers).await?;
        let joined = self.node.quorum.metadata().identity().cluster_id;
        let is_new = cluster_id.set(joined).is_ok();
        if is_new {
            self.papers.cluster_id = Some(joined);
            self.papers.write(self.data_dir.path()).map_err(StartError::other)?;
        }
        if self.papers.cluster_id != Some(joined) {
            let dir = self.data_dir.path();
            return Err(StartError::other(format!(
                "metadata.redb is missing from {dir:?}, or is another cluster's; restore it"
            )));
        }
        tokio::select! {
            outcome = start::take_up_work(&self.node, self.epoch, config) => outcome,
            error = self.failed() => Err(StartError::other(error)),
        }
    }

    /// Where it takes Kafka connections.
    pub fn address(&self) -> SocketAddr {
        self.addresses[0].1
    }

    /// The same for the listener of this name.
    pub fn address_of(&self, listener: &str) -> Option<SocketAddr> {
        self.addresses.iter().find(|(name, _)| **name == *listener).map(|(_, address)| *address)
    }

    /// Where it serves HTTP, if it does.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|http| http.address)
    }

    /// Resolves if the node can no longer work, or is no longer part of its cluster, and should be shut down.
    pub async fn failed(&self) -> ServerError {
        let (node, mut metadata) = (&self.node, self.node.quorum.watch());
        let has_replaced = |image: &Metadata| {
            image.brokers().get(&node.id).map(|broker| broker.epoch != self.epoch)
        };
        let ousted = metadata.wait_for(|image| has_replaced(image) != Some(false));
        tokio::select! {
            error = node.quorum.failed() => ServerError::storage(error),
            damage = node.ids_damaged() => ServerError::storage(damage),
            Ok(image) = ousted => ServerError::other(match has_replaced(&image) {
                None => format!("node {} has been decommissioned", node.id),
                Some(_) => format!("another process has registered as node {}", node.id),
            }),
        }
    }

    /// Whether it has been decommissioned. [`Server::failed`] then resolves, though nothing is wrong.
    pub fn is_decommissioned(&self) -> bool {
        !self.node.quorum.metadata().brokers().contains_key(&self.node.id)
    }

    /// Hands its leaderships over, answers the requests in hand, puts everything on disk, and lets go
    /// of the data folder.
    pub async fn shutdown(mut self) -> Result<(), ServerError> {
        let node = &self.node.clone();
        self.http.iter().for_each(Http::close);
        let _ = timeout(STOP_PATIENCE, self.hand_over()).await;
        node.draining.cancel();
        if let Some(listener) = self.listener.take() {
            let _ = listener.await;
        }

        let (view, deadline) = (node.view(), Instant::now() + STOP_PATIENCE);
        while Instant::now() < deadline
            && view.replicas().any(|replica| !replica.partition.destinations().is_empty())
        {
            sleep(Duration::from_millis(10)).await;
        }
        join_all(view.replicas().map(|replica| replica.last_checkpoint(node))).await;
        let is_clean = node.stop().await;
        node.quorum.shutdown().await;
        if let Some(http) = self.http.take() {
            http.stop().await;
        }
        if !is_clean {
            return Err(ServerError::storage(
                "some partitions are offline or could not be synced; see the log",
            ));
        }
        let mut note_clean_stop = || {
            let folders = node.storage.disk.list(&self.data_dir.logs())?.len();
            self.papers.clean_stop = Some(CleanStop { epoch: self.epoch, folders });
            self.papers.write(self.data_dir.path())
        };
        note_clean_stop().map_err(ServerError::storage)
    }

    /// Has other nodes take over before this one stops answering, so that no client waits for a timeout.
    async fn hand_over(&self) {
        let node = &self.node;
        if node
            .quorum
            .metadata()
            .brokers()
            .iter()
            .any(|(id, broker)| *id != node.id && broker.is_active())
        {
            node.quorum.hand_over().await;
            let _ = node
                .propose(Command::SetStatus {
                    node: node.id,
                    epoch: self.epoch,
                    status: Status::Stopped,
                })
                .await;
            node.catch_up_everywhere(Vec::new(), STOP_PATIENCE / 3).await;
        }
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
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
