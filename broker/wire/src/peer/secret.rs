//! Nodes prove to each other that they hold the cluster's secret. Each derives the same Ed25519 key
//! from it, and they speak TLS 1.3 with that as a raw public key (RFC 7250), so no certificate is needed.

use std::io;
use std::sync::Arc;

use ring::hmac;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::error::Cause;
use crate::scram::Secret;
use crate::stream::{self, Stream};
use crate::tls::provider;

/// Whoever reaches the port learns the public key, and can try guesses against it at leisure.
pub const MIN_SECRET_BYTES: usize = 32;

/// What comes before its seed in the PKCS #8 form of an Ed25519 key (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Both ends of TLS between nodes.
#[derive(Clone)]
pub struct ClusterKeys {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl ClusterKeys {
    /// Proves the first of these secrets and accepts any, so that a cluster can change its secret a
    /// node at a time. There must be one, and none shorter than [`MIN_SECRET_BYTES`].
    pub fn new(secrets: &[Secret]) -> Option<ClusterKeys> {
        let keys = secrets.iter().map(derive).collect::<Option<Vec<_>>>()?;
        let own = keys.first()?.clone();
        let known = Arc::new(Known(keys.iter().flat_map(|key| key.cert.clone()).collect()));
        let mut server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .ok()?
            .with_client_cert_verifier(known.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own.clone())));
        server.send_tls13_tickets = 0;
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .ok()?
            .dangerous()
            .with_custom_certificate_verifier(known)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(own)));
        client.resumption = Resumption::disabled();
        Some(ClusterKeys { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }

    pub(super) async fn accept(&self, socket: TcpStream) -> Result<Stream, Cause> {
        Ok(stream::secure(self.acceptor.accept(socket).await?))
    }

    pub(super) async fn connect(&self, socket: TcpStream) -> Result<Stream, Cause> {
        let name = ServerName::from(socket.peer_addr()?.ip());
        Ok(stream::secure(self.connector.connect(name, socket).await?))
    }
}

/// Whether a connection failed because the other end has another secret, or none.
pub(super) fn is_mismatch(error: &io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(Error::InvalidCertificate(_) | Error::InvalidMessage(_) | Error::AlertReceived(_))
    )
}

fn derive(secret: &Secret) -> Option<Arc<CertifiedKey>> {
    let secret = Some(secret.reveal().as_bytes()).filter(|it| it.len() >= MIN_SECRET_BYTES)?;
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), b"weirlog cluster key");
    let der = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, seed.as_ref()].concat());
    let key = rustls::crypto::ring::sign::any_eddsa_type(&der).ok()?;
    let public = CertificateDer::from(key.public_key()?.to_vec());
    Some(Arc::new(CertifiedKey::new(vec![public], key)))
}

/// The public keys of the secrets that are accepted.
#[derive(Debug)]
struct Known(Vec<CertificateDer<'static>>);

impl Known {
    fn check(&self, key: &CertificateDer<'_>) -> Result<(), Error> {
        let is_known = self.0.iter().any(|known| known == key);
        is_known.then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// What rustls asks of the verifiers at both ends alike.
macro_rules! raw_ed25519_keys {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let (key, algorithms) =
                (key.as_ref().into(), provider().signature_verification_algorithms);
            rustls::crypto::verify_tls13_signature_with_raw_key(
                message,
                &key,
                signature,
                &algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Known {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    raw_ed25519_keys!();
}

impl ClientCertVerifier for Known {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    raw_ed25519_keys!();
}
