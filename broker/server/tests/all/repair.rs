//! Files that are damaged after they were safely stored.

use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError::KafkaStorageError;
use weirlog_log::disk::{Access, Disk, File, MemoryDisk};
use weirlog_log::inspect;
use weirlog_server::{Server, admin};

use crate::support::*;

const EAGER_SCRUBS: (&str, &str) = ("weirlog.scrub.interval.ms", "50");
const SENT: [&str; 4] = ["0a", "1a", "bad", "0b"];
const T0: (&str, usize) = ("t", 0);
const FIRST_SEGMENT: &str = "logs/t-0/00000000000000000000";

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip,
    Cut,
    Remove,
}

impl Harm {
    fn apply(self, disk: &MemoryDisk, path: &Path) {
        let file = disk.open(path, Access::Read).unwrap();
        let mut bytes = contents(&*file);
        let middle = bytes.len() / 2;
        bytes[middle] ^= 4;
        match self {
            Harm::Flip => file.write(&[&bytes[middle..=middle]], middle as u64),
            Harm::Cut => file.truncate(middle as u64),
            Harm::Remove => disk.remove(path),
        }
        .unwrap();
    }
}

fn contents(file: &dyn File) -> Vec<u8> {
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read(&mut bytes, 0).unwrap();
    bytes
}

async fn filled_cluster(settings: &[(&str, &str)]) -> Cluster {
    let cluster = Cluster::piped(settings, HOUR_MS).await;
    cluster.led_by(1).await.insist(batch(&SENT)).await;
    cluster.expect("dead", 0, &["bad"]).await;
    cluster
}

/// Waits until a node's `t-0` is sound, and is all that it keeps of that partition.
async fn until_sound(node: &Member) {
    let logs = node.dir.path().join("logs");
    eventually("the files are sound", async || {
        let disk = Arc::new(node.disk.clone());
        let report = inspect::walk(disk, &logs.join("t-0"), |_, _| ControlFlow::Continue(()));
        report.is_ok_and(|it| it.damage.is_empty() && it.unfinished.is_none())
            && !node.disk.list(&logs).unwrap().iter().any(|name| name.ends_with(".damaged"))
    })
    .await;
}

/// Has node 2 lead from its own files, and sends everything again.
async fn check_node_2(cluster: &mut Cluster) {
    for (topic, index) in [T0, ("t", 1), ("dead", 0)] {
        cluster.in_sync(topic, index).await;
    }
    let leader = cluster.in_sync("t", 0).await.leader.unwrap().0;
    for other in [leader, 4 - leader].into_iter().filter(|_| leader != 2) {
        cluster.kill(other);
        cluster.until(T0, "it is replaced", |it| it.leader.is_some_and(|it| it.0 != other)).await;
        cluster.run(&[other]).await;
        if cluster.in_sync("t", 0).await.leader.unwrap().0 == 2 {
            break;
        }
    }
    cluster.led_by(2).await.insist(batch(&["0a", "1a", "0b", "0c"])).await;
    cluster.expect("t", 0, &["0a", "0b", "0c"]).await;
    cluster.expect("t", 1, &["1a"]).await;
    cluster.expect("dead", 0, &["bad"]).await;
}

#[tokio::test]
async fn a_followers_damaged_segment_or_journal_is_found_unread_and_copied_again() {
    let mut cluster = filled_cluster(&[EAGER_SCRUBS, EAGER_CHECKPOINTS]).await;
    for extension in ["log", "journal"] {
        for harm in [Harm::Flip, Harm::Cut, Harm::Remove] {
            let (epoch, node) = (cluster.in_sync("t", 0).await.leader_epoch, cluster.node(2));
            harm.apply(&node.disk, &node.dir.path().join(FIRST_SEGMENT).with_extension(extension));
            let what = format!("{harm:?} of the {extension} is reported");
            cluster.until(T0, &what, |it| it.leader_epoch > epoch).await;
            until_sound(node).await;
        }
    }
    check_node_2(&mut cluster).await;
}

#[tokio::test]
async fn a_leader_serves_no_damaged_record_and_hands_over() {
    let mut cluster = filled_cluster(&[]).await;
    let node = cluster.node(1);
    Harm::Flip.apply(&node.disk, &node.dir.path().join(FIRST_SEGMENT).with_extension("log"));
    let data = cluster.connect(1).await.fetch(&fetch_request("t", 0, 0)).await;
    assert_eq!(answer(data.error_code, ()), Err(KafkaStorageError));
    assert!(data.records.is_none_or(|records| records.is_empty()));
    cluster.led_by(2).await;
    until_sound(node).await;
    check_node_2(&mut cluster).await;
}

#[tokio::test]
async fn a_damaged_index_or_checkpoint_is_written_again_with_no_election() {
    let cluster =
        filled_cluster(&[EAGER_SCRUBS, ("weirlog.checkpoint.interval.ms", "3600000")]).await;
    let mut peer = cluster.led_by(1).await;
    for number in 0..4 {
        peer.insist(batch(&[format!("{number:0>5000}")])).await;
    }
    let (epoch, node) = (cluster.in_sync("t", 0).await.leader_epoch, cluster.node(1));
    let segment = node.dir.path().join(FIRST_SEGMENT);
    let indexes = ["index", "timeindex"].map(|extension| segment.with_extension(extension));
    // The checkpoint that replaces the first writes the indexes.
    for path in [segment.with_file_name("checkpoint")].into_iter().chain(indexes) {
        for harm in [Harm::Flip, Harm::Cut, Harm::Remove] {
            let has_rows =
                || node.disk.open(&path, Access::Read).is_ok_and(|it| it.size().unwrap() > 0);
            eventually("it is written", async || has_rows()).await;
            harm.apply(&node.disk, &path);
            until_sound(node).await;
        }
    }
    assert_eq!(cluster.in_sync("t", 0).await.leader_epoch, epoch);
}

#[tokio::test]
async fn a_node_whose_own_files_are_damaged_gets_them_from_the_others() {
    let mut cluster = filled_cluster(&[EAGER_CHECKPOINTS]).await;
    let harms: [fn(&mut Vec<u8>); 2] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().skip(20).step_by(509).for_each(|byte| *byte ^= 1),
    ];
    for name in ["metadata.redb", "ids.redb", "node.json"] {
        for harm in harms {
            cluster.shut_down(2);
            let path = cluster.node(2).dir.path().join(name);
            let mut bytes = fs::read(&path).unwrap();
            harm(&mut bytes);
            fs::write(&path, bytes).unwrap();
            cluster.run(&[2]).await;
            cluster.in_sync("t", 0).await;
        }
    }
    check_node_2(&mut cluster).await;
}

#[tokio::test]
async fn a_module_that_a_node_cannot_read_is_not_blamed_on_the_pipeline() {
    // More than the metadata's cache holds, so it is read from the file.
    let module = Bytes::from(vec![b'w'; 8 << 20]);
    let broker = Broker::start(&[], &[]).await;
    let mut peer = broker.connect().await;
    admin::upload(&mut peer, &module).await.unwrap();
    let path = broker.dir.path().join("metadata.redb");
    let file = fs::File::options().write(true).open(&path).unwrap();
    for (index, page) in fs::read(&path).unwrap().chunks(4096).enumerate() {
        if page == &module[..4096] {
            file.write_all_at(b"x", index as u64 * 4096).unwrap();
        }
    }
    let hash = admin::module_hash(&module);
    let topic = piped_with(|spec| spec.partitioner.as_mut().unwrap().module = hash);
    admin::upload(&mut peer, &Bytes::from_static(MODULE)).await.unwrap();
    let error = peer.apply(topic).await.unwrap_err();
    assert!(matches!(&error, admin::Error::Failed(it) if it.contains("its hash")), "{error:?}");
}

#[tokio::test]
async fn with_no_good_copy_a_partition_is_offline_and_whole_until_its_file_is_put_back() {
    let broker = Broker::start(&[EAGER_SCRUBS], &[piped()]).await;
    let mut peer = broker.connect().await;
    peer.produce(batch(&SENT)).await.unwrap();
    let path = broker.dir.path().join(FIRST_SEGMENT).with_extension("log");
    let read = || contents(&*broker.disk.open(&path, Access::Read).unwrap());
    Harm::Flip.apply(&broker.disk, &path);
    let damaged = read();

    let mut server = broker.server;
    for _ in 0..2 {
        let mut peer = Peer::connect(server.address()).await;
        eventually("it says why it is offline", async || {
            let status = peer.describe().await.partitions.remove(0).status;
            status.is_err_and(|why| why.contains("00000000.log") && why.contains("Damaged files"))
        })
        .await;
        assert!(peer.produce(batch(&["0c"])).await.unwrap_err().is_retriable());
        assert_eq!(peer.values("t", 1).await, ["1a"]);
        assert!(server.shutdown().await.unwrap_err().is_storage());
        assert_eq!(read(), damaged);
        server = Server::start(broker.config.clone(), broker.plugins.clone()).await.unwrap();
    }

    server.shutdown().await.unwrap_err();
    // A second flip undoes the first.
    Harm::Flip.apply(&broker.disk, &path);
    let server = Server::start(broker.config, broker.plugins).await.unwrap();
    let mut peer = Peer::connect(server.address()).await;
    peer.insist(batch(&["0a", "0c"])).await;
    assert_eq!(peer.values("t", 0).await, ["0a", "0b", "0c"]);
}
