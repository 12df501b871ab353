//! The ports that a node listens on, and the addresses that it gives to others. None is open to the
//! network without a login, unless the operator has said so.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use weirlog_cluster::{Address, Endpoint};
use weirlog_wire::stream::Stream;

use crate::access::Certificates;
use crate::{Config, Listener, Security, StartError};

const MAIN_LISTENER: &str = "default";

/// A port that takes clients.
pub(crate) struct Port {
    pub name: Arc<str>,
    pub security: Security,
    pub address: SocketAddr,
    pub listener: TcpListener,
    certificates: Option<Arc<Certificates>>,
}

/// All of a node's.
pub(crate) struct Ports {
    /// The main one comes first.
    pub kafka: Vec<Arc<Port>>,
    pub http: Option<Arc<Port>>,
    /// Where other nodes reach this one, and what takes their connections.
    pub cluster: Option<(String, TcpListener)>,
    pub endpoint: Endpoint,
    pub certificates: Option<Arc<Certificates>>,
}

impl Port {
    /// Shakes hands if the port has TLS, and gives the subject of the client's certificate if it wants one.
    pub async fn secure(&self, socket: TcpStream) -> io::Result<(Stream, Option<String>)> {
        socket.set_nodelay(true)?;
        match &self.certificates {
            None => Ok((Stream::Left(socket), None)),
            Some(all) => all.acceptor(self.security == Security::Mtls).accept(socket).await,
        }
    }
}

impl Ports {
    pub async fn bind(config: &Config) -> Result<Ports, StartError> {
        let certificates = config.tls.clone().map(Certificates::load).transpose();
        let certificates = certificates.map_err(StartError::config)?.map(Arc::new);
        let main = Listener {
            advertise: config.advertise.clone(),
            security: config.security,
            ..Listener::new(MAIN_LISTENER, &config.listen)
        };
        let open = async |purpose: &str, name: &str, wanted: &str, security: Option<Security>| {
            let security = security.or(config.security).unwrap_or(config.usual_security());
            check_means(config, purpose, security)?;
            let (address, listener) = bind(purpose, wanted).await?;
            if !security.has_login() {
                check_exposure(config, purpose, address, "--superuser, so that clients log in")?;
            }
            let certificates = certificates.clone().filter(|_| security.has_tls());
            Ok(Arc::new(Port { name: name.into(), security, address, listener, certificates }))
        };

        let (mut kafka, mut names) = (Vec::new(), BTreeSet::new());
        let mut endpoint = Endpoint { rack: config.rack.clone(), ..Endpoint::default() };
        for Listener { name, listen, advertise, security } in
            [&main].into_iter().chain(&config.listeners)
        {
            if !names.insert(name) {
                return Err(StartError::config(format!("two listeners are named {name:?}")));
            }
            let purpose = match kafka.is_empty() {
                true => "Kafka clients".to_owned(),
                false => format!("Kafka clients of listener {name:?}"),
            };
            let port: Arc<Port> = open(&purpose, name, listen, *security).await?;
            endpoint
                .addresses
                .insert(name.clone(), advertised(advertise.as_deref(), port.address)?);
            kafka.push(port);
        }
        let (mut http, mut cluster) = (None, None);
        if let Some(wanted) = &config.http {
            // The console shows each node's main address.
            http = Some(open("HTTP", MAIN_LISTENER, wanted, config.http_security).await?);
        }
        if let Some(wanted) = &config.cluster_listen {
            let (bound, listener) = bind("other nodes", wanted).await?;
            if config.cluster_secrets.is_empty() {
                check_exposure(config, "other nodes", bound, "--cluster-secret-file")?;
            }
            let host = endpoint.addresses[MAIN_LISTENER].host.clone();
            let address = match config.voters.get(&config.node) {
                Some(listed) => listed.clone(),
                None if bound.ip().is_unspecified() => {
                    Address { host, port: bound.port() }.to_string()
                }
                None => bound.to_string(),
            };
            cluster = Some((address, listener));
        }
        Ok(Ports { kafka, http, cluster, endpoint, certificates })
    }
}

/// Refuses a kind of security that the node lacks the means for.
fn check_means(config: &Config, purpose: &str, security: Security) -> Result<(), StartError> {
    let missing = match &config.tls {
        None if security.has_tls() => "--tls-cert and --tls-key",
        Some(tls) if security == Security::Mtls && tls.client_ca.is_none() => "--tls-ca",
        _ if security.has_login() && config.superusers.is_empty() => "--superuser",
        _ => return Ok(()),
    };
    Err(StartError::config(format!("the port for {purpose} is {security}, and so needs {missing}")))
}

fn check_exposure(
    config: &Config,
    purpose: &str,
    bound: SocketAddr,
    remedy: &str,
) -> Result<(), StartError> {
    if bound.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    let danger = format!("the port for {purpose} on {bound} is beyond loopback, and has no login");
    if !config.allow_unauthenticated {
        return Err(StartError::config(format!(
            "{danger}; add {remedy}, or else --allow-unauthenticated"
        )));
    }
    tracing::warn!("{danger}");
    Ok(())
}

async fn bind(purpose: &str, address: &str) -> Result<(SocketAddr, TcpListener), StartError> {
    let bound = async {
        let listener = TcpListener::bind(address).await?;
        Ok((listener.local_addr()?, listener))
    };
    bound.await.map_err(|error: io::Error| {
        let failure = format!("cannot listen for {purpose} on {address:?}");
        match error.kind() {
            io::ErrorKind::AddrInUse => StartError::other(format!(
                "{failure}: the port is in use; stop what holds it, or choose another"
            )),
            io::ErrorKind::InvalidInput => {
                StartError::config(format!("{failure}: write it as HOST:PORT"))
            }
            _ => StartError::other(format!("{failure}: {error}")),
        }
    })
}

/// Where clients are sent.
fn advertised(wanted: Option<&str>, bound: SocketAddr) -> Result<Address, StartError> {
    let Some(wanted) = wanted else {
        if bound.ip().is_unspecified() {
            return Err(StartError::config(format!(
                "clients cannot be sent to {bound}; add --advertise HOST:PORT, or that listener's own"
            )));
        }
        return Ok(Address { host: bound.ip().to_string(), port: bound.port() });
    };
    let parts = wanted
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
    match parts {
        Some((host, port)) if !host.is_empty() && port != 0 => {
            Ok(Address { host: host.to_owned(), port })
        }
        _ => Err(StartError::config(format!("cannot advertise {wanted:?}: write it as HOST:PORT"))),
    }
}
