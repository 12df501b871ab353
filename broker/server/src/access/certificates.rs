//! A node's certificates. When their files change, new connections get the new ones; files that
//! cannot be used, as while they are half replaced, leave the last good ones in force.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::sleep;
use weirlog_wire::tls::{Acceptor, Pem, TlsError};

use crate::Tls;
use crate::node::Node;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Certificates {
    paths: Tls,
    loaded: Mutex<Arc<Loaded>>,
}

/// The chain, its key, and the clients' authorities.
type Files = (Pem, Pem, Option<Pem>);

struct Loaded {
    files: Files,
    open: Acceptor,
    mutual: Option<Acceptor>,
}

fn read(paths: &Tls) -> Result<Files, TlsError> {
    let client_ca = paths.client_ca.as_deref().map(Pem::read).transpose()?;
    Ok((Pem::read(&paths.cert)?, Pem::read(&paths.key)?, client_ca))
}

fn parse(files: Files) -> Result<Arc<Loaded>, TlsError> {
    let (chain, key, client_ca) = &files;
    let mutual = client_ca.as_ref().map(|ca| Acceptor::new(chain, key, Some(ca))).transpose()?;
    Ok(Arc::new(Loaded { open: Acceptor::new(chain, key, None)?, mutual, files }))
}

impl Certificates {
    pub fn load(paths: Tls) -> Result<Certificates, TlsError> {
        Ok(Certificates { loaded: Mutex::new(parse(read(&paths)?)?), paths })
    }

    pub fn acceptor(&self, is_mutual: bool) -> Acceptor {
        let loaded = self.loaded.lock();
        match is_mutual {
            true => loaded.mutual.clone().expect("a mutual port is opened only with authorities"),
            false => loaded.open.clone(),
        }
    }

    pub fn expires_at(&self) -> SystemTime {
        self.loaded.lock().open.expires_at
    }

    pub async fn keep_current(self: Arc<Self>, node: Arc<Node>) {
        let mut last_error = None;
        loop {
            sleep(CHECK_INTERVAL).await;
            let certificates = self.clone();
            let error = node.on_disk(move || certificates.reload()).await.err();
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!("the last good certificates stay in use: {error}");
            }
            last_error = error;
        }
    }

    /// It blocks.
    fn reload(&self) -> Result<(), TlsError> {
        let files = read(&self.paths)?;
        if files != self.loaded.lock().files {
            let loaded = parse(files)?;
            *self.loaded.lock() = loaded;
            tracing::info!("reloaded the certificates, from {:?}", self.paths.cert);
        }
        Ok(())
    }
}
