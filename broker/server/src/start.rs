//! How a node starts: it joins the quorum, registers, recovers its partitions, is let in by the
//! controller, and only then serves clients.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use weirlog_cluster::groups::Groups;
use weirlog_cluster::settings::NodeConfig;
use weirlog_cluster::transactions::Transactions;
use weirlog_cluster::{Command, Endpoint, Identity, Outcome, Registration};
use weirlog_dedup::IdStore;
use weirlog_pipeline::PolicyLoader;
use weirlog_quorum::{Cluster, Error as QuorumError, Quorum};
use weirlog_records::BrokerEpoch;
use weirlog_wire::peer::{ClusterKeys, Lane, MIN_SECRET_BYTES, Peers};

use crate::access::{self, Caller};
use crate::admin::{self, Apply, Failure, Manner};
use crate::data_dir::DataDir;
use crate::node::{Node, Parts, ProposeError, View};
use crate::papers::Papers;
use crate::partition::Storage;
use crate::peers::{self, Ping, Question, RaftTransport};
use crate::ports::Ports;
use crate::{Config, StartError, coordinator};

/// Recovery takes as long as it takes.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a new cluster's first topics wait for every voter, so as to get their full replication.
const VOTER_PATIENCE: Duration = Duration::from_secs(5);
/// How long another process may seem to be running under this node's id. A dead one is fenced sooner.
const RIVAL_PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(100);
const REMINDER: Duration = Duration::from_secs(3);

pub(crate) fn random<const N: usize>() -> Result<[u8; N], StartError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| StartError::other(format!("cannot draw random numbers: {error}")))?;
    Ok(bytes)
}

/// Reads the data folder's papers, or makes new ones if it holds no logs.
pub(crate) fn papers(config: &Config, data_dir: &DataDir) -> Result<Papers, StartError> {
    let found = Papers::read(data_dir.path()).map_err(StartError::other)?;
    let folders = match config.disk.list(&data_dir.logs()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            return Err(StartError::other(format!("cannot read {:?}: {cause}", data_dir.logs())));
        }
        folders => folders,
    };
    if let (Some(mut papers), Ok(folders)) = (found, folders) {
        papers.clean_stop.take_if(|stop| stop.folders != folders.len());
        return Ok(papers);
    }
    let papers = Papers {
        storage: u64::from_le_bytes(random()?),
        clean_stop: None,
        ..found.unwrap_or_default()
    };
    papers.write(data_dir.path()).map_err(StartError::other)?;
    let created = config
        .disk
        .create_dir(&data_dir.logs())
        .and_then(|()| config.disk.sync_dir(data_dir.path()));
    created.map_err(|cause| {
        StartError::other(format!("cannot create {:?}: {cause}", data_dir.logs()))
    })?;
    Ok(papers)
}

/// What it proves itself to other nodes with, if anything.
pub(crate) fn cluster_keys(config: &Config) -> Result<Option<ClusterKeys>, StartError> {
    if !config.cluster_secrets.is_empty() {
        let short = || {
            StartError::config(format!(
                "a cluster secret has at least {MIN_SECRET_BYTES} characters; make one with `openssl rand -hex 32`"
            ))
        };
        return ClusterKeys::new(&config.cluster_secrets).map(Some).ok_or_else(short);
    }
    if config.cluster_listen.is_some() && !config.superusers.is_empty() {
        return Err(StartError::config(
            "whoever reaches the cluster port could pass for a node, and so ignore every ACL; add --cluster-secret-file",
        ));
    }
    Ok(None)
}

/// Opens the node's files, and has it answer other nodes.
pub(crate) async fn open(
    config: &Config,
    limits: NodeConfig,
    (data_dir, papers): (&DataDir, &Papers),
    peers: Peers,
    ports: &mut Ports,
    loader: Arc<dyn PolicyLoader>,
) -> Result<Arc<Node>, StartError> {
    let options = weirlog_dedup::Options { memory_budget_bytes: limits.dedup_memory_bytes };
    let ids = IdStore::open(&data_dir.ids(), options).map_err(StartError::other)?;
    let incarnation = u64::from_le_bytes(random()?);
    let cluster = ports.cluster.take();
    let address = cluster.as_ref().map(|(address, _)| address.clone());
    let quorum = open_quorum(config, (data_dir, papers), address, &peers).await?;
    let node = Node::start(Parts {
        storage: Storage::new(config.node, limits, config.disk.clone(), ids),
        settings: config.settings.clone(),
        logs_dir: data_dir.logs(),
        reserve: data_dir.reserve(),
        quorum,
        peers: peers.clone(),
        loader,
        incarnation,
        superusers: config.superusers.clone(),
        certificates: ports.certificates.clone(),
    });
    if let Some((_, listener)) = cluster {
        let on = node.clone();
        let answer = move |from, kind, payload| peers::dispatch(on.clone(), from, kind, payload);
        let on = node.clone();
        let refused = move |host, why: &str| on.note_failed_login(host, "cluster port", None, why);
        node.spawn(async move { peers.serve(listener, answer, refused).await });
    }
    Ok(node)
}

/// A damaged file is set aside if there are other voters, from which a new one gets it all again.
async fn open_quorum(
    config: &Config,
    (data_dir, papers): (&DataDir, &Papers),
    address: Option<String>,
    peers: &Peers,
) -> Result<Quorum, StartError> {
    let (path, has_others) =
        (data_dir.metadata(), config.voters.keys().any(|it| *it != config.node));
    check_not_foreign(config, peers).await?;
    let cluster = address.map(|address| Cluster {
        address,
        voters: config.voters.clone(),
        is_founded: papers.cluster_id.is_some() && has_others,
        transport: Arc::new(RaftTransport(peers.clone())),
    });
    let open = async || match cluster.clone() {
        Some(cluster) => Quorum::open_in(&path, config.node, cluster).await,
        None => Quorum::open(&path, config.node).await,
    };
    match open().await {
        Err(damage @ QuorumError::Damaged { .. }) if has_others => {
            let aside = path.with_added_extension("damaged");
            tracing::error!("{damage}; it is kept as {aside:?}, and copied from the other voters");
            std::fs::rename(&path, &aside)
                .map_err(|cause| StartError::other(format!("cannot move {path:?}: {cause}")))?;
            open().await.map_err(StartError::other)
        }
        Err(damage @ QuorumError::Damaged { .. }) => Err(StartError::other(format!(
            "{damage}; no other node has a copy, so restore a backup"
        ))),
        outcome => outcome.map_err(StartError::other),
    }
}

/// Refuses to start if most of the other voters answer as another cluster.
async fn check_not_foreign(config: &Config, peers: &Peers) -> Result<(), StartError> {
    let ping = peers::encode(&Ping { is_active: false });
    let others = config.voters.iter().filter(|(id, _)| **id != config.node);
    let calls = others.map(|(id, address)| {
        peers.call(*id, address, Lane::Control, Ping::KIND, ping.clone(), 10 * RETRY)
    });
    let answers = join_all(calls).await;
    let foreign: Vec<_> = answers
        .iter()
        .filter_map(|answer| answer.as_ref().err().filter(|error| error.is_foreign()))
        .collect();
    match foreign.first() {
        Some(error) if foreign.len() * 2 > answers.len() => Err(StartError::other(format!(
            "{error}; check --voters and the cluster secret, or start with an empty --data-dir"
        ))),
        _ => Ok(()),
    }
}

/// Registers the node. It waits for a quorum for as long as that takes.
pub(crate) async fn register(
    node: &Node,
    endpoint: Endpoint,
    papers: &Papers,
) -> Result<BrokerEpoch, StartError> {
    let registration = Registration {
        node: node.id,
        endpoint,
        incarnation: node.incarnation,
        storage: papers.storage,
        stopped_cleanly: papers.clean_stop.map(|stop| stop.epoch),
        identity: Identity { cluster_id: random()?, id_key: random()? },
    };
    let (mut reminded_at, mut refused_at) = (Instant::now(), None);
    loop {
        let outcome = tokio::select! {
            outcome = node.propose(Command::Register(registration.clone())) => outcome,
            error = node.quorum.failed() => return Err(StartError::other(error)),
        };
        match outcome {
            Ok(Outcome::Registered(epoch)) => return Ok(epoch),
            Ok(other) => unreachable!("a registration was answered with {other:?}"),
            Err(ProposeError::Refused(refusal))
                if refused_at.get_or_insert_with(Instant::now).elapsed() > RIVAL_PATIENCE =>
            {
                return Err(StartError::other(refusal));
            }
            Err(error) if reminded_at.elapsed() > REMINDER => {
                tracing::warn!("node {} is waiting for a majority of the voters: {error}", node.id);
                reminded_at = Instant::now();
            }
            Err(_) => sleep(RETRY).await,
        }
    }
}

/// Opens the partitions, waits to be let in, and applies the config's topics.
pub(crate) async fn take_up_work(
    node: &Arc<Node>,
    epoch: BrokerEpoch,
    config: Config,
) -> Result<(), StartError> {
    node.share_defaults().await.map_err(StartError::other)?;
    node.begin(epoch).await.map_err(StartError::other)?;
    node.spawn(coordinator::run::<Groups>(node.clone()));
    node.spawn(coordinator::run::<Transactions>(node.clone()));
    let forever = Instant::now() + RECOVERY_PATIENCE;
    node.catch_up(forever, |_| true).await;
    node.recovered.send_replace(true);
    let is_active =
        |view: &View, id| view.metadata.brokers().get(id).is_some_and(|broker| broker.is_active());
    node.view_when(forever, |view| is_active(view, &node.id)).await;

    // An election that waits for this node alone is over in a moment, and clients need not see it.
    let is_settled = |view: &View| {
        let is_electing = |id| {
            view.metadata
                .assignment(id)
                .is_some_and(|held| held.leader.is_none() && held.replicas == [node.id])
        };
        let has_voters = config.voters.keys().all(|id| is_active(view, id))
            || view.metadata.topics().next().is_some();
        has_voters && !view.replicas().any(|replica| is_electing(replica.partition.id()))
    };
    node.view_when(Instant::now() + VOTER_PATIENCE, is_settled).await;

    access::enrol_superuser(node, &config).await?;
    for module in config.modules {
        node.quorum
            .store_module(admin::module_hash(&module), module)
            .await
            .map_err(StartError::other)?;
    }
    if config.topics.is_empty() {
        return Ok(());
    }
    let manner = Manner {
        force: config.force,
        by: format!("node {} at its start", node.id),
        ..Manner::default()
    };
    let apply = Apply { topics: config.topics, manner };
    admin::apply(&Caller::itself(node.clone()), apply).await.map(drop).map_err(|failure| {
        match failure {
            Failure::Invalid(message) => StartError::config(message),
            Failure::Failed(message) | Failure::Denied(message) => StartError::other(message),
        }
    })
}
