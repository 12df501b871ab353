//! Nodes that reach one another in memory, and the faults between them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::*;
use crate::message::{Envelope, Request, decode};
use crate::{Cluster, Error, Transport};

#[derive(Default)]
pub(super) struct Wires {
    listening: BTreeMap<String, (NodeId, Quorum)>,
    /// Calls to and from these nodes time out.
    silent: BTreeSet<i32>,
    /// The answer to the next forwarded request is lost.
    pub(super) loses_an_answer: bool,
    pub(super) snapshot_parts: usize,
    pub(super) largest_snapshot_part_bytes: usize,
    pub(super) pre_votes: usize,
    pub(super) polls: usize,
}

struct Port {
    me: i32,
    wires: Arc<Mutex<Wires>>,
}

#[async_trait]
impl Transport for Port {
    async fn call(
        &self,
        node: NodeId,
        address: &str,
        message: Bytes,
        limit: Duration,
    ) -> Result<Bytes, String> {
        let (target, is_silent, loses_answer) = {
            let mut wires = self.wires.lock();
            let mut loses_answer = false;
            match decode::<Envelope>(&message)?.request {
                Request::Ask(_) => loses_answer = std::mem::take(&mut wires.loses_an_answer),
                Request::PreVote(_) => wires.pre_votes += 1,
                Request::Status => wires.polls += 1,
                Request::Snapshot(_) => {
                    wires.snapshot_parts += 1;
                    wires.largest_snapshot_part_bytes =
                        wires.largest_snapshot_part_bytes.max(message.len());
                }
                _ => {}
            }
            let is_silent = wires.silent.contains(&self.me) || wires.silent.contains(&node.0);
            (wires.listening.get(address).cloned(), is_silent, loses_answer)
        };
        if is_silent {
            sleep(limit).await;
            return Err("timed out".to_owned());
        }
        let (_, quorum) = target.filter(|(found, _)| *found == node).ok_or("refused")?;
        let answer = timeout(limit, quorum.serve(message)).await.map_err(|_| "timed out")?;
        if loses_answer { Err("the connection broke".to_owned()) } else { answer }
    }
}

pub(super) struct Net {
    folder: TempDir,
    pub(super) wires: Arc<Mutex<Wires>>,
    /// The first part of every address.
    pub(super) site: &'static str,
}

impl Net {
    pub(super) fn new() -> Net {
        Net { folder: TempDir::new().unwrap(), wires: Arc::default(), site: "here" }
    }

    /// The voters 1, 2 and 3, all seated.
    pub(super) async fn of_three() -> Net {
        let net = Net::new();
        for id in 1..=3 {
            net.start(id, &[1, 2, 3]).await;
        }
        net.settle(&[1, 2, 3], &[]).await;
        net
    }

    pub(super) fn path(&self, id: i32) -> PathBuf {
        self.folder.path().join(id.to_string())
    }

    pub(super) fn address(&self, id: i32) -> String {
        format!("{}-{id}", self.site)
    }

    pub(super) fn cluster(&self, id: i32, voters: &[i32]) -> Cluster {
        Cluster {
            address: self.address(id),
            voters: voters.iter().map(|&voter| (NodeId(voter), self.address(voter))).collect(),
            is_founded: false,
            transport: Arc::new(Port { me: id, wires: self.wires.clone() }),
        }
    }

    pub(super) async fn start(&self, id: i32, voters: &[i32]) -> Quorum {
        let cluster = self.cluster(id, voters);
        let quorum = Quorum::open_in(&self.path(id), NodeId(id), cluster).await.unwrap();
        self.wires.lock().listening.insert(self.address(id), (NodeId(id), quorum.clone()));
        quorum
    }

    pub(super) fn node(&self, id: i32) -> Quorum {
        self.wires.lock().listening[&self.address(id)].1.clone()
    }

    pub(super) async fn kill(&self, id: i32) {
        let (_, quorum) = self.wires.lock().listening.remove(&self.address(id)).unwrap();
        quorum.shutdown().await;
    }

    pub(super) async fn wipe(&self, id: i32) {
        self.kill(id).await;
        std::fs::remove_file(self.path(id)).unwrap();
    }

    pub(super) fn silence(&self, ids: &[i32]) {
        self.wires.lock().silent = ids.iter().copied().collect();
    }

    /// Waits until one of these nodes leads and the rest know it, and returns it and the rest.
    pub(super) async fn leader_among(&self, ids: &[i32]) -> (i32, Vec<i32>) {
        let leader = || {
            let leader = ids.iter().copied().find(|&id| self.node(id).is_leader())?;
            ids.iter().all(|&id| self.node(id).leader() == Some(NodeId(leader))).then_some(leader)
        };
        let mut found = None;
        until("a leader", || {
            found = leader();
            found.is_some()
        })
        .await;
        (found.unwrap(), ids.iter().copied().filter(|&id| Some(id) != found).collect())
    }

    /// Waits until these nodes, and no others, have their seats, and all of them know it.
    pub(super) async fn settle(&self, voters: &[i32], learners: &[i32]) {
        let ids = [voters, learners].concat();
        let seat = |&id: &i32| (self.node(id).local.me(), self.address(id), voters.contains(&id));
        let wanted: BTreeSet<_> = ids.iter().map(seat).collect();
        let agrees = |&id: &i32| {
            self.node(id).local.look(|now| {
                let known = now.committed_membership_config.membership();
                let seats = known.nodes().map(|(&seat, recorded)| {
                    (seat, recorded.addr.clone(), crate::seat::votes(known, seat))
                });
                known.get_joint_config().len() == 1 && seats.collect::<BTreeSet<_>>() == wanted
            })
        };
        until("the membership", || ids.iter().all(agrees)).await;
        self.leader_among(&ids).await;
    }

    /// Waits until the nodes have asked around for a leader this many more times.
    pub(super) async fn await_polls(&self, count: usize) {
        let wanted = self.wires.lock().polls + count;
        until("polls", || self.wires.lock().polls >= wanted).await;
    }
}

impl Drop for Net {
    /// The nodes and the wires hold one another.
    fn drop(&mut self) {
        let listening = std::mem::take(&mut self.wires.lock().listening);
        drop(listening);
    }
}

pub(super) async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let met = timeout(Duration::from_secs(60), async {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    });
    met.await.unwrap_or_else(|_| panic!("waited in vain for {what}"));
}

/// Reserves producer ids, outlasting any election.
pub(super) async fn reserve_patiently(quorum: &Quorum) -> i64 {
    for _ in 0..10 {
        match reserve_ids(quorum).await {
            Err(Error::NoLeader) => {}
            reserved => return reserved.unwrap(),
        }
    }
    panic!("no leader was elected");
}
