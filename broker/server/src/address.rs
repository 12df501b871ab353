//! The addresses that a node listens on, and gives to others.

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpListener;

use crate::StartError;

pub(crate) async fn bind(
    purpose: &str,
    address: &str,
) -> Result<(SocketAddr, TcpListener), StartError> {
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

/// The host and port that clients are sent to.
pub(crate) fn advertised(
    wanted: Option<&str>,
    bound: SocketAddr,
) -> Result<(String, u16), StartError> {
    let Some(wanted) = wanted else {
        if bound.ip().is_unspecified() {
            return Err(StartError::config(format!(
                "clients cannot be sent to {bound}; add --advertise HOST:PORT"
            )));
        }
        return Ok((bound.ip().to_string(), bound.port()));
    };
    let parts = wanted
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
    match parts {
        Some((host, port)) if !host.is_empty() && port != 0 => Ok((host.to_owned(), port)),
        _ => Err(StartError::config(format!("cannot advertise {wanted:?}: write it as HOST:PORT"))),
    }
}

/// Where other nodes reach this one: its own entry among the voters, else where it listens.
pub(crate) fn for_peers(
    listed: Option<&String>,
    bound: SocketAddr,
    advertised_host: &str,
) -> String {
    match listed {
        Some(listed) => listed.clone(),
        None if !bound.ip().is_unspecified() => bound.to_string(),
        None if advertised_host.contains(':') => format!("[{advertised_host}]:{}", bound.port()),
        None => format!("{advertised_host}:{}", bound.port()),
    }
}
