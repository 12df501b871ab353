//! TLS between clients and a node, from PEM files. No error repeats what a key's file holds.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::stream::{self, Stream};

/// A file that TLS cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {path:?} for TLS: {cause}")]
pub struct TlsError {
    path: PathBuf,
    cause: String,
}

/// A PEM file, as it was when it was read.
#[derive(Clone, PartialEq, Eq)]
pub struct Pem {
    path: PathBuf,
    text: Vec<u8>,
}

impl Pem {
    /// Reads a file. It blocks.
    pub fn read(path: &Path) -> Result<Pem, TlsError> {
        let pem = Pem { path: path.to_owned(), text: Vec::new() };
        Ok(Pem { text: std::fs::read(path).map_err(|cause| pem.refuse(cause))?, ..pem })
    }

    fn refuse(&self, cause: impl ToString) -> TlsError {
        TlsError { path: self.path.clone(), cause: cause.to_string() }
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let all = CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>();
        let all = all.ok().filter(|all| !all.is_empty());
        all.ok_or_else(|| self.refuse("it holds no whole certificate in PEM form"))
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        PrivateKeyDer::from_pem_slice(&self.text)
            .map_err(|_| self.refuse("it holds no unencrypted private key in PEM form"))
    }

    fn roots(&self) -> Result<RootCertStore, TlsError> {
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(self.certificates()?) {
            (0, _) => Err(self.refuse("none of its certificates can be read")),
            _ => Ok(roots),
        }
    }

    fn unpaired(&self, key: &Pem, cause: rustls::Error) -> TlsError {
        match cause {
            rustls::Error::InconsistentKeys(_) => {
                key.refuse(format!("it is not the key of the certificate in {:?}", self.path))
            }
            rustls::Error::InvalidCertificate(_) => self.refuse(cause),
            _ => key.refuse(cause),
        }
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and aws-lc takes minutes to build"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A node's end of TLS.
#[derive(Clone)]
pub struct Acceptor {
    acceptor: TlsAcceptor,
    /// When its certificate runs out.
    pub expires_at: SystemTime,
}

impl Acceptor {
    /// Shows clients this `chain`. With `client_ca`, each must show a certificate that leads to one there.
    pub fn new(chain: &Pem, key: &Pem, client_ca: Option<&Pem>) -> Result<Acceptor, TlsError> {
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(ca) => WebPkiClientVerifier::builder_with_provider(ca.roots()?.into(), provider())
                .build()
                .map_err(|cause| ca.refuse(cause))?,
        };
        let certificates = chain.certificates()?;
        let own = Certificate::from_der(&certificates[0]).map_err(|cause| chain.refuse(cause))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates, key.key()?)
            .map_err(|cause| chain.unpaired(key, cause))?;
        let expires_in = own.tbs_certificate().validity().not_after.to_unix_duration();
        let expires_at = SystemTime::UNIX_EPOCH + expires_in;
        Ok(Acceptor { acceptor: Arc::new(config).into(), expires_at })
    }

    /// Shakes hands. If the client has shown a certificate, it gives its subject too, as Kafka writes one.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<(Stream, Option<String>)> {
        let stream = self.acceptor.accept(socket).await?;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let shown = shown.map(|der| Certificate::from_der(der)).transpose();
        let subject = shown.map_err(io::Error::other)?;
        let subject = subject.map(|shown| shown.tbs_certificate().subject().to_string());
        if subject.as_ref().is_some_and(String::is_empty) {
            return Err(io::Error::other("its certificate has no subject"));
        }
        Ok((stream::secure(stream), subject))
    }
}

/// A client's end of TLS.
#[derive(Clone, Debug)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    /// Trusts the authorities in `ca`, and shows a node that asks this chain and its key.
    pub fn new(ca: &Pem, own: Option<(&Pem, &Pem)>) -> Result<Connector, TlsError> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions")
            .with_root_certificates(ca.roots()?);
        Ok(Connector(Arc::new(match own {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => builder
                .with_client_auth_cert(chain.certificates()?, key.key()?)
                .map_err(|cause| chain.unpaired(key, cause))?,
        })))
    }

    /// Shakes hands with the node at `address`, whose certificate must name that host.
    pub async fn connect(&self, address: &str, socket: TcpStream) -> io::Result<Stream> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let connect =
            TlsConnector::from(self.0.clone()).connect(name.map_err(io::Error::other)?, socket);
        connect.await.map(stream::secure)
    }
}
