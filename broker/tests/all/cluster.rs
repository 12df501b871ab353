//! Clusters of real processes, and `weirlog cluster`.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{self, Broker, Folder, Process, eventually};

/// A port on which nothing listens. The closed connection keeps other tests from being given it.
fn free_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _caller = TcpStream::connect(address).unwrap();
    drop(listener.accept().unwrap());
    address.to_string()
}

pub struct Cluster {
    nodes: BTreeMap<u64, Broker>,
    cluster_addresses: BTreeMap<u64, String>,
    voters: String,
    flags: &'static str,
}

impl Cluster {
    /// Nodes 1 to 3, all voters, with room for a node 4.
    fn start() -> Cluster {
        Cluster::start_with("")
    }

    /// The same, with more flags for each node.
    pub fn start_with(flags: &'static str) -> Cluster {
        let cluster_addresses: BTreeMap<_, _> = (1..=4).map(|id| (id, free_address())).collect();
        let voters = [1, 2, 3].map(|id| format!("{id}@{}", cluster_addresses[&id])).join(",");
        let mut cluster = Cluster { nodes: BTreeMap::new(), cluster_addresses, voters, flags };
        cluster.add(&[1, 2, 3]);
        cluster
    }

    fn serve(&self, id: u64, folder: &Folder) -> Process {
        let (serve, listen, voters) = (Broker::SERVE, &self.cluster_addresses[&id], &self.voters);
        // No test here waits for a session to run out, and a busy machine must not end one.
        Process::spawn(&mut folder.weirlog(&format!(
            "{serve} --node-id {id} --rack r{id} --cluster-listen {listen} --voters {voters} \
             --set broker.session.timeout.ms=120000 {}",
            self.flags
        )))
    }

    /// Starts these nodes together, and waits for all.
    fn add(&mut self, ids: &[u64]) {
        let start = |id: &u64| {
            let folder = Folder::new();
            (*id, self.serve(*id, &folder), folder)
        };
        for (id, process, folder) in ids.iter().map(start).collect::<Vec<_>>() {
            self.nodes.insert(id, Broker::when_ready(folder, process));
        }
    }

    /// Starts nodes that are down on their own folders, and waits for all.
    pub fn restart(&mut self, ids: &[u64]) {
        let folders: Vec<_> = ids.iter().map(|id| self.nodes.remove(id).unwrap().folder).collect();
        let processes: Vec<_> =
            ids.iter().zip(&folders).map(|(id, folder)| self.serve(*id, folder)).collect();
        for ((id, folder), process) in ids.iter().zip(folders).zip(processes) {
            self.nodes.insert(*id, Broker::when_ready(folder, process));
        }
    }

    pub fn node(&self, id: u64) -> &Broker {
        &self.nodes[&id]
    }

    pub fn signal(&mut self, id: u64, signal: Signal) -> Option<i32> {
        self.nodes.get_mut(&id).unwrap().process.stop(signal).status
    }
}

/// The status, once the controller and every partition's leader have answered in time for it.
fn status(broker: &Broker) -> Value {
    eventually("a controller, and a leader for every partition", || {
        let status = broker.run("cluster status --json").json();
        (status["controller"].is_u64() && status["offline"] == json!([])).then_some(status)
    })
}

/// One field of every node.
fn column(status: &Value, field: &str) -> Value {
    harness::column(&status["nodes"], field)
}

/// Creates topic `t`, puts records in each partition, and gives them as `consume` prints them.
fn fill(broker: &Broker, partitions: u32, replicas: u32) -> Vec<String> {
    let flags = format!("--partitions {partitions} --replication-factor {replicas}");
    broker.run(&format!("topic create t {flags}")).ok();
    let fill_one = |partition| {
        let values: Vec<_> = (0..50).map(|number| format!("{partition}-{number}")).collect();
        broker.pipe(&format!("produce t --partition {partition}"), values.join("\n")).ok();
        values
    };
    (0..partitions).flat_map(fill_one).collect()
}

#[test]
fn status_follows_the_nodes_as_they_stop_and_sigterm_hands_leadership_over() {
    let mut cluster = Cluster::start();
    let mut values = fill(cluster.node(1), 3, 3);
    let healthy = status(cluster.node(2));
    assert_eq!(column(&healthy, "address"), json!([1, 2, 3].map(|id| &cluster.node(id).address)));
    assert_eq!(column(&healthy, "rack"), json!(["r1", "r2", "r3"]));
    assert_eq!(column(&healthy, "voter"), json!([true, true, true]));
    assert_eq!(column(&healthy, "replicas"), json!([3, 3, 3]));
    assert_eq!(column(&healthy, "leaders"), json!([1, 1, 1]));
    assert_eq!(healthy["under_replicated"], json!([]));
    assert_eq!(healthy["cluster_id"], status(cluster.node(3))["cluster_id"]);

    // "Stopped" comes only from the node's own request; one that had merely gone would be fenced.
    assert_eq!(cluster.signal(1, Signal::TERM), Some(0));
    let after = status(cluster.node(2));
    assert_eq!(column(&after, "status"), json!(["stopped", "active", "active"]));
    assert_eq!(column(&after, "leaders")[0], 0);
    assert_eq!(after["under_replicated"].as_array().unwrap().len(), 3);
    assert_eq!(after["under_minimum"], json!([]));
    let text = cluster.node(2).run("cluster status").ok();
    assert!(text.contains("under-replicated  3  t-0 t-1 t-2"), "{text}");

    let dead_first = format!("--bootstrap {},{}", cluster.node(1).address, cluster.node(3).address);
    cluster.node(2).pipe(&format!("produce t --partition 2 {dead_first}"), "last").ok();
    values.push("last".to_owned());
    let read = cluster.node(2).run(&format!("consume t --from-beginning {dead_first}")).ok();
    assert_eq!(read.lines().collect::<Vec<_>>(), values);

    cluster.signal(3, Signal::KILL);
    let alone = cluster.node(2).run("cluster status --json").json();
    assert_eq!(alone["controller"], Value::Null);
    assert_ne!(alone["offline"], json!([]));
}

#[test]
fn a_fourth_node_takes_its_share_and_then_the_place_of_a_voter() {
    let mut cluster = Cluster::start();
    let values = fill(cluster.node(1), 4, 3);
    cluster.node(1).run("cluster decommission 1").expect(2, &["add a node first"]);
    cluster.node(1).run("cluster voter add 4").expect(2, &["node 4 is not a member"]);
    cluster.add(&[4]);
    let planned = cluster.node(4).run("cluster rebalance --dry-run --json").json();
    assert_ne!(planned["moves"], json!([]));
    let joined = status(cluster.node(4));
    assert_eq!(column(&joined, "voter"), json!([true, true, true, false]));
    assert_eq!(column(&joined, "replicas"), json!([4, 4, 4, 0]));

    let done = cluster.node(4).run("cluster rebalance --throttle 1MiB --json").json();
    assert_eq!(done["moves"], planned["moves"]);
    let balanced = status(cluster.node(4));
    assert_eq!(column(&balanced, "replicas"), json!([3, 3, 3, 3]));
    assert_eq!(column(&balanced, "leaders"), json!([1, 1, 1, 1]));
    assert_eq!(balanced["throttle_bytes_per_second"], Value::Null);
    assert_eq!(cluster.node(4).values("t"), values);

    let voters = cluster.node(2).run("cluster voter add 4 --json").json();
    assert_eq!(voters["voters"], json!([1, 2, 3, 4]));
    // Through the very node that leaves.
    let left = cluster.node(1).run("cluster decommission 1 --json").json();
    assert_eq!(left["voters"], json!([2, 3, 4]));
    let mut gone = cluster.nodes.remove(&1).unwrap();
    gone.process.finish().expect(0, &["Node 1 has been decommissioned"]);
    let rest = status(cluster.node(4));
    assert_eq!(column(&rest, "id"), json!([2, 3, 4]));
    assert_eq!(column(&rest, "replicas"), json!([4, 4, 4]));
    assert_eq!(cluster.node(4).values("t"), values);
    assert_eq!(cluster.node(2).run("cluster decommission 1 --json").json()["was_member"], false);
}

#[test]
fn a_dead_voter_is_decommissioned_by_a_command_that_was_interrupted_and_run_again() {
    let mut cluster = Cluster::start();
    let values = fill(cluster.node(1), 2, 3);
    cluster.add(&[4]);
    cluster.signal(3, Signal::KILL);
    // A pause holds the moves up, since it is the node that they go to.
    cluster.node(4).process.pause();
    let mut first = Process::spawn(&mut cluster.node(1).weirlog("cluster decommission 3"));
    first.wait_for("Moving 2 partitions, at up to 50.0 MiB a second");
    first.stop(Signal::KILL);
    let halfway = status(cluster.node(2));
    assert_eq!(column(&halfway, "leaving"), json!([false, false, true, false]));
    assert_eq!(halfway["throttle_bytes_per_second"], 50 << 20);
    let progress = eventually("a move's progress", || {
        Some(status(cluster.node(2))["moves"][0]["progress"].clone()).filter(Value::is_object)
    });
    assert_eq!((&progress["copied_offsets"], &progress["total_offsets"]), (&json!(0), &json!(50)));

    cluster.node(4).process.resume();
    cluster.node(1).run("cluster decommission 3").expect(0, &["2 voters survive no more"]);
    let rest = status(cluster.node(1));
    assert_eq!(column(&rest, "id"), json!([1, 2, 4]));
    assert_eq!(column(&rest, "replicas"), json!([2, 2, 2]));
    assert_eq!(cluster.node(4).values("t"), values);
    let voters = cluster.node(1).run("cluster voter remove 2 --json").json();
    assert_eq!(voters["voters"], json!([1]));
    cluster.node(1).run("cluster voter remove 1").expect(2, &["the last voter"]);
}

#[test]
fn a_node_of_another_cluster_is_refused_and_keeps_its_records() {
    let cluster = Cluster::start();
    let stranger = Broker::start_in(Folder::new(), "--node-id 4");
    stranger.pipe("produce own", "a").ok();
    let folder = stranger.stop();
    cluster.serve(4, &folder).finish().expect(1, &["cluster", "check --voters"]);
    assert_eq!(column(&status(cluster.node(1)), "id"), json!([1, 2, 3]));
    assert_eq!(Broker::start_in(folder, "--node-id 4").values("own"), ["a"]);
}

#[test]
fn wrong_cluster_flags_are_usage_errors() {
    let folder = Folder::new();
    for (flags, complaint) in [
        ("--voters 127.0.0.1:1", "write it as ID@HOST:PORT"),
        ("--voters 1@nowhere", "is not one HOST:PORT"),
        ("--voters 1@127.0.0.1:1,1@127.0.0.1:2", "node 1 is listed twice"),
        ("--voters 1@127.0.0.1:1", "needs both --cluster-listen and --voters"),
        ("--cluster-listen 127.0.0.1:0", "needs both --cluster-listen and --voters"),
    ] {
        folder.run(&format!("{} {flags}", Broker::SERVE)).expect(2, &[complaint]);
    }
    let nobody = free_address();
    let run = |args: &str| folder.run(&format!("cluster --bootstrap {nobody}{args}"));
    run(" rebalance --throttle 0").expect(2, &["above zero"]);
    run(" decommission one").expect(2, &["a node's id"]);
    run(", status").expect(2, &["is not one HOST:PORT"]);
}
