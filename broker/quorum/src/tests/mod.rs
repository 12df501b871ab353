//! The quorum's tests. They are inside the crate because most need a disk that fails, or a view of Raft.

mod crashes;
mod disk;
mod files;
mod leadership;
mod membership;
mod modules;
mod net;
mod snapshots;

use std::sync::Arc;

use bytes::Bytes;
use weirlog_cluster::{
    Command, Endpoint, Identity, Layout, Metadata, Outcome, Registration, Status,
};
use weirlog_records::{ModuleHash, NodeId};

use crate::Quorum;
use crate::modules::{Piece, hash_of};
use crate::types::Proposal;

const NODE: NodeId = NodeId(1);

fn register() -> Command {
    Command::Register(Registration {
        node: NODE,
        endpoint: Endpoint::default(),
        incarnation: 1,
        storage: 1,
        stopped_cleanly: None,
        identity: Identity { cluster_id: [1; 16], id_key: [2; 16] },
    })
}

fn create_topic(name: &str) -> Command {
    let layout = Layout::Spread { partitions: 3, replication_factor: None };
    Command::CreateTopic { name: name.to_owned(), layout, settings: Default::default() }
}

/// Registers the node and creates a topic, and returns the metadata that results.
async fn populate(quorum: &Quorum) -> Arc<Metadata> {
    let Ok(Outcome::Registered(epoch)) = quorum.propose(register()).await.unwrap() else {
        panic!("the node was not registered");
    };
    let activate = Command::SetStatus { node: NODE, epoch, status: Status::Active };
    quorum.propose(activate).await.unwrap().unwrap();
    quorum.propose(create_topic("orders")).await.unwrap().unwrap();
    let metadata = quorum.metadata();
    assert!(metadata.topic("orders").is_some());
    metadata
}

/// The first of a fresh block of producer ids. It shows a command that was lost or applied twice.
async fn reserve_ids(quorum: &Quorum) -> Result<i64, crate::Error> {
    match quorum.propose(Command::ReserveProducerIds).await? {
        Ok(Outcome::ProducerIds(ids)) => Ok(ids.start),
        other => panic!("{other:?}"),
    }
}

/// A module of which no two chunks are alike.
fn module(seed: u8, len: usize) -> (ModuleHash, Bytes) {
    let period: Vec<u8> = (0..251).map(|at| at ^ seed).collect();
    let bytes = Bytes::from(period.repeat(len / period.len() + 1)).slice(..len);
    (hash_of(&bytes), bytes)
}

/// Leaves an upload as a crash after its first piece would.
async fn send_first_piece(quorum: &Quorum, hash: ModuleHash, bytes: &Bytes) {
    quorum.local.replicate(Proposal::Piece(Piece::cut(hash, bytes, 0))).await.unwrap();
}

/// Takes a snapshot of everything, and empties the log.
async fn compact(quorum: &Quorum) {
    let raft = &quorum.local.raft;
    let last = raft.write_blank().await.unwrap().log_id;
    raft.trigger().snapshot().await.unwrap();
    quorum.local.wait(|now| now.snapshot == Some(last)).await.unwrap();
    raft.trigger().purge_log(last.index).await.unwrap();
    quorum.local.wait(|now| now.purged == Some(last)).await.unwrap();
}

fn holds(quorum: &Quorum, hash: ModuleHash, bytes: &[u8]) -> bool {
    quorum.has_module(hash).unwrap()
        && quorum.module(hash).unwrap().is_some_and(|held| held == bytes)
}
