//! What a node is started with.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use weirlog_cluster::access::ANONYMOUS;
use weirlog_cluster::settings::Settings;
use weirlog_log::disk::{Disk, OsDisk};
use weirlog_pipeline::TopicSpec;
use weirlog_records::NodeId;
use weirlog_wire::scram::Secret;

/// What a node is started with. Begin with [`Config::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// This node's id.
    pub node: NodeId,
    /// Where it keeps its data. The folder is created if need be.
    pub data_dir: PathBuf,
    /// The `HOST:PORT` that it takes Kafka connections on. Port 0 picks a free one.
    pub listen: String,
    /// The `HOST:PORT` that clients are told to use: by default, the one that it listens on.
    pub advertise: Option<String>,
    /// How that port, and any other that does not say, is secured. By default it has TLS if there is a
    /// certificate, and SASL if there is a superuser.
    pub security: Option<Security>,
    /// Its further ports for Kafka clients.
    pub listeners: Vec<Listener>,
    /// The `HOST:PORT` of its HTTP server, if it has one.
    pub http: Option<String>,
    /// How that is secured. With SASL it takes HTTP's Basic scheme.
    pub http_security: Option<Security>,
    /// The names by which an HTTP port with no login may be asked for, beside those that are advertised.
    pub http_hosts: Vec<String>,
    /// Its certificate.
    pub tls: Option<Tls>,
    /// The users whom no ACL binds. If there is any, all others may do only what ACLs allow.
    pub superusers: Vec<String>,
    /// The password of the first of them, unless that user has one.
    pub superuser_password: Option<Secret>,
    /// What nodes prove to each other. It proves the first, and accepts any.
    pub cluster_secrets: Vec<Secret>,
    /// Whether a port with no login may be beyond loopback.
    pub allow_unauthenticated: bool,
    /// The `HOST:PORT` that it takes other nodes' connections on, if it is part of a cluster.
    pub cluster_listen: Option<String>,
    /// Where the cluster's voters take those connections. A node that is not among them is a broker only.
    pub voters: BTreeMap<NodeId, String>,
    /// Its failure domain.
    pub rack: Option<String>,
    /// Broker settings, under Kafka's names.
    pub settings: Settings,
    /// Topics to apply before the first client is served, so that no record can slip past a pipeline.
    pub topics: Vec<TopicSpec>,
    /// Whether `topics` are applied even if that endangers data or order.
    pub force: bool,
    /// The modules that `topics` name.
    pub modules: Vec<Bytes>,
    /// The disk that holds the partitions. Tests put one here that fails on demand.
    #[doc(hidden)]
    pub disk: Arc<dyn Disk>,
}

impl Config {
    /// Node 1, on a free loopback port, with no HTTP server.
    pub fn new(data_dir: impl Into<PathBuf>) -> Config {
        Config {
            node: NodeId(1),
            data_dir: data_dir.into(),
            listen: "127.0.0.1:0".to_owned(),
            advertise: None,
            security: None,
            listeners: Vec::new(),
            http: None,
            http_security: None,
            http_hosts: Vec::new(),
            tls: None,
            superusers: Vec::new(),
            superuser_password: None,
            cluster_secrets: Vec::new(),
            allow_unauthenticated: false,
            cluster_listen: None,
            voters: BTreeMap::new(),
            rack: None,
            settings: Settings::new(),
            topics: Vec::new(),
            force: false,
            modules: Vec::new(),
            disk: Arc::new(OsDisk),
        }
    }

    pub(crate) fn usual_security(&self) -> Security {
        match (self.superusers.is_empty(), &self.tls) {
            (true, None) => Security::Plaintext,
            (true, Some(_)) => Security::Tls,
            (false, None) => Security::Sasl,
            (false, Some(_)) => Security::SaslTls,
        }
    }

    /// Whether a superuser might need no password.
    pub(crate) fn knows_users_without_passwords(&self) -> bool {
        let mut stated = self.listeners.iter().map(|it| it.security).chain([self.security]);
        stated.any(|it| it == Some(Security::Mtls))
            || self.superusers.iter().any(|it| it == ANONYMOUS)
    }
}

/// A further port for Kafka clients. They are sent to the listener of the same name on other nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listener {
    /// Its name. The main one's is `default`.
    pub name: String,
    /// The `HOST:PORT` that it takes connections on.
    pub listen: String,
    /// The `HOST:PORT` that its clients are told to use: by default, that one.
    pub advertise: Option<String>,
    /// How it is secured: by default, as the main one.
    pub security: Option<Security>,
}

impl Listener {
    /// One that is secured as the main one is.
    pub fn new(name: impl Into<String>, listen: impl Into<String>) -> Listener {
        Listener { name: name.into(), listen: listen.into(), advertise: None, security: None }
    }
}

/// The PEM files of a node's TLS. They are read again when they change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tls {
    /// Its certificate, and then any that lead from it to an authority.
    pub cert: PathBuf,
    /// That certificate's private key.
    pub key: PathBuf,
    /// The authorities that vouch for clients under [`Security::Mtls`].
    pub client_ca: Option<PathBuf>,
}

impl Tls {
    /// With no authorities for clients.
    pub fn new(cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Tls {
        Tls { cert: cert.into(), key: key.into(), client_ca: None }
    }
}

/// How a port is secured. On one with no login, every client is the user `ANONYMOUS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Security {
    /// Not at all.
    Plaintext,
    /// By TLS, with no login.
    Tls,
    /// By TLS, and a client is the subject of its certificate.
    Mtls,
    /// By a password, with no TLS.
    Sasl,
    /// By a password, inside TLS.
    SaslTls,
}

impl Security {
    const NAMES: [(Security, &str); 5] = [
        (Security::Plaintext, "plaintext"),
        (Security::Tls, "tls"),
        (Security::Mtls, "mtls"),
        (Security::Sasl, "sasl"),
        (Security::SaslTls, "sasl-tls"),
    ];

    pub(crate) fn has_tls(self) -> bool {
        !matches!(self, Security::Plaintext | Security::Sasl)
    }

    pub(crate) fn has_login(self) -> bool {
        !matches!(self, Security::Plaintext | Security::Tls)
    }

    pub(crate) fn has_password(self) -> bool {
        matches!(self, Security::Sasl | Security::SaslTls)
    }
}

impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Security::NAMES[*self as usize].1)
    }
}

impl FromStr for Security {
    type Err = String;

    fn from_str(text: &str) -> Result<Security, String> {
        let found = Security::NAMES.into_iter().find(|(_, name)| *name == text);
        let names = Security::NAMES.map(|(_, name)| name).join(", ");
        found.map(|(security, _)| security).ok_or(format!("{text:?} is not one of {names}"))
    }
}
