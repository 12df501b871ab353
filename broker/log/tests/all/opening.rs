//! Creating and opening a partition's folder.

use std::path::Path;
use std::sync::{Arc, mpsc};

use weirlog_log::disk::{MemoryDisk, Operation, OsDisk};
use weirlog_log::{Log, Trust, inspect};
use weirlog_records::{Offset, PartitionId, PartitionIndex};

use crate::fixture::{DIR, History, PARTITION, open};

#[test]
fn a_log_on_real_files_is_the_same_when_opened_again() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("logs/orders-0");
    let open = |trust| Log::open(Arc::new(OsDisk), &dir, PARTITION, trust).unwrap().log;
    let (mut history, mut log) = (History::new(1, 30_000), open(Trust::Cache));
    history.fill(&mut log, 100);
    (0..50).for_each(|_| history.append(&mut log).unwrap());
    drop(log);

    let mut log = open(Trust::Nothing);
    log.commit(log.end());
    history.check_entries(&log, Offset(0), usize::MAX);
    history.check_reads(&log, 50);
    for (payload, bytes) in history.payloads(Offset(0)) {
        assert_eq!(&log.payload(payload).unwrap(), bytes);
    }
    assert_eq!(inspect::partitions(&OsDisk, root.path()), [dir]);
}

#[test]
fn another_partitions_folder_is_refused() {
    let disk = Arc::new(MemoryDisk::default());
    open(&disk, Trust::Cache).unwrap();
    assert_eq!(Log::owner(disk.clone(), Path::new(DIR)).unwrap(), Some(PARTITION));
    let other = PartitionId { index: PartitionIndex(1), ..PARTITION };
    let error = Log::open(disk, Path::new(DIR), other, Trust::Cache).unwrap_err();
    assert!(error.to_string().contains("belongs to partition"), "{error}");
}

#[test]
fn a_creation_that_stopped_before_syncing_its_names_is_finished() {
    let disk = MemoryDisk::default();
    disk.fail_when(|operation, path| operation == Operation::Sync && path == Path::new(DIR));
    open(&disk, Trust::Cache).unwrap_err();

    let (sender, synced) = mpsc::channel();
    disk.fail_when(move |operation, path| {
        operation == Operation::Sync && sender.send(path.to_owned()).is_err()
    });
    open(&disk, Trust::Cache).unwrap();
    let synced: Vec<_> = synced.try_iter().collect();
    assert!(synced.contains(&DIR.into()) && synced.contains(&"/logs".into()), "{synced:?}");
}
