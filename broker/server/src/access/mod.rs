//! Who is asking, and whether they may. Kafka's APIs, Weirlog's own and HTTP all ask a [`Caller`].

mod audit;
mod certificates;
mod passwords;
mod summary;
mod superuser;
mod throttle;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use kafka_protocol::ResponseError;
pub(crate) use weirlog_cluster::access::Operation;
use weirlog_cluster::access::{ANONYMOUS, Asker, CLUSTER_NAME, ResourceKind, Term};
use weirlog_cluster::{Address, Broker};

pub(crate) use audit::Audit;
pub(crate) use certificates::Certificates;
pub(crate) use passwords::{FAILURE_DELAY, Hashing, WRONG_PASSWORD, credential};
pub(crate) use summary::some_of;
pub(crate) use superuser::enrol_superuser;
pub(crate) use throttle::{Meters, Quota};

use crate::node::Node;
use crate::ports::Port;

/// As much of a name as a message repeats.
const SHOWN_CHARS: usize = 256;

/// A resource that ACLs are about.
#[derive(Clone, Copy)]
pub(crate) enum On<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
}

impl<'a> On<'a> {
    fn parts(self) -> (ResourceKind, &'a str) {
        match self {
            On::Cluster => (ResourceKind::Cluster, CLUSTER_NAME),
            On::Topic(name) => (ResourceKind::Topic, name),
            On::Group(name) => (ResourceKind::Group, name),
            On::TransactionalId(name) => (ResourceKind::TransactionalId, name),
        }
    }
}

/// How a client has shown who it is.
pub(crate) enum Proof {
    None,
    /// With its subject.
    Certificate(String),
    /// With its user.
    Password(String),
}

/// The user at the other end of a connection.
pub(crate) struct Caller {
    pub node: Arc<Node>,
    pub user: Arc<str>,
    pub host: IpAddr,
    listener: Arc<str>,
    has_password: bool,
    /// Whether ACLs apply. They do not to a superuser, nor on a node that has none.
    pub is_restricted: bool,
    /// Until when a quota keeps the connection from being read, or zero.
    muted_until_ms: AtomicU64,
}

/// A right that a caller lacks.
#[derive(Clone, Debug)]
pub(crate) struct Denied {
    user: Arc<str>,
    operation: Operation,
    kind: ResourceKind,
    name: Option<String>,
}

impl Denied {
    /// For a caller that gave only the resource's id, and must not learn its name.
    pub fn unnamed(self) -> Denied {
        Denied { name: None, ..self }
    }

    pub fn error(&self) -> ResponseError {
        match self.kind {
            ResourceKind::Topic => ResponseError::TopicAuthorizationFailed,
            ResourceKind::Group => ResponseError::GroupAuthorizationFailed,
            ResourceKind::TransactionalId => ResponseError::TransactionalIdAuthorizationFailed,
            _ => ResponseError::ClusterAuthorizationFailed,
        }
    }

    /// What is lacking, in a few words and with no name.
    pub fn lack(&self) -> String {
        let kind = match self.kind {
            ResourceKind::Cluster => "cluster".to_owned(),
            kind => kind.to_string(),
        };
        format!("lacks the right to {} on the {kind}", self.operation)
    }

    pub fn code(&self) -> i16 {
        self.error().code()
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Denied { user, operation, kind, name } = self;
        match name.as_ref().filter(|_| *kind != ResourceKind::Cluster) {
            Some(name) => {
                write!(f, "user {user:?} lacks the right to {operation} on {kind} {name:?}")
            }
            None => write!(f, "user {user:?} {}", self.lack()),
        }
    }
}

impl Caller {
    pub fn new(node: Arc<Node>, port: &Port, host: IpAddr, proof: Proof) -> Caller {
        let has_password = matches!(proof, Proof::Password(_));
        let user = match proof {
            Proof::None => ANONYMOUS.to_owned(),
            Proof::Certificate(user) | Proof::Password(user) => user,
        };
        Caller {
            is_restricted: node.enforces_acls() && !node.superusers.contains(&user),
            user: user.into(),
            host: host.to_canonical(),
            listener: port.name.clone(),
            has_password,
            ..Caller::itself(node)
        }
    }

    /// The node, doing what nobody has asked of it just now.
    pub fn itself(node: Arc<Node>) -> Caller {
        Caller {
            user: format!("node {}", node.id).into(),
            node,
            host: Ipv4Addr::LOCALHOST.into(),
            listener: Arc::default(),
            has_password: false,
            is_restricted: false,
            muted_until_ms: AtomicU64::new(0),
        }
    }

    /// Whether its user has been deleted since it logged in.
    pub fn is_revoked(&self) -> bool {
        self.has_password && !self.node.quorum.metadata().access().users.contains(&self.user)
    }

    /// Where it reaches a node: on the listener of the same name as the one that it came by.
    pub fn way_to<'b>(&self, broker: &'b Broker) -> Option<&'b Address> {
        broker.endpoint.addresses.get(&*self.listener)
    }

    /// For choosing what to show. A no is not recorded.
    pub fn may(&self, operation: Operation, on: On<'_>) -> bool {
        let (kind, name) = on.parts();
        !self.is_restricted
            || self.node.quorum.metadata().access().acls.allow(self.asker(), operation, kind, name)
    }

    /// For what it has asked for. A denial goes to the audit log.
    pub fn needs(&self, operation: Operation, on: On<'_>) -> Result<(), Denied> {
        let (kind, name) = on.parts();
        if self.may(operation, on) { Ok(()) } else { Err(self.deny(operation, kind, Some(name))) }
    }

    /// The same, for a right that it may have on any topic at all.
    pub fn needs_on_some_topic(&self, operation: Operation) -> Result<(), Denied> {
        let (metadata, kind) = (self.node.quorum.metadata(), ResourceKind::Topic);
        match !self.is_restricted
            || metadata.access().acls.allow_some(self.asker(), operation, kind)
        {
            true => Ok(()),
            false => Err(self.deny(operation, kind, None)),
        }
    }

    /// The same, for a right that one on the cluster gives for every topic.
    pub fn needs_here_or_on_cluster(
        &self,
        operation: Operation,
        topic: &str,
    ) -> Result<(), Denied> {
        if self.may(operation, On::Cluster) {
            Ok(())
        } else {
            self.needs(operation, On::Topic(topic))
        }
    }

    /// All that it may do to a resource, as Kafka's bits.
    pub fn operations(&self, on: On<'_>) -> i32 {
        let allowed = on.parts().0.operations().iter().filter(|it| self.may(**it, on));
        allowed.fold(0, |bits, operation| bits | 1 << operation.code())
    }

    fn asker(&self) -> Asker<'_> {
        Asker { user: &self.user, host: self.host }
    }

    fn deny(&self, operation: Operation, kind: ResourceKind, name: Option<&str>) -> Denied {
        let name = name.map(|name| name.chars().take(SHOWN_CHARS).collect());
        let denied = Denied { user: self.user.clone(), operation, kind, name };
        self.note_denial(&denied);
        denied
    }
}

impl Node {
    /// A node with no superuser lets everyone do everything.
    pub fn enforces_acls(&self) -> bool {
        !self.superusers.is_empty()
    }
}
