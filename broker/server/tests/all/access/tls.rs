//! TLS, mutual TLS, and several listeners.

use std::fs;
use std::path::{Path, PathBuf};

use kafka_protocol::ResponseError::TopicAuthorizationFailed;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use weirlog_server::Tls;
use weirlog_wire::tls::{Connector, Pem};

use super::*;

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: tempfile::TempDir,
}

impl Authority {
    fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Authority { issuer, dir: tempfile::tempdir().unwrap() };
        fs::write(authority.path("ca"), authority.issuer.pem()).unwrap();
        authority
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Gives the files of a certificate for loopback, and of its key.
    fn issue(&self, name: &str) -> [PathBuf; 2] {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        let (key, paths) =
            (KeyPair::generate().unwrap(), [name, &format!("{name}.key")].map(|it| self.path(it)));
        fs::write(&paths[0], params.signed_by(&key, &self.issuer).unwrap().pem()).unwrap();
        fs::write(&paths[1], key.serialize_pem()).unwrap();
        paths
    }

    /// A client that trusts it, and shows these files.
    fn client(&self, own: Option<[PathBuf; 2]>) -> Login {
        let read = |path: &Path| Pem::read(path).unwrap();
        let own = own.map(|paths| paths.map(|path| read(&path)));
        let connector =
            Connector::new(&read(&self.path("ca")), own.as_ref().map(|[cert, key]| (cert, key)));
        Login { tls: Some(connector.unwrap()), password: None }
    }

    async fn broker(&self, change: impl FnOnce(&mut Config)) -> Broker {
        let [cert, key] = self.issue("node");
        let mut tls = Tls::new(cert, key);
        tls.client_ca = Some(self.path("ca"));
        let secure = |config: &mut Config| {
            config.tls = Some(tls);
            change(config);
        };
        Broker::start_with(&[], &[plain()], secure).await
    }
}

#[tokio::test]
async fn with_a_certificate_and_a_superuser_a_client_needs_both_tls_and_a_password() {
    let authority = Authority::new();
    let broker = authority.broker(guard).await;
    let (address, password) = (broker.server.address(), login("root", PASSWORD, Mechanism::Sha512));
    let both = Login { tls: authority.client(None).tls, ..password.clone() };
    let mut root = connect_as(address, &both).await.unwrap();
    // Larger than any buffer of TLS or of a socket.
    let values: Vec<_> = (0..20).map(|at| format!("{at}{}", "x".repeat(500_000))).collect();
    for value in &values {
        root.produce(batch(&[value])).await.unwrap();
    }
    assert!(root.values("t", 0).await == values);

    let distrustful = Login { tls: Authority::new().client(None).tls, ..password.clone() };
    for (login, expected) in [
        (password, "TLS"),
        (authority.client(None), "asks for a user and a password"),
        (distrustful, "invalid peer certificate"),
    ] {
        let refusal = connect_as(address, &login).await.err().unwrap();
        assert!(refusal.is_login() && refusal.to_string().contains(expected), "{refusal}");
    }
}

#[tokio::test]
async fn under_mutual_tls_a_client_is_its_certificates_subject() {
    let authority = Authority::new();
    let mutual = |config: &mut Config| {
        (config.security, config.superusers) = (Some(Security::Mtls), vec!["CN=root".into()]);
    };
    let broker = authority.broker(mutual).await;
    let connect = async |own| connect_as(broker.server.address(), &authority.client(own)).await;
    let mut ann = connect(Some(authority.issue("ann"))).await.unwrap();
    assert_eq!(ann.produce(batch(&["a"])).await, Err(TopicAuthorizationFailed));
    let mut root = connect(Some(authority.issue("root"))).await.unwrap();
    root.grant("CN=ann", &[(Operation::Write, TOPIC)]).await;
    assert_eq!(ann.produce(batch(&["a"])).await, Ok(0));

    let other = Authority::new();
    assert!(connect(None).await.is_err() && connect(Some(other.issue("root"))).await.is_err());
}

#[tokio::test]
async fn new_certificates_are_taken_up_once_they_are_whole_and_connections_stay() {
    let (old, new) = (Authority::new(), Authority::new());
    let broker = old.broker(|_| {}).await;
    let connect =
        async |by: &Authority| connect_as(broker.server.address(), &by.client(None)).await;
    let mut earlier = connect(&old).await.unwrap();
    let [cert, key] = new.issue("node");

    fs::copy(cert, old.path("node")).unwrap();
    // The files are read every second, and now do not belong together.
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    connect(&old).await.unwrap();
    fs::copy(key, old.path("node.key")).unwrap();
    eventually("the new certificate is shown", async || connect(&new).await.is_ok()).await;
    assert!(connect(&old).await.is_err());
    assert_eq!(earlier.produce(batch(&["a"])).await, Ok(0));
}

#[tokio::test]
async fn each_listener_gives_its_own_address() {
    let mut outer = listener("outer", Security::Plaintext);
    outer.advertise = Some("outer.example:7".into());
    let broker = Broker::start_with(&[], &[], |config| config.listeners.push(outer)).await;
    let main = broker.server.address();
    for (name, expected) in [("default", main.to_string()), ("outer", "outer.example:7".into())] {
        let mut peer = Peer::connect(broker.server.address_of(name).unwrap()).await;
        let listed = peer.call(&message!(MetadataRequest {})).await.unwrap().brokers.remove(0);
        let described =
            peer.call(&message!(DescribeClusterRequest {})).await.unwrap().brokers.remove(0);
        let find = message!(FindCoordinatorRequest { key: "g" });
        eventually("there is a coordinator", async || {
            peer.call_at(3, &find).await.unwrap().error_code == 0
        })
        .await;
        let found = peer.call_at(3, &find).await.unwrap();
        for (host, port) in
            [(listed.host, listed.port), (described.host, described.port), (found.host, found.port)]
        {
            assert_eq!(format!("{host}:{port}"), expected);
        }
    }
}
