//! Short names for what happens to a cluster. They mean partition 0 of `t` unless they say.

use weirlog_cluster::settings::Settings;
use weirlog_cluster::{
    Assignment, Command, Endpoint, Identity, IsrChange, Layout, Metadata, Outcome, Refusal,
    Registration, Status,
};
use weirlog_records::{BrokerEpoch, NodeId, PartitionId};

pub fn ids(nodes: &[i32]) -> Vec<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

/// What a node's last process left behind.
#[derive(Clone, Copy, PartialEq)]
pub enum Left {
    Everything,
    WhatWasSynced,
    Nothing,
}

#[derive(Clone, Default)]
pub struct World(pub Metadata);

impl World {
    /// Active nodes from 1 to `nodes`, with no topic.
    pub fn of(nodes: i32) -> World {
        let mut world = World::default();
        (1..=nodes).for_each(|node| world.add(node, None));
        world
    }

    /// The same with `t`, whose one partition has these replicas.
    pub fn with(nodes: i32, replicas: &[i32], settings: &[(&str, &str)]) -> World {
        let mut world = World::of(nodes);
        let settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let layout = Layout::Manual(vec![ids(replicas)]);
        world.0.apply(Command::CreateTopic { name: "t".into(), layout, settings }).unwrap();
        world
    }

    pub fn spread(&mut self, partitions: i32, replication_factor: i16) {
        let layout = Layout::Spread { partitions, replication_factor: Some(replication_factor) };
        let (name, settings) = ("t".into(), Settings::new());
        self.0.apply(Command::CreateTopic { name, layout, settings }).unwrap();
    }

    /// A new process on a new disk.
    pub fn registration(&self, node: i32) -> Registration {
        Registration {
            node: NodeId(node),
            endpoint: Endpoint::default(),
            incarnation: self.0.revision(),
            storage: self.0.revision(),
            stopped_cleanly: None,
            identity: Identity::default(),
        }
    }

    pub fn add(&mut self, node: i32, rack: Option<&str>) {
        let mut registration = self.registration(node);
        registration.endpoint.rack = rack.map(str::to_owned);
        self.admit(registration);
    }

    pub fn admit(&mut self, registration: Registration) {
        let node = registration.node.0;
        self.0.apply(Command::Register(registration)).unwrap();
        self.set(node, Status::Active).unwrap();
    }

    pub fn restart(&mut self, node: i32, left: Left) {
        let mut registration = self.registration(node);
        if left != Left::Nothing {
            registration.storage = self.0.brokers()[&NodeId(node)].storage;
        }
        registration.stopped_cleanly = (left == Left::Everything).then(|| self.epoch(node));
        self.admit(registration);
    }

    pub fn epoch(&self, node: i32) -> BrokerEpoch {
        self.0.brokers()[&NodeId(node)].epoch
    }

    pub fn set(&mut self, node: i32, status: Status) -> Result<Outcome, Refusal> {
        self.0.apply(Command::SetStatus { node: NodeId(node), epoch: self.epoch(node), status })
    }

    /// Fences nodes, one after the other.
    pub fn fence(&mut self, nodes: &[i32]) {
        for node in nodes {
            self.set(*node, Status::Fenced).unwrap();
        }
    }

    pub fn id(&self) -> PartitionId {
        self.0.assignments().next().unwrap().0
    }

    pub fn held(&self) -> &Assignment {
        self.0.assignment(self.id()).unwrap()
    }

    pub fn leader(&self) -> Option<i32> {
        self.held().leader.map(|leader| leader.0)
    }

    /// What a leader asks once a node has caught up.
    pub fn joining(&self, partition: PartitionId, node: i32) -> IsrChange {
        let held = self.0.assignment(partition).unwrap();
        let (isr, joining) = ([&held.isr[..], &[NodeId(node)]].concat(), NodeId(node));
        let joining = Some((joining, self.epoch(node)));
        IsrChange { partition, version: held.version, isr, joining }
    }

    pub fn change(&mut self, change: IsrChange) {
        self.0.apply(Command::ChangeIsr(vec![change])).unwrap();
    }

    pub fn catch_up(&mut self, node: i32) {
        self.change(self.joining(self.id(), node));
    }

    /// The outcome of a command that names one partition.
    pub fn each(&mut self, command: Command) -> Result<(), Refusal> {
        let Ok(Outcome::Each(mut outcomes)) = self.0.apply(command) else { panic!("no list") };
        outcomes.remove(0)
    }

    pub fn reassign(&mut self, to: Option<&[i32]>) -> Result<(), Refusal> {
        self.each(Command::Reassign(vec![(self.id(), to.map(ids))]))
    }
}
