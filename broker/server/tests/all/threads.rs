//! Which thread does the work changes no outcome, and a slow disk holds up only its own reader.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError::{CorruptMessage, UnknownTopicOrPartition};
use kafka_protocol::messages::{FetchRequest, ProduceRequest};
use parking_lot::{Condvar, Mutex};
use weirlog_log::disk::{Access, Disk, File, MemoryDisk};
use weirlog_pipeline::TopicSpec;
use weirlog_records::Codec;

use crate::support::*;

/// One request, with a batch for each of these partitions of `t`.
fn request(batches: Vec<(i32, Bytes)>) -> ProduceRequest {
    let mut request = produce_request(-1, Bytes::new());
    let parts = &mut request.topic_data[0].partition_data;
    let model = parts.remove(0);
    let part = |(index, bytes)| model.clone().with_index(index).with_records(Some(bytes));
    parts.extend(batches.into_iter().map(part));
    request
}

async fn outcomes(peer: &mut Peer, request: &ProduceRequest) -> Vec<(i16, i64)> {
    let response = peer.call_at(BY_NAME, request).await.unwrap();
    let parts = &response.responses[0].partition_responses;
    parts.iter().map(|part| (part.error_code, part.base_offset)).collect()
}

#[tokio::test]
async fn each_batch_of_a_request_gets_its_own_outcome_whatever_it_weighs() {
    for topic in [plain(), piped()] {
        let broker = Broker::start(&[], &[TopicSpec { partitions: Some(5), ..topic }]).await;
        let mut peer = broker.connect().await;
        peer.produce(batch(&["0 first"])).await.unwrap();
        let shrinks = format!("1{}", " ".repeat(500_000));
        let mut damaged = batch(&["3 lost"]).to_vec();
        *damaged.last_mut().unwrap() ^= 1;
        let request = request(vec![
            (2, build(&["2 slow"], Codec::Gzip, None, 1000)),
            (3, damaged.into()),
            (0, batch(&["0 second"])),
            (9, batch(&["nowhere"])),
            (1, build(&[&shrinks], Codec::Lz4, None, 1000)),
            (4, build(&["4 quick"], Codec::Lz4, None, 1000)),
        ]);
        let (corrupt, unknown) =
            ((CorruptMessage.code(), -1), (UnknownTopicOrPartition.code(), -1));
        let wanted = [(0, 0), corrupt, (0, 1), unknown, (0, 0), (0, 0)];
        assert_eq!(outcomes(&mut peer, &request).await, wanted);
        let stored: [&[&str]; 5] =
            [&["0 first", "0 second"], &[&shrinks], &["2 slow"], &[], &["4 quick"]];
        for (partition, values) in (0..).zip(stored) {
            assert_eq!(peer.values("t", partition).await, values);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn requests_that_vie_for_the_same_partitions_store_each_record_once_and_in_order() {
    let topic = TopicSpec { partitions: Some(3), ..piped_with(|spec| spec.dedup = None) };
    let broker = Broker::start(&[], &[topic]).await;
    let value =
        |from: i32, producer: usize, round: usize| format!("{} {producer} {round}", (from + 1) % 3);
    let produce = async |producer| {
        let mut peer = broker.connect().await;
        for round in 0..20 {
            let batches = (0..3).map(|from| (from, batch(&[value(from, producer, round)])));
            let outcomes = outcomes(&mut peer, &request(batches.collect())).await;
            assert!(outcomes.iter().all(|(error, _)| *error == 0), "{outcomes:?}");
        }
    };
    tokio::join!(produce(0), produce(1), produce(2));
    for from in 0..3 {
        let mut stored = broker.connect().await.values("t", (from + 1) % 3).await;
        stored.sort_by_key(|value| value[..3].to_owned());
        let sent = (0..3).flat_map(|by| (0..20).map(move |round| value(from, by, round)));
        assert_eq!(stored, Vec::from_iter(sent));
    }
}

#[derive(Debug, Default)]
struct Stall {
    /// Whether reads wait, and how many do.
    state: Mutex<(bool, usize)>,
    ended: Condvar,
}

/// A disk or a file whose reads can be held up.
#[derive(Debug)]
struct Slow<T>(T, Arc<Stall>);

impl Disk for Slow<MemoryDisk> {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Slow(self.0.open(path, access)?, self.1.clone())))
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }
    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.create_dir(dir)
    }
    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.remove_dir(dir)
    }
    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.sync_dir(dir)
    }
}

impl File for Slow<Arc<dyn File>> {
    fn read(&self, out: &mut [u8], at: u64) -> io::Result<()> {
        let mut state = self.1.state.lock();
        state.1 += 1;
        self.1.ended.wait_while_for(&mut state, |state| state.0, Duration::from_secs(40));
        state.1 -= 1;
        self.0.read(out, at)
    }
    fn write(&self, parts: &[&[u8]], at: u64) -> io::Result<()> {
        self.0.write(parts, at)
    }
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.truncate(size)
    }
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// The node has one network thread, which is the test's own.
#[tokio::test]
async fn a_consumer_that_waits_for_the_disk_holds_up_no_producer() {
    let mut broker = Broker::start(&[], &[plain()]).await;
    let (mut producer, old) = (broker.connect().await, "old".repeat(2000));
    for _ in 0..3 {
        producer.produce(batch(&[&old])).await.unwrap();
    }
    let stall = Arc::<Stall>::default();
    broker.config.disk = Arc::new(Slow(broker.disk.clone(), stall.clone()));
    let broker = broker.restart(|_| {}).await;
    let (mut producer, mut consumer) = (broker.connect().await, broker.connect().await);

    stall.state.lock().0 = true;
    consumer.send_at(BY_NAME, &fetch_request("t", 0, 1)).await.unwrap();
    eventually("the read has begun", async || stall.state.lock().1 > 0).await;
    assert_eq!(producer.produce(batch(&["new"])).await, Ok(3));
    assert_eq!(std::mem::replace(&mut *stall.state.lock(), (false, 1)), (true, 1));
    stall.ended.notify_all();
    let response = consumer.receive::<FetchRequest>(BY_NAME).await.unwrap();
    let found = records(response.responses[0].partitions[0].records.as_ref().unwrap());
    assert_eq!(found[..2], [(1, old.clone()), (2, old)]);
}
