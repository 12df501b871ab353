//! The quorum as the server sees it. Whatever it acknowledges is on disk, applied and visible.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryFutureExt;
use openraft::BasicNode;
use tokio::sync::watch;
use tokio::task::JoinSet;
use weirlog_cluster::{Command, Metadata, Outcome, Refusal};
use weirlog_records::{ModuleHash, NodeId};

use crate::forward::PATIENCE;
use crate::local::{Local, is_sole_voter, leads};
use crate::log::Log;
use crate::machine::Machine;
use crate::message::Ask;
use crate::modules::{self, CHUNK_BYTES, Catalog, MAX_MODULE_BYTES, Piece};
use crate::network::Network;
use crate::store::{CHUNKS, Store};
use crate::types::{Proposal, Raft, Reply};
use crate::{Cluster, Error, join, seat, upkeep};

/// This node's member of the metadata quorum. Clones are handles to the same member.
#[derive(Clone)]
pub struct Quorum {
    pub(crate) local: Arc<Local>,
    /// The tasks hold handles to Raft, which stops once the last is gone.
    _tasks: Arc<JoinSet<Result<(), Error>>>,
}

/// A node that receives the metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its cluster port, or nothing if it has never had one.
    pub address: String,
    /// Whether it counts in elections and commits.
    pub is_voter: bool,
}

impl Quorum {
    /// Opens the file at `path`, or creates it and founds a quorum of one, for a node with no cluster
    /// port. Returns when this node leads and has applied all that was committed.
    ///
    /// The folder must exist, and the caller must hold its lock while the file is being created.
    pub async fn open(path: &Path, node: NodeId) -> Result<Quorum, Error> {
        Quorum::start(open_store(path, node).await?, node, None).await
    }

    /// Like [`open`](Self::open), for a node among others. It returns without waiting for a leader,
    /// and founds or joins the quorum in the background.
    pub async fn open_in(path: &Path, node: NodeId, cluster: Cluster) -> Result<Quorum, Error> {
        if let Some(&voter) = cluster.voters.keys().find(|voter| voter.0 < 0) {
            return Err(Error::NegativeNode(voter));
        }
        Quorum::start(open_store(path, node).await?, node, Some(cluster)).await
    }

    pub(crate) async fn start(
        store: Store,
        node: NodeId,
        cluster: Option<Cluster>,
    ) -> Result<Quorum, Error> {
        let network = Network::new(seat::of(node, store.file_id().await?), cluster);
        let log = Log::open(store.clone()).await?;
        let machine = Machine::open(store.clone()).await?;
        let (metadata, catalog) = (machine.metadata(), machine.catalog());
        let config = Arc::new(upkeep::config());
        let raft = Raft::new(network.me, config, network.clone(), log.clone(), machine).await?;
        let local = Arc::new(Local {
            raft,
            store,
            network,
            metadata,
            catalog,
            uploading: Default::default(),
            reseating: Default::default(),
            incoming: Default::default(),
            led_at: Default::default(),
            suspected: Default::default(),
            unreadable: Default::default(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(upkeep::run(local.raft.clone(), log).err_into());
        if let Some(cluster) = &local.network.cluster {
            tasks.spawn(join::run(local.clone(), cluster.clone()));
            tasks.spawn(upkeep::finish_joints(local.clone()));
            tasks.spawn(upkeep::replace_suspects(local.clone()));
        }
        let quorum = Quorum { local, _tasks: Arc::new(tasks) };
        if let Err(error) = quorum.lead_if_alone().await {
            quorum.shutdown().await;
            return Err(error);
        }
        Ok(quorum)
    }

    async fn lead_if_alone(&self) -> Result<(), Error> {
        let Local { raft, network, store, .. } = &*self.local;
        let known =
            raft.with_raft_state(|state| state.membership_state.effective().clone()).await?;
        // The callers of `members` and `leader` get no answer from before Raft's first metrics.
        self.local.wait(|now| now.membership_config.log_id() >= known.log_id()).await?;
        if network.cluster.is_none() && known.nodes().any(|(&seat, _)| seat != network.me) {
            return Err(Error::HasPeers { path: store.path().to_owned() });
        }
        if self.local.look(is_sole_voter) {
            // There is no other leader to wait for.
            raft.trigger().elect(false).await?;
        } else if network.cluster.is_none() {
            let founded = raft.initialize(BTreeMap::from([(network.me, BasicNode::default())]));
            founded.await.map_err(|error| Error::Failed { reason: error.to_string() })?;
        }
        if network.cluster.is_none() {
            self.local.wait(leads).await?;
        }
        Ok(())
    }

    /// Handles a message that another node's [`Transport`](crate::Transport) has brought.
    pub async fn serve(&self, message: Bytes) -> Result<Bytes, String> {
        self.local.serve(&message).await
    }

    /// Replicates a command through the leader, waiting about 5 s at most. Its effect is on a
    /// majority's disks and in [`metadata`](Self::metadata) when this returns. Cancelling the call
    /// does not withdraw the command.
    pub async fn propose(&self, command: Command) -> Result<Result<Outcome, Refusal>, Error> {
        verdict(self.local.ask(Ask::Propose(Proposal::Command(command))).await?)
    }

    /// Like [`propose`](Self::propose), but it fails with [`Error::NotLeader`] unless this node leads.
    pub async fn propose_as_leader(
        &self,
        command: Command,
    ) -> Result<Result<Outcome, Refusal>, Error> {
        let replicated = self.local.replicate(Proposal::Command(command));
        let answer = tokio::time::timeout(PATIENCE, replicated).await;
        verdict(answer.unwrap_or(Err(Error::InDoubt))?.reply)
    }

    /// Returns when this node has applied all that was committed at the call.
    pub async fn sync(&self) -> Result<(), Error> {
        self.local.ask(Ask::CommitIndex).await.map(drop)
    }

    /// The last leader that this node knows of. Another node may have died since.
    pub fn leader(&self) -> Option<NodeId> {
        let leader =
            self.local.look(|now| now.current_leader.filter(|&it| it != now.id || leads(now)));
        leader.map(seat::node)
    }

    /// Counts the elections that this node knows to have begun.
    pub fn term(&self) -> u64 {
        self.local.look(|now| now.current_term)
    }

    /// Whether this node leads, has applied all that earlier leaders committed, and has lately heard
    /// from a majority.
    pub fn is_leader(&self) -> bool {
        self.local.look(leads)
    }

    /// The members as this node knows them. One that is back with a new disk is no voter until it has
    /// caught up.
    pub fn members(&self) -> BTreeMap<NodeId, Member> {
        let stored = self.local.look(|now| now.membership_config.clone());
        let mut members = BTreeMap::new();
        for (&seat, recorded) in stored.nodes() {
            let is_voter = seat::votes(stored.membership(), seat);
            if !is_voter || !members.contains_key(&seat::node(seat)) {
                members
                    .insert(seat::node(seat), Member { address: recorded.addr.clone(), is_voter });
            }
        }
        members
    }

    /// Gives a member the vote, once it has caught up, or takes it away. A node that is in its own
    /// list of voters asks for the vote again when it restarts.
    pub async fn set_voter(&self, node: NodeId, is_voter: bool) -> Result<(), Error> {
        self.local.ask(Ask::SetVoter { node, is_voter }).await.map(drop)
    }

    /// Removes a node, if it is a member. It stays out until it restarts.
    pub async fn remove(&self, node: NodeId) -> Result<(), Error> {
        self.local.ask(Ask::Remove(node)).await.map(drop)
    }

    /// If this node leads, passes that to the most caught-up voter, waiting a second at most.
    pub async fn hand_over(&self) {
        if let Err(error) = self.local.hand_over().await {
            tracing::debug!("the lead of the metadata quorum was not handed over: {error}");
        }
    }

    /// Says that a node's port refuses connections. If it was the leader, and a majority of the voters
    /// are told so, they elect another at once.
    pub fn suspect(&self, node: NodeId) {
        let (leader, vote) = self.local.look(|now| (now.current_leader, now.vote));
        if leader.is_some_and(|seat| seat != self.local.me() && seat::node(seat) == node) {
            self.local.suspected.send_replace(Some(vote));
        }
    }

    /// The metadata as this node has it now.
    pub fn metadata(&self) -> Arc<Metadata> {
        self.local.metadata.borrow().clone()
    }

    /// Follows the metadata. The current image counts as unseen, and the channel closes once the
    /// quorum has stopped.
    pub fn watch(&self) -> watch::Receiver<Arc<Metadata>> {
        let mut receiver = self.local.metadata.clone();
        receiver.mark_changed();
        receiver
    }

    /// Replicates a module under its SHA-256. It becomes visible only when whole, and an upload
    /// that was cut short goes on from where it stopped.
    pub async fn store_module(&self, hash: ModuleHash, module: Bytes) -> Result<(), Error> {
        if module.len() > MAX_MODULE_BYTES {
            return Err(Error::ModuleTooLarge { len: module.len(), limit: MAX_MODULE_BYTES });
        }
        let hashed = module.clone();
        let actual = self.local.store.run(move |_| Ok(modules::hash_of(&hashed))).await?;
        if actual != hash {
            return Err(Error::WrongHash { claimed: hash, actual });
        }

        let _turn = self.local.uploading.lock().await;
        let catalog = self.catalog();
        if catalog.whole_bytes(hash).is_some() {
            return Ok(());
        }
        let mut offset = catalog.received_bytes(hash);
        // Enough to start over once: a cancelled upload's last piece may yet displace this one.
        for _ in 0..2 * (module.len() / CHUNK_BYTES + 1) {
            let piece = Proposal::Piece(Piece::cut(hash, &module, offset));
            match self.local.ask(Ask::Propose(piece)).await? {
                Reply::Piece { received_bytes } if received_bytes as usize == module.len() => {
                    return Ok(());
                }
                Reply::Piece { received_bytes } => offset = received_bytes,
                Reply::Nothing | Reply::Command(_) => return Err(Error::InDoubt),
            }
        }
        Err(Error::UploadDisplaced(hash))
    }

    /// The modules that it holds, with their sizes in bytes.
    pub fn modules(&self) -> BTreeMap<ModuleHash, u32> {
        self.catalog().whole().clone()
    }

    /// Removes these modules, except those that a kept version uses by then.
    pub async fn collect_modules(&self, modules: Vec<ModuleHash>) -> Result<(), Error> {
        self.local.ask(Ask::Propose(Proposal::Collect(modules))).await.map(drop)
    }

    /// Whether [`module`](Self::module) would find this one. It may block briefly.
    pub fn has_module(&self, hash: ModuleHash) -> Result<bool, Error> {
        self.local.store.read(|_| Ok(self.catalog().whole_bytes(hash).is_some()))
    }

    /// Reads a module and checks it against its hash. It blocks.
    pub fn module(&self, hash: ModuleHash) -> Result<Option<Vec<u8>>, Error> {
        // The catalog is read first, so that the transaction sees every chunk that it names.
        let size = self.catalog().whole_bytes(hash);
        let module = self.local.store.read(|txn| {
            size.map(|size| modules::read_whole(&txn.open_table(CHUNKS)?, hash, size)).transpose()
        });
        // One that was collected meanwhile may be half gone.
        if let (Err(error @ Error::Storage { .. }), Some(_)) =
            (&module, self.catalog().whole_bytes(hash))
        {
            self.local.unreadable.send_replace(Some(error.clone()));
        }
        module
    }

    /// Resolves once Raft has stopped for good or a module could not be read: with the cause, or with
    /// [`Error::ShutDown`].
    pub async fn failed(&self) -> Error {
        let mut unreadable = self.local.unreadable.subscribe();
        let cause = tokio::select! {
            biased;
            stopped = self.local.wait(|_| false) => stopped.err(),
            Ok(error) = unreadable.wait_for(Option::is_some) => error.clone(),
        };
        cause.unwrap_or(Error::ShutDown)
    }

    /// Stops this member and releases its file. Later calls on any clone fail.
    pub async fn shutdown(&self) {
        if let Err(error) = self.local.raft.shutdown().await {
            tracing::warn!("the metadata quorum did not stop cleanly: {error}");
        }
        self.local.store.close().await;
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.local.catalog.borrow().clone()
    }
}

impl std::fmt::Debug for Quorum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Quorum").field("node", &seat::node(self.local.me())).finish_non_exhaustive()
    }
}

async fn open_store(path: &Path, node: NodeId) -> Result<Store, Error> {
    if node.0 < 0 {
        return Err(Error::NegativeNode(node));
    }
    Store::open(path, node).await
}

fn verdict(reply: Reply) -> Result<Result<Outcome, Refusal>, Error> {
    match reply {
        Reply::Command(result) => Ok(result),
        Reply::Nothing | Reply::Piece { .. } => Err(Error::InDoubt),
    }
}
