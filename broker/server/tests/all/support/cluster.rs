//! Three voters in this process. Each has a thread and a runtime of its own, so that a kill ends all
//! its tasks at once.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use weirlog_log::disk::{Access, Disk, MemoryDisk};
use weirlog_pipeline::TopicSpec;
use weirlog_records::NodeId;
use weirlog_server::admin::{self, Describe, PartitionReport};
use weirlog_server::{Config, Server};

use super::{
    BY_NAME, MODULE, Peer, Plugins, base_offset, creatable, eventually, piped_with, produce_request,
};

pub const NODES: [i32; 3] = [1, 2, 3];
pub const HOUR_MS: u64 = 3_600_000;

pub struct Cluster {
    members: Vec<Member>,
    settings: Vec<(String, String)>,
}

pub struct Member {
    /// It comes first, so that the node is gone before its folder.
    running: Option<Running>,
    pub disk: MemoryDisk,
    pub plugins: Arc<Plugins>,
    pub dir: TempDir,
    /// Bound and never listening: while the node is down its port refuses, and nothing else can take it.
    port: TcpSocket,
}

struct Running {
    address: SocketAddr,
    /// Sending asks for a clean stop, and dropping kills.
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.take();
        let outcome = self.thread.take().map_or(Ok(()), JoinHandle::join);
        assert!(outcome.is_ok() || thread::panicking(), "a node panicked");
    }
}

impl Member {
    fn new() -> Member {
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (running, disk, plugins) = Default::default();
        Member { running, disk, plugins, dir: tempfile::tempdir().unwrap(), port }
    }

    /// The bytes of a partition's batches. Each replica rolls its segments by itself.
    pub fn log(&self, partition: &str) -> Vec<u8> {
        let dir = self.dir.path().join("logs").join(partition);
        let mut names = self.disk.list(&dir).unwrap_or_default();
        names.sort();
        // A segment may be cut or removed meanwhile.
        let read = |name: &String| {
            let file = self.disk.open(&dir.join(name), Access::Read).ok()?;
            let mut bytes = vec![0; file.size().ok()? as usize];
            file.read(&mut bytes, 0).ok().map(|()| bytes)
        };
        names.iter().filter(|name| name.ends_with(".log")).filter_map(read).flatten().collect()
    }

    pub fn holds(&self, partition: &str, value: &str) -> bool {
        self.log(partition).windows(value.len()).any(|bytes| bytes == value.as_bytes())
    }
}

impl Cluster {
    /// Leadership moves only when a test makes it, so a node that a busy machine starves is not fenced.
    pub async fn start(settings: &[(&str, &str)]) -> Cluster {
        let calm = [
            ("auto.leader.rebalance.enable", "false"),
            ("broker.session.timeout.ms", "60000"),
            ("replica.lag.time.max.ms", "60000"),
        ];
        let settings = calm.iter().chain(settings).map(|&(name, to)| (name.into(), to.into()));
        let members = NODES.map(|_| Member::new()).into();
        let mut cluster = Cluster { members, settings: settings.collect() };
        cluster.run(&NODES).await;
        cluster
    }

    /// `t` and `dead` on every node. Node 1 leads `t-0`, and node 2 is next in line.
    pub async fn piped(settings: &[(&str, &str)], window_ms: u64) -> Cluster {
        let cluster = Cluster::start(settings).await;
        cluster.place("t", &[&[1, 2, 3], &[2, 3, 1]]).await;
        cluster.place("dead", &[&[3, 1, 2]]).await;
        cluster.apply(piped_with(|spec| spec.dedup.as_mut().unwrap().window_ms = window_ms)).await;
        // Or the fill would run plugins over the test's records, and take offsets among them.
        cluster.connect(1).await.filled().await;
        cluster
    }

    pub fn node(&self, node: i32) -> &Member {
        &self.members[node as usize - 1]
    }

    fn node_mut(&mut self, node: i32) -> &mut Member {
        &mut self.members[node as usize - 1]
    }

    /// Starts nodes that are down, all at once.
    pub async fn run(&mut self, nodes: &[i32]) {
        let started = join_all(nodes.iter().map(|node| self.launch(*node))).await;
        for (node, running) in nodes.iter().zip(started) {
            self.node_mut(*node).running = Some(running);
        }
    }

    async fn launch(&self, node: i32) -> Running {
        let address = |node: i32| self.node(node).port.local_addr().unwrap().to_string();
        let (member, voters) = (self.node(node), NODES.map(|id| (NodeId(id), address(id))));
        let mut config = Config::new(member.dir.path());
        (config.node, config.disk) = (NodeId(node), Arc::new(member.disk.clone()));
        (config.cluster_listen, config.voters) = (Some(address(node)), voters.into());
        config.settings.extend(self.settings.clone());

        let ((stop, stopping), (ready, address)) = (oneshot::channel(), oneshot::channel());
        let plugins = member.plugins.clone();
        let serve = async move {
            let start = tokio::time::timeout(super::PATIENCE, Server::start(config, plugins));
            let server = start.await.expect("the node starts").unwrap();
            if ready.send(server.address()).is_ok() && stopping.await.is_ok() {
                server.shutdown().await.unwrap();
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let thread = thread::spawn(move || runtime.unwrap().block_on(serve));
        Running { address: address.await.unwrap(), stop: Some(stop), thread: Some(thread) }
    }

    /// Ends a node as `kill -9` would: what it wrote stays, synced or not.
    pub fn kill(&mut self, node: i32) {
        self.node_mut(node).running = None;
    }

    /// Kills a node, and loses the writes to its partitions that were not synced.
    pub fn cut_power(&mut self, node: i32) {
        self.kill(node);
        self.node_mut(node).disk = self.node(node).disk.after_power_cut(|_| 0);
    }

    /// Kills a node, and loses all that it had.
    pub fn wipe(&mut self, node: i32) {
        self.kill(node);
        let member = self.node_mut(node);
        (member.disk, member.dir) = (MemoryDisk::default(), tempfile::tempdir().unwrap());
    }

    pub fn shut_down(&mut self, node: i32) {
        let mut running = self.node_mut(node).running.take().unwrap();
        running.stop.take().unwrap().send(()).unwrap();
    }

    pub async fn connect(&self, node: i32) -> Peer {
        Peer::connect(self.node(node).running.as_ref().unwrap().address).await
    }

    fn up(&self) -> impl Iterator<Item = i32> {
        NODES.into_iter().filter(|node| self.node(*node).running.is_some())
    }

    pub async fn any(&self) -> Peer {
        self.connect(self.up().next().unwrap()).await
    }

    /// Creates a topic with these replicas for each partition.
    pub async fn place(&self, topic: &str, partitions: &[&[i32]]) {
        let assignments = (0..).zip(partitions).map(|(index, nodes)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(index)
                .with_broker_ids(nodes.iter().map(|node| (*node).into()).collect())
        });
        let topic = creatable(topic).with_num_partitions(-1).with_replication_factor(-1);
        self.any().await.create(topic.with_assignments(assignments.collect())).await.unwrap();
    }

    pub async fn apply(&self, topic: TopicSpec) {
        let mut peer = self.any().await;
        admin::upload(&mut peer, &Bytes::from_static(MODULE)).await.unwrap();
        peer.apply(topic).await.unwrap();
    }

    /// Waits until every node that is up describes a partition so.
    pub async fn until(
        &self,
        (topic, index): (&str, usize),
        what: &str,
        holds: impl Fn(&PartitionReport) -> bool,
    ) -> PartitionReport {
        let (request, mut last) = (Describe { topic: Some(topic.into()) }, None);
        for node in self.up() {
            let mut peer = self.connect(node).await;
            eventually(&format!("{topic}-{index}, on node {node}: {what}"), async || {
                let topics = admin::call(&mut peer, &request).await.ok();
                last = topics.map(|mut topics| topics.remove(0).partitions.remove(index));
                last.as_ref().is_some_and(&holds)
            })
            .await;
        }
        last.unwrap()
    }

    /// Waits until a node leads partition 0 of `t`, and connects to it.
    pub async fn led_by(&self, node: i32) -> Peer {
        self.until(("t", 0), "it has that leader", |it| it.leader == Some(NodeId(node))).await;
        self.connect(node).await
    }

    /// Waits until all of a partition's replicas are in sync and hold the same bytes.
    pub async fn in_sync(&self, topic: &str, index: usize) -> PartitionReport {
        self.until((topic, index), "the replicas are the same", |it| {
            let log = |node: &NodeId| self.node(node.0).log(&format!("{topic}-{index}"));
            it.isr.len() == it.replicas.len()
                && it.replica_ends.len() == it.replicas.len()
                && it.replica_ends.iter().all(|(_, end)| *end == it.replica_ends[0].1)
                && it.replicas.iter().all(|node| log(node) == log(&it.replicas[0]))
        })
        .await
    }

    /// Waits until consumers of a partition read exactly these values.
    pub async fn expect(&self, topic: &str, index: usize, values: &[&str]) {
        let report = self
            .until((topic, index), "enough is committed", |it| {
                it.status.as_ref().is_ok_and(|status| status.end_offset.0 >= values.len() as i64)
            })
            .await;
        let (mut peer, mut found) = (self.connect(report.leader.unwrap().0).await, Vec::new());
        eventually("enough can be read", async || {
            found = peer.values(topic, index as i32).await;
            found.len() >= values.len()
        })
        .await;
        assert_eq!(found, values, "{topic}-{index}");
    }
}

impl Peer {
    /// Produces with `acks=1`.
    pub async fn produce_to_leader(&mut self, batch: Bytes) -> i64 {
        base_offset(self.call_at(BY_NAME, &produce_request(1, batch)).await.unwrap()).unwrap()
    }
}
