//! The nodes' lives: registering, being fenced and coming back, and what each means for partitions.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use weirlog_records::{BrokerEpoch, NodeId};

use super::{Metadata, Refusal, Registration};

/// A registered node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    /// Where clients reach it.
    pub endpoint: Endpoint,
    /// Counts its starts. Nothing that an earlier process said or did is believed of this one.
    pub epoch: BrokerEpoch,
    /// Whether it may lead and be in sync.
    pub status: Status,
    /// The random number that its process drew.
    pub incarnation: u64,
    /// The random number that its data folder drew.
    pub storage: u64,
    /// Whether it is being decommissioned, and so takes no more partitions.
    pub is_retiring: bool,
}

/// Where clients reach a node, and where it stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// What each of its listeners advertises, by the listener's name.
    pub addresses: BTreeMap<String, Address>,
    /// Its failure domain. A partition's replicas are spread over as many as possible.
    pub rack: Option<String>,
}

/// Where clients are sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// A name or an IP address, with no brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Whether a node may lead and be in sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It may.
    Active,
    /// It is starting, or the controller has lost touch with it.
    Fenced,
    /// It has asked to stop. Only its next registration ends this.
    Stopped,
}

impl Broker {
    /// Whether it may lead and be in sync.
    pub fn is_active(&self) -> bool {
        self.status == Status::Active
    }
}

impl Metadata {
    pub(super) fn register(&mut self, registration: Registration) -> Result<BrokerEpoch, Refusal> {
        let Registration { node, endpoint, incarnation, storage, stopped_cleanly, identity } =
            registration;
        let earlier = self.brokers.get(&node);
        if let Some(same) = earlier.filter(|earlier| earlier.incarnation == incarnation) {
            return Ok(same.epoch);
        }
        let is_wiped = earlier.is_some_and(|earlier| earlier.storage != storage);
        if is_wiped && earlier.is_some_and(Broker::is_active) {
            return Err(Refusal::NodeIdInUse { node });
        }
        let is_trusted =
            !is_wiped && earlier.is_some_and(|earlier| Some(earlier.epoch) == stopped_cleanly);
        let (epoch, is_retiring) =
            (BrokerEpoch(self.revision + 1), earlier.is_some_and(|earlier| earlier.is_retiring));

        self.identity.get_or_insert(identity);
        self.brokers.insert(
            node,
            Broker { endpoint, epoch, status: Status::Fenced, incarnation, storage, is_retiring },
        );
        self.update_all(|_, assignment, _| match () {
            () if is_trusted || !assignment.replicas.contains(&node) => {}
            () if is_wiped => assignment.disown(node),
            () => assignment.distrust(node),
        });
        self.agree();
        Ok(epoch)
    }

    pub(super) fn set_status(
        &mut self,
        node: NodeId,
        epoch: BrokerEpoch,
        status: Status,
    ) -> Result<(), Refusal> {
        let is_current =
            |broker: &&mut Broker| broker.epoch == epoch && broker.status != Status::Stopped;
        self.brokers.get_mut(&node).filter(is_current).ok_or(Refusal::StaleNode { node })?.status =
            status;
        self.update_all(|_, _, _| {});
        Ok(())
    }

    pub(super) fn unregister(&mut self, node: NodeId) -> Result<(), Refusal> {
        match self.replica_count(node) {
            0 => {
                self.brokers.remove(&node).ok_or(Refusal::UnknownNode { node })?;
                self.forget_settings_of(node);
                Ok(())
            }
            replicas => Err(Refusal::NodeHoldsReplicas { node, replicas }),
        }
    }

    /// How many partitions a node holds, those on their way to or from it included.
    pub fn replica_count(&self, node: NodeId) -> usize {
        self.assignments().filter(|(_, assignment)| assignment.replicas.contains(&node)).count()
    }
}
