//! Failed syncs, kills and power cuts.

use super::disk::Disk;
use super::*;
use crate::Error;
use crate::modules::CHUNK_BYTES;

#[tokio::test]
async fn a_failed_sync_is_never_acknowledged_and_stops_the_quorum() {
    // A commit syncs twice.
    for good_syncs in 0..2 {
        let disk = Disk::formatted();
        let quorum = disk.start().await.unwrap();
        let before = populate(&quorum).await;

        disk.fail_after_syncs(good_syncs);
        let error = quorum.propose(create_topic("lost")).await.unwrap_err();
        assert!(error.to_string().contains("the sync was made to fail"), "{error}");
        assert_eq!(quorum.failed().await, error);
        assert_eq!(quorum.metadata(), before);

        disk.fail_after_syncs(usize::MAX);
        assert_eq!(reserve_ids(&quorum).await, Err(error));
        quorum.shutdown().await;
        assert_eq!(disk.after_power_cut().start().await.unwrap().metadata(), before);
    }
}

/// What a run had been told when its disk failed.
#[derive(Default)]
struct Acknowledged {
    last_ids: Option<i64>,
    module: bool,
}

/// Founds a quorum and takes it through every kind of write.
async fn work(
    disk: &Disk,
    hash: ModuleHash,
    bytes: &Bytes,
    told: &mut Acknowledged,
) -> Result<(), Error> {
    let quorum = disk.start().await?;
    told.last_ids = Some(reserve_ids(&quorum).await?);
    quorum.store_module(hash, bytes.clone()).await?;
    told.module = true;
    let raft = &quorum.local.raft;
    _ = raft.trigger().snapshot().await;
    quorum.local.wait(|now| now.snapshot.is_some()).await?;
    _ = raft.trigger().purge_log(u64::from(u32::MAX)).await;
    quorum.local.wait(|now| now.purged.is_some()).await?;
    told.last_ids = Some(reserve_ids(&quorum).await?);
    Ok(())
}

#[tokio::test]
async fn a_crash_at_any_sync_loses_nothing_that_was_acknowledged() {
    let (hash, bytes) = module(1, CHUNK_BYTES + 10);
    let blank = Disk::formatted();
    for good_syncs in 0..100 {
        let disk = blank.after_power_cut();
        disk.fail_after_syncs(good_syncs);
        let mut told = Acknowledged::default();
        let finished = work(&disk, hash, &bytes, &mut told).await.is_ok();

        for crashed in [disk.after_power_cut(), disk.after_kill()] {
            let quorum = crashed.start().await.unwrap();
            assert!(
                Some(reserve_ids(&quorum).await.unwrap()) > told.last_ids,
                "after {good_syncs} syncs"
            );
            if told.module || quorum.has_module(hash).unwrap() {
                assert!(holds(&quorum, hash, &bytes), "after {good_syncs} syncs");
            }
            quorum.store_module(hash, bytes.clone()).await.unwrap();
            assert!(holds(&quorum, hash, &bytes), "after {good_syncs} syncs");
        }
        if finished {
            assert!(good_syncs > 16, "the run has more than eight commits");
            return;
        }
    }
    panic!("the run never finished");
}
