//! Bounds the connections of some ports. At the bound the oldest stranger makes room, so that
//! connections which never say who they are cannot keep out those that would.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{AbortHandle, AbortRegistration};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

/// How long a stranger is safe, so that newcomers do not push each other out.
const GRACE: Duration = Duration::from_secs(1);
/// An accept fails for want of file descriptors, and trying again at once would spin.
const RETRY: Duration = Duration::from_millis(100);

pub(crate) struct Admission {
    room: Arc<Semaphore>,
    max_per_host: usize,
    present: Mutex<Present>,
}

#[derive(Default)]
struct Present {
    hosts: HashMap<IpAddr, usize>,
    /// By order of arrival.
    strangers: BTreeMap<u64, (Instant, AbortHandle)>,
    arrivals: u64,
}

/// A connection's place, which it keeps until this is dropped.
pub(crate) struct Place {
    admission: Arc<Admission>,
    pub peer: SocketAddr,
    serial: u64,
    _room: OwnedSemaphorePermit,
}

/// A new connection. It must be served under `eviction`.
pub(crate) struct Admitted {
    pub socket: TcpStream,
    pub place: Place,
    pub eviction: AbortRegistration,
}

impl Admission {
    pub fn new(max_connections: usize, max_per_host: usize) -> Arc<Admission> {
        let room = Arc::new(Semaphore::new(max_connections));
        Arc::new(Admission { room, max_per_host, present: Mutex::default() })
    }

    pub fn connections(&self) -> usize {
        self.present.lock().hosts.values().sum()
    }

    /// The next connection, or why one was not let in.
    pub async fn next(self: &Arc<Self>, listener: &TcpListener) -> Result<Admitted, String> {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                self.evict();
                sleep(RETRY).await;
                return Err(format!("cannot accept a connection: {error}"));
            }
        };
        let (host, limit) = (peer.ip().to_canonical(), self.max_per_host);
        if self.present.lock().hosts.get(&host).is_some_and(|count| *count >= limit) {
            return Err(format!("closed a connection from {host}, which has its limit of {limit}"));
        }
        let room = loop {
            if self.room.available_permits() == 0 {
                self.evict();
            }
            if let Ok(Ok(room)) = timeout(RETRY, self.room.clone().acquire_owned()).await {
                break room;
            }
        };
        let ((handle, eviction), mut present) = (AbortHandle::new_pair(), self.present.lock());
        let serial = present.arrivals;
        present.arrivals += 1;
        present.strangers.insert(serial, (Instant::now(), handle));
        *present.hosts.entry(host).or_default() += 1;
        Ok(Admitted {
            socket,
            place: Place { admission: self.clone(), peer, serial, _room: room },
            eviction,
        })
    }

    fn evict(&self) {
        let mut present = self.present.lock();
        if let Some(oldest) =
            present.strangers.first_entry().filter(|it| it.get().0.elapsed() >= GRACE)
        {
            oldest.remove().1.abort();
        }
    }
}

impl Place {
    /// Says that the connection is no stranger.
    pub fn settle(&self) {
        self.admission.present.lock().strangers.remove(&self.serial);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let (host, mut present) = (self.peer.ip().to_canonical(), self.admission.present.lock());
        present.strangers.remove(&self.serial);
        match present.hosts.get_mut(&host) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(present.hosts.remove(&host)),
        }
    }
}
