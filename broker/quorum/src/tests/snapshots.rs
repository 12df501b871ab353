//! The log, snapshots, and what passes between nodes.

use futures_util::future::try_join_all;
use openraft::StorageError;
use openraft::storage::RaftStateMachine;
use openraft::testing::log::{StoreBuilder, Suite};

use super::disk::Disk;
use super::files::new_path;
use super::*;
use crate::log::Log;
use crate::machine::Machine;
use crate::modules::CHUNK_BYTES;
use crate::types::Types;
use crate::upkeep::SNAPSHOT_EVERY_ENTRIES;

impl StoreBuilder<Types, Log, Machine> for Disk {
    async fn build(&self) -> Result<((), Log, Machine), StorageError<Types>> {
        let store = self.after_power_cut().store().unwrap();
        Ok(((), Log::open(store.clone()).await.unwrap(), Machine::open(store).await.unwrap()))
    }
}

#[tokio::test]
async fn the_store_passes_the_suite_of_openraft() {
    Suite::test_all(Disk::formatted()).await.unwrap();
}

#[tokio::test]
async fn state_and_modules_outlive_the_log() {
    let disk = Disk::formatted();
    let (hash, bytes) = module(1, CHUNK_BYTES + 1);
    let quorum = disk.start().await.unwrap();
    populate(&quorum).await;
    quorum.store_module(hash, bytes.clone()).await.unwrap();
    compact(&quorum).await;
    reserve_ids(&quorum).await.unwrap();

    let reopened = disk.after_power_cut().start().await.unwrap();
    assert_eq!(reopened.metadata(), quorum.metadata());
    assert!(holds(&reopened, hash, &bytes));
}

#[tokio::test]
async fn the_log_and_the_file_stay_bounded() {
    let (_folder, path) = new_path();
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    // The name is refused, so the log grows and the metadata does not.
    let name = "?".repeat(500);
    let entries = 12 * SNAPSHOT_EVERY_ENTRIES;
    for _ in 0..entries / 500 {
        try_join_all((0..500).map(|_| quorum.propose(create_topic(&name)))).await.unwrap();
    }
    quorum
        .local
        .wait(|now| now.purged.is_some_and(|purged| purged.index > entries / 2))
        .await
        .unwrap();
    let file_bytes = path.metadata().unwrap().len();
    assert!(file_bytes < entries * name.len() as u64, "{file_bytes}");
}

#[tokio::test]
async fn a_snapshot_replaces_all_that_another_node_had() {
    let (hash, bytes) = module(1, 2 * CHUNK_BYTES + 1);
    let (unfinished_hash, unfinished) = module(2, 2 * CHUNK_BYTES);
    // Copies of one file, so that the follower can lead the snapshot's quorum of one.
    let disk = Disk::formatted();
    let leader = disk.after_power_cut().start().await.unwrap();
    let metadata = populate(&leader).await;
    leader.store_module(hash, bytes.clone()).await.unwrap();
    send_first_piece(&leader, unfinished_hash, &unfinished).await;
    compact(&leader).await;
    leader.propose(create_topic("after-the-snapshot")).await.unwrap().unwrap();

    let (stale_hash, stale) = module(3, 10);
    let follower = disk.start().await.unwrap();
    follower.store_module(stale_hash, stale).await.unwrap();
    compact(&follower).await;
    follower.shutdown().await;

    let snapshot = leader.local.raft.get_snapshot().await.unwrap().unwrap();
    let mut machine = Machine::open(disk.store().unwrap()).await.unwrap();
    machine.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap();
    assert_eq!(*machine.metadata().borrow(), metadata);

    let follower = disk.after_power_cut().start().await.unwrap();
    assert_eq!(follower.metadata(), metadata);
    assert!(holds(&follower, hash, &bytes));
    assert_eq!(
        (follower.has_module(stale_hash), follower.has_module(unfinished_hash)),
        (Ok(false), Ok(false))
    );
    follower.store_module(unfinished_hash, unfinished.clone()).await.unwrap();
    assert!(holds(&follower, unfinished_hash, &unfinished));
}

#[tokio::test]
async fn a_snapshot_that_lacks_a_chunk_changes_nothing() {
    let (hash, bytes) = module(1, CHUNK_BYTES + 1);
    let leader = Disk::formatted().start().await.unwrap();
    leader.store_module(hash, bytes).await.unwrap();
    compact(&leader).await;
    let mut snapshot = leader.local.raft.get_snapshot().await.unwrap().unwrap();
    snapshot.snapshot.chunks = Box::new(snapshot.snapshot.chunks.take(1));

    let mut machine = Machine::open(Disk::formatted().store().unwrap()).await.unwrap();
    let error = machine.install_snapshot(&snapshot.meta, snapshot.snapshot).await.unwrap_err();
    assert!(error.to_string().contains("lacks byte"), "{error}");
    assert_eq!(machine.applied_state().await.unwrap().0, None);
    assert!(machine.get_current_snapshot().await.unwrap().is_none());
}

#[tokio::test]
async fn a_peer_is_unreachable_and_does_not_hold_up_the_voter() {
    let quorum = Disk::formatted().start().await.unwrap();
    quorum.local.raft.add_learner(2, Default::default(), false).await.unwrap();
    populate(&quorum).await;
    let matched = |now: &openraft::RaftMetrics<Types>| now.replication.as_ref()?.get(&2).copied();
    quorum.local.wait(|now| matched(now) == Some(None)).await.unwrap();
}
