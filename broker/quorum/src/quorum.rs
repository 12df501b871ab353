//! The quorum as the server sees it. Whatever it acknowledges is on disk, applied and visible.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, Fatal, RaftError};
use openraft::{BasicNode, RaftMetrics};
use tokio::sync::{Mutex, watch};
use tokio::task::AbortHandle;
use weirlog_cluster::{Command, Metadata, Outcome, Refusal};
use weirlog_records::{ModuleHash, NodeId};

use crate::log::Log;
use crate::machine::Machine;
use crate::modules::{self, CHUNK_BYTES, Catalog, MAX_MODULE_BYTES, Piece};
use crate::network::Network;
use crate::store::{CHUNKS, Store};
use crate::types::{Proposal, Raft, Reply, Types};
use crate::{Error, upkeep};

/// This node's member of the metadata quorum. Clones are handles to the same member.
#[derive(Clone)]
pub struct Quorum(pub(crate) Arc<Member>);

pub(crate) struct Member {
    pub(crate) raft: Raft,
    store: Store,
    metadata: watch::Receiver<Arc<Metadata>>,
    catalog: watch::Receiver<Arc<Catalog>>,
    /// Uploads take turns, so that they neither displace one another nor crowd out commands.
    uploading: Mutex<()>,
    upkeep: AbortHandle,
}

impl Drop for Member {
    /// The task holds a handle to Raft, which stops once the last is gone.
    fn drop(&mut self) {
        self.upkeep.abort();
    }
}

impl Quorum {
    /// Opens the file at `path`, or creates it and founds a quorum of one. Returns when this node
    /// leads and has applied all that was committed.
    ///
    /// The folder must exist, and the caller must hold its lock while the file is being created.
    pub async fn open(path: &Path, node: NodeId) -> Result<Quorum, Error> {
        let id = u64::try_from(node.0).map_err(|_| Error::NegativeNode(node))?;
        Quorum::start(Store::open(path, node).await?, id).await
    }

    pub(crate) async fn start(store: Store, id: u64) -> Result<Quorum, Error> {
        let log = Log::open(store.clone()).await?;
        let machine = Machine::open(store.clone()).await?;
        let (metadata, catalog) = (machine.metadata(), machine.catalog());
        let raft = Raft::new(id, Arc::new(upkeep::config()), Network, log.clone(), machine)
            .await
            .map_err(stopped)?;
        let upkeep = tokio::spawn(upkeep::run(raft.clone(), log)).abort_handle();
        let quorum = Quorum(Arc::new(Member {
            raft,
            store,
            metadata,
            catalog,
            uploading: Mutex::new(()),
            upkeep,
        }));
        if let Err(error) = quorum.lead_alone(id).await {
            quorum.shutdown().await;
            return Err(error);
        }
        Ok(quorum)
    }

    async fn lead_alone(&self, id: u64) -> Result<(), Error> {
        let raft = &self.0.raft;
        if raft.is_initialized().await.map_err(stopped)? {
            // There is no other leader to wait for.
            raft.trigger().elect(false).await.map_err(stopped)?;
        } else {
            let founded = raft.initialize(BTreeMap::from([(id, BasicNode::default())])).await;
            founded.map_err(|error| Error::Failed { reason: error.to_string() })?;
        }
        // A leader opens its term with an entry, which is applied after all the earlier ones.
        self.wait(|now| {
            now.state.is_leader()
                && now.last_applied.is_some_and(|last| last.leader_id.term == now.current_term)
        })
        .await
    }

    /// Replicates a command and applies it. Its effect is on disk and in [`metadata`](Self::metadata)
    /// when this returns. Cancelling the call does not withdraw the command.
    pub async fn propose(&self, command: Command) -> Result<Result<Outcome, Refusal>, Error> {
        match self.replicate(Proposal::Command(command)).await? {
            Reply::Command(result) => Ok(result),
            other => unreachable!("a command was answered with {other:?}"),
        }
    }

    /// The metadata as this node has it now.
    pub fn metadata(&self) -> Arc<Metadata> {
        self.0.metadata.borrow().clone()
    }

    /// Follows the metadata. The current image counts as unseen, and the channel closes once the
    /// quorum has stopped.
    pub fn watch(&self) -> watch::Receiver<Arc<Metadata>> {
        let mut receiver = self.0.metadata.clone();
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
        let actual = self.0.store.run(move |_| Ok(modules::hash_of(&hashed))).await?;
        if actual != hash {
            return Err(Error::WrongHash { claimed: hash, actual });
        }

        let _turn = self.0.uploading.lock().await;
        let catalog = self.catalog();
        if catalog.whole_bytes(hash).is_some() {
            return Ok(());
        }
        let mut offset = catalog.received_bytes(hash);
        // Enough to start over once: a cancelled upload's last piece may yet displace this one.
        for _ in 0..2 * (module.len() / CHUNK_BYTES + 1) {
            match self.replicate(Proposal::Piece(Piece::cut(hash, &module, offset))).await? {
                Reply::Piece { received_bytes } if received_bytes as usize == module.len() => {
                    return Ok(());
                }
                Reply::Piece { received_bytes } => offset = received_bytes,
                other => unreachable!("a piece of a module was answered with {other:?}"),
            }
        }
        Err(Error::UploadDisplaced(hash))
    }

    /// Whether [`module`](Self::module) would find this one. It may block briefly.
    pub fn has_module(&self, hash: ModuleHash) -> Result<bool, Error> {
        self.0.store.read(|_| Ok(self.catalog().whole_bytes(hash).is_some()))
    }

    /// Reads a module and checks it against its hash. It blocks.
    pub fn module(&self, hash: ModuleHash) -> Result<Option<Vec<u8>>, Error> {
        // The catalog is read first, so that the transaction sees every chunk that it names.
        let size = self.catalog().whole_bytes(hash);
        self.0.store.read(|txn| {
            size.map(|size| modules::read_whole(&txn.open_table(CHUNKS)?, hash, size)).transpose()
        })
    }

    /// Resolves once Raft has stopped for good: with the cause, or with [`Error::ShutDown`].
    pub async fn failed(&self) -> Error {
        self.wait(|_| false).await.err().unwrap_or(Error::ShutDown)
    }

    /// Stops this member and releases its file. Later calls on any clone fail.
    pub async fn shutdown(&self) {
        if let Err(error) = self.0.raft.shutdown().await {
            tracing::warn!("the metadata quorum did not stop cleanly: {error}");
        }
        self.0.store.close().await;
    }

    pub(crate) async fn replicate(&self, proposal: Proposal) -> Result<Reply, Error> {
        match self.0.raft.client_write(proposal).await {
            Ok(response) => Ok(response.data),
            Err(RaftError::Fatal(fatal)) => Err(stopped(fatal)),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Err(Error::NotLeader),
            Err(RaftError::APIError(_)) => Err(Error::LeaderChanged),
        }
    }

    /// Waits until Raft's metrics meet a condition, or Raft stops.
    pub(crate) async fn wait(
        &self,
        condition: impl Fn(&RaftMetrics<Types>) -> bool,
    ) -> Result<(), Error> {
        let mut metrics = self.0.raft.metrics();
        loop {
            {
                let now = metrics.borrow_watched();
                now.running_state.clone().map_err(stopped)?;
                if condition(&now) {
                    return Ok(());
                }
            }
            // Raft reports every end but a panic before it closes the channel.
            metrics.changed().await.map_err(|_| stopped(Fatal::Panicked))?;
        }
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.borrow().clone()
    }
}

impl std::fmt::Debug for Quorum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Quorum").field("node", self.0.raft.node_id()).finish_non_exhaustive()
    }
}

fn stopped(fatal: Fatal<Types>) -> Error {
    match fatal {
        Fatal::Stopped => Error::ShutDown,
        fatal => Error::Failed { reason: fatal.to_string() },
    }
}
