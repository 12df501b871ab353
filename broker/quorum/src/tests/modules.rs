//! Storing modules.

use futures_util::future::try_join_all;
use openraft::async_runtime::WatchReceiver;
use weirlog_cluster::{PipelineRequest, Refusal, TopicRequest};

use super::disk::Disk;
use super::files::new_path;
use super::*;
use crate::modules::{CHUNK_BYTES, MAX_UNFINISHED};
use crate::upkeep::MAX_LOG_BYTES;
use crate::{Error, MAX_MODULE_BYTES};

async fn entries(quorum: &Quorum) -> u64 {
    quorum.local.raft.write_blank().await.unwrap().log_id.index
}

#[tokio::test]
async fn modules_of_every_shape_are_stored_once_however_often_they_come() {
    let quorum = Disk::formatted().start().await.unwrap();
    let modules = [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1].map(|len| module(1, len));
    let before = entries(&quorum).await;
    let twice = modules.iter().chain(&modules);
    try_join_all(twice.map(|(hash, bytes)| quorum.store_module(*hash, bytes.clone())))
        .await
        .unwrap();
    assert!(modules.iter().all(|(hash, bytes)| holds(&quorum, *hash, bytes)));
    assert_eq!(
        entries(&quorum).await - before,
        5 + 1,
        "five pieces, and the entry that counts them"
    );
}

#[tokio::test]
async fn an_upload_that_was_cut_short_is_invisible_and_then_resumed() {
    let disk = Disk::formatted();
    let (hash, bytes) = module(1, 2 * CHUNK_BYTES);
    let quorum = disk.start().await.unwrap();
    // The same piece twice, as from two uploaders, must not add up to the whole.
    send_first_piece(&quorum, hash, &bytes).await;
    send_first_piece(&quorum, hash, &bytes).await;

    let quorum = disk.after_power_cut().start().await.unwrap();
    assert_eq!((quorum.has_module(hash), quorum.module(hash)), (Ok(false), Ok(None)));
    let before = entries(&quorum).await;
    quorum.store_module(hash, bytes.clone()).await.unwrap();
    assert!(holds(&quorum, hash, &bytes));
    assert_eq!(
        entries(&quorum).await - before,
        1 + 1,
        "the second piece, and the entry that counts it"
    );
}

#[tokio::test]
async fn abandoned_uploads_do_not_pile_up() {
    let quorum = Disk::formatted().start().await.unwrap();
    let (whole_hash, whole) = module(99, 10);
    quorum.store_module(whole_hash, whole.clone()).await.unwrap();
    let abandoned: Vec<_> =
        (0..MAX_UNFINISHED as u8 + 3).map(|seed| module(seed, CHUNK_BYTES + 1)).collect();
    for (hash, bytes) in &abandoned {
        send_first_piece(&quorum, *hash, bytes).await;
    }
    compact(&quorum).await;
    let snapshot = quorum.local.raft.get_snapshot().await.unwrap().unwrap();
    assert_eq!(snapshot.snapshot.chunks.count(), MAX_UNFINISHED + 1);

    assert!(holds(&quorum, whole_hash, &whole));
    for (hash, bytes) in abandoned.iter().rev() {
        quorum.store_module(*hash, bytes.clone()).await.unwrap();
        assert!(holds(&quorum, *hash, bytes));
    }
}

#[tokio::test]
async fn a_module_that_is_too_large_or_misnamed_is_refused() {
    let quorum = Disk::formatted().start().await.unwrap();
    let (claimed, _) = module(1, 10);
    let (actual, other) = module(2, 10);
    assert_eq!(
        quorum.store_module(claimed, other).await,
        Err(Error::WrongHash { claimed, actual })
    );
    let error =
        quorum.store_module(claimed, vec![0; MAX_MODULE_BYTES + 1].into()).await.unwrap_err();
    assert_eq!(error, Error::ModuleTooLarge { len: MAX_MODULE_BYTES + 1, limit: MAX_MODULE_BYTES });
    assert_eq!(quorum.has_module(claimed), Ok(false));
}

#[tokio::test]
async fn the_largest_module_does_not_stay_in_the_log() {
    let (_folder, path) = new_path();
    let (hash, bytes) = module(1, MAX_MODULE_BYTES);
    let quorum = Quorum::open(&path, NODE).await.unwrap();
    quorum.store_module(hash, bytes.clone()).await.unwrap();
    assert!(quorum.local.raft.metrics().borrow_watched().purged.is_some());
    let (last, room) = (entries(&quorum).await, (MAX_LOG_BYTES / CHUNK_BYTES) as u64 + 2);
    quorum
        .local
        .wait(|now| now.purged.is_some_and(|purged| last - purged.index <= room))
        .await
        .unwrap();
    quorum.shutdown().await;

    assert!(holds(&Quorum::open(&path, NODE).await.unwrap(), hash, &bytes));
}

#[tokio::test]
async fn a_module_is_never_both_collected_and_named_by_a_pipeline() {
    let disk = Disk::formatted();
    let quorum = disk.start().await.unwrap();
    populate(&quorum).await;
    let [(used, bytes), (unused, other)] = [1, 2].map(|seed| module(seed, 100));
    quorum.store_module(used, bytes.clone()).await.unwrap();
    quorum.store_module(unused, other).await.unwrap();
    let run = |module: ModuleHash| {
        let (definition, modules) = (module.to_string(), vec![module]);
        let pipeline = Some(PipelineRequest { definition, modules, ..Default::default() });
        let topics = vec![TopicRequest { name: "orders".into(), pipeline, ..Default::default() }];
        Command::Apply { topics, authorship: Default::default() }
    };
    quorum.propose(run(used)).await.unwrap().unwrap();
    quorum.collect_modules(vec![used, unused]).await.unwrap();
    let refused = quorum.propose(run(unused)).await.unwrap();
    assert_eq!(refused, Err(Refusal::MissingModule { module: unused }));

    compact(&quorum).await;
    let quorum = disk.after_power_cut().start().await.unwrap();
    assert!(holds(&quorum, used, &bytes));
    assert_eq!(quorum.modules().into_keys().collect::<Vec<_>>(), [used]);
}
