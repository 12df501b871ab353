//! Logins, rights and limits, on a node whose superuser is `root`.

/// A Kafka message with some fields set. `"text"` is any kind of string, `[{ … }]` a list of one
/// message, and `(value)` is taken as it is.
macro_rules! message {
    ($kind:ident { $($fields:tt)* }) => {{
        #[allow(unused_mut, reason = "there may be no field")]
        let mut message = kafka_protocol::messages::$kind::default();
        message!(@fill message; $($fields)*);
        message
    }};
    (@fill $it:expr; $($field:ident: $value:tt),* $(,)?) => { $(message!(@set $it.$field, $value);)* };
    (@set $place:expr, [{ $($fields:tt)* }]) => {
        $place.push(Default::default());
        message!(@fill $place[0]; $($fields)*);
    };
    (@set $place:expr, [$text:tt]) => {
        $place.push(Default::default());
        message!(@set $place[0], $text);
    };
    (@set $place:expr, ($value:expr)) => { $place = $value };
    (@set $place:expr, $text:literal) => {
        $place = kafka_protocol::protocol::StrBytes::from_static_str($text).into()
    };
}

mod connections;
mod http;
mod kafka_apis;
mod logins;
mod own_apis;
mod quotas;
mod table;
mod tls;

use std::net::SocketAddr;

use kafka_protocol::messages::create_acls_request::AclCreation;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use weirlog_cluster::access::{CLUSTER_NAME, Operation, Pattern, Permission, ResourceKind, Term};
use weirlog_pipeline::TopicSpec;
use weirlog_server::{Config, Listener, Security};
use weirlog_wire::scram::Mechanism;
use weirlog_wire::{Client, ClientError, Login, Password};

use crate::support::*;

/// Every user's.
const PASSWORD: &str = "open sesame";
/// The listener that asks for no login.
const OPEN: &str = "open";
/// In a filter, it stands for every value.
const ANY: i8 = 1;

/// An operation, and the resource that it is on.
type Right = (Operation, (ResourceKind, &'static str));

const CLUSTER: (ResourceKind, &str) = (ResourceKind::Cluster, CLUSTER_NAME);
const GROUP: (ResourceKind, &str) = (ResourceKind::Group, "g");
const TRANSACTOR: (ResourceKind, &str) = (ResourceKind::TransactionalId, "x");
const TOPIC: (ResourceKind, &str) = topic("t");
const DEAD: (ResourceKind, &str) = topic("dead");

const fn topic(name: &str) -> (ResourceKind, &str) {
    (ResourceKind::Topic, name)
}

fn listener(name: &str, security: Security) -> Listener {
    let mut listener = Listener::new(name, "127.0.0.1:0");
    listener.security = Some(security);
    listener
}

fn guard(config: &mut Config) {
    (config.superusers, config.superuser_password) = (vec!["root".into()], Some(PASSWORD.into()));
    config.listeners.push(listener(OPEN, Security::Plaintext));
    config.http = Some("127.0.0.1:0".into());
}

/// A node, and its superuser's connection. It also has the user `ann`, who has no right.
async fn guarded(settings: &[(&str, &str)], topics: &[TopicSpec]) -> (Broker, Peer) {
    let broker = Broker::start_with(settings, topics, guard).await;
    let mut root = broker.log_in("root").await;
    root.enrol("ann").await;
    (broker, root)
}

fn login(user: &str, password: &str, mechanism: Mechanism) -> Login {
    let password = Password { user: user.into(), password: password.into(), mechanism };
    Login { tls: None, password: Some(password) }
}

async fn connect_as(address: SocketAddr, login: &Login) -> Result<Peer, ClientError> {
    Client::connect_as(&address.to_string(), "test", login).await.map(Peer)
}

/// Waits until the node closes a connection, and gives what it said first.
async fn hangup(socket: &mut TcpStream) -> Vec<u8> {
    let mut heard = Vec::new();
    let _ = timeout(PATIENCE, socket.read_to_end(&mut heard)).await.expect("the node hangs up");
    heard
}

impl Broker {
    async fn log_in(&self, user: &str) -> Peer {
        connect_as(self.server.address(), &login(user, PASSWORD, Mechanism::Sha256)).await.unwrap()
    }

    fn open_address(&self) -> SocketAddr {
        self.server.address_of(OPEN).unwrap()
    }
}

impl Peer {
    /// Creates a user who has a credential for SCRAM-SHA-256 alone.
    async fn enrol(&mut self, user: &'static str) {
        let salted = Mechanism::Sha256.salted(PASSWORD.as_bytes(), b"salt", 4096);
        let request = message!(AlterUserScramCredentialsRequest {
            upsertions: [{
                name: (user.into()), mechanism: (1), iterations: (4096),
                salt: ("salt".into()), salted_password: (salted.into())
            }]
        });
        assert_eq!(self.call(&request).await.unwrap().results[0].error_code, 0);
    }

    /// Replaces every ACL by those that give a user these rights.
    async fn grant(&mut self, user: &str, rights: &[Right]) {
        let all = message!(DeleteAclsRequest {
            filters: [{
                resource_type_filter: (ANY), pattern_type_filter: (ANY), operation: (ANY),
                permission_type: (ANY), resource_name_filter: (None), principal_filter: (None),
                host_filter: (None)
            }]
        });
        assert_eq!(self.call(&all).await.unwrap().filter_results[0].error_code, 0);
        let creations = rights.iter().map(|right| allowance(user, *right)).collect();
        let created = self.call(&message!(CreateAclsRequest { creations: (creations) })).await;
        assert!(created.unwrap().results.iter().all(|it| it.error_code == 0));
    }
}

fn allowance(user: &str, (operation, (kind, name)): Right) -> AclCreation {
    AclCreation::default()
        .with_principal(format!("User:{user}").into())
        .with_host("*".into())
        .with_resource_type(kind.code())
        .with_resource_name(name.into())
        .with_resource_pattern_type(Pattern::Literal.code())
        .with_operation(operation.code())
        .with_permission_type(Permission::Allow.code())
}
