//! Opening, using and closing a real file.

use std::fs;
use std::path::PathBuf;

use futures_util::future::try_join_all;
use tempfile::TempDir;
use weirlog_cluster::Refusal;

use super::*;
use crate::Error;
use crate::store::{Slot, Store};

pub(super) fn new_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("metadata.redb");
    (folder, path)
}

#[tokio::test]
async fn state_and_modules_survive_a_shutdown_and_a_kill() {
    let (folder, path) = new_path();
    let (hash, bytes) = module(1, 1 << 20);
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    let metadata = populate(&quorum).await;
    quorum.store_module(hash, bytes.clone()).await.unwrap();
    let killed = folder.path().join("killed.redb");
    fs::copy(&path, &killed).unwrap();
    quorum.shutdown().await;

    // The first handle is still alive, and no longer holds the file.
    for path in [&path, &killed] {
        let reopened = Quorum::open(path, NODE).await.unwrap();
        assert_eq!(reopened.metadata(), metadata);
        assert!(holds(&reopened, hash, &bytes));
        reopened.shutdown().await;
    }
    assert_eq!(reserve_ids(&quorum).await, Err(Error::ShutDown));
    assert_eq!(quorum.module(hash), Err(Error::ShutDown));
    assert_eq!(quorum.failed().await, Error::ShutDown);
}

#[tokio::test]
async fn proposals_at_once_each_get_their_own_answer() {
    let (_folder, path) = new_path();
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    let ids = try_join_all((0..200).map(|_| reserve_ids(&quorum))).await.unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(ids).len(), 200);
}

#[tokio::test]
async fn a_watcher_hears_of_changes_and_not_of_refusals() {
    let (_folder, path) = new_path();
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    let mut watcher = quorum.watch();
    watcher.changed().await.unwrap();
    let metadata = populate(&quorum).await;
    assert!(watcher.has_changed().unwrap());
    assert_eq!(*watcher.borrow_and_update(), metadata);

    let refused = quorum.propose(create_topic("orders")).await.unwrap();
    assert!(matches!(refused, Err(Refusal::TopicExists { .. })), "{refused:?}");
    assert!(!watcher.has_changed().unwrap());

    drop(quorum);
    assert!(watcher.changed().await.is_err());
}

#[tokio::test]
async fn a_file_in_use_or_of_another_node_is_refused() {
    let (_folder, path) = new_path();
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    assert_eq!(Quorum::open(&path, NODE).await.unwrap_err(), Error::InUse { path: path.clone() });
    quorum.shutdown().await;

    let error = Quorum::open(&path, NodeId(2)).await.unwrap_err().to_string();
    assert!(error.contains("belongs to node 1, not to node 2"), "{error}");
    assert_eq!(Quorum::open(&path, NodeId(-1)).await.unwrap_err(), Error::NegativeNode(NodeId(-1)));
    Quorum::open(&path, NODE).await.unwrap();
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (_folder, path) = new_path();
    let store = Store::open(&path, NODE).await.unwrap();
    store.save(|txn| Slot::FORMAT.set(txn, &2)).await.unwrap();
    store.close().await;
    assert_eq!(
        Quorum::open(&path, NODE).await.unwrap_err(),
        Error::NewerFormat { path, found: 2, known: 1 }
    );
}

#[tokio::test]
async fn a_first_start_that_was_cut_short_is_made_again() {
    let (folder, path) = new_path();
    fs::write(path.with_added_extension("new"), [0; 4096]).unwrap();
    populate(&Quorum::open(&path, NODE).await.unwrap()).await;
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn an_emptied_or_foreign_file_is_refused_and_left_alone() {
    let (_folder, path) = new_path();
    for contents in ["", "not a database"] {
        fs::write(&path, contents).unwrap();
        let error = Quorum::open(&path, NODE).await.unwrap_err();
        assert!(matches!(error, Error::Damaged { .. }), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), contents);
    }
}

/// Flips a bit wherever the file has `text`.
fn damage(path: &std::path::Path, text: &[u8]) {
    let mut file = fs::read(path).unwrap();
    let places: Vec<usize> =
        (0..file.len()).filter(|&at| file[at] == text[0] && file[at..].starts_with(text)).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| file[at] ^= 1);
    fs::write(path, file).unwrap();
}

#[tokio::test]
async fn a_flipped_bit_is_reported_and_never_served() {
    let (_folder, path) = new_path();
    let bytes = Bytes::from("a module's bytes");
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    quorum.store_module(hash_of(&bytes), bytes.clone()).await.unwrap();
    compact(&quorum).await;
    populate(&quorum).await;
    quorum.shutdown().await;

    let whole = fs::read(&path).unwrap();
    for text in [&bytes[..], b"orders"] {
        fs::write(&path, &whole).unwrap();
        damage(&path, text);
        let error = Quorum::open(&path, NODE).await.unwrap_err();
        assert!(matches!(error, Error::Damaged { .. }), "{error}");
    }
}

#[tokio::test]
async fn a_module_that_is_damaged_later_is_not_served_and_stops_the_member() {
    let (_folder, path) = new_path();
    let (hash, bytes) = module(1, 10);
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    quorum.store_module(hash, bytes).await.unwrap();
    let spoil = quorum.local.store.save(move |txn| {
        txn.open_table(crate::store::CHUNKS)?.insert((hash.0, 0), &[0; 10][..])?;
        Ok(())
    });
    spoil.await.unwrap();
    let error = quorum.module(hash).unwrap_err();
    assert!(error.to_string().contains("does not match its hash"), "{error}");
    assert_eq!(quorum.failed().await, error);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_waits_for_failure_hears_of_the_shutdown() {
    let (_folder, path) = new_path();
    let task = tokio::spawn(async move {
        let quorum = Quorum::open(&path, NODE).await.unwrap();
        let work = async {
            populate(&quorum).await;
            let (hash, bytes) = module(1, 10);
            quorum.store_module(hash, bytes).await.unwrap();
            quorum.shutdown().await;
        };
        tokio::join!(quorum.failed(), work).0
    });
    assert_eq!(task.await.unwrap(), Error::ShutDown);
}
