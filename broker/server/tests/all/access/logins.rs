//! SASL, the first superuser, and what is stored of a password.

use kafka_protocol::ResponseError::*;
use tokio::io::AsyncWriteExt;
use weirlog_server::Server;

use super::*;

/// Sends one SASL message by a mechanism, and gives the answer.
async fn offer(peer: &mut Peer, mechanism: &'static str, message: &str) -> Answer<String> {
    let handshake = message!(SaslHandshakeRequest { mechanism: (mechanism.into()) });
    answer(peer.call(&handshake).await.unwrap().error_code, ())?;
    let request = message!(SaslAuthenticateRequest { auth_bytes: (message.to_owned().into()) });
    let response = peer.call(&request).await.unwrap();
    answer(response.error_code, String::from_utf8(response.auth_bytes.into()).unwrap())
}

#[tokio::test]
async fn scram_takes_the_right_password_and_refuses_all_else_alike() {
    let (broker, _root) = guarded(&[], &[plain()]).await;
    let address = broker.server.address();
    for mechanism in Mechanism::ALL {
        let mut root = connect_as(address, &login("root", PASSWORD, mechanism)).await.unwrap();
        root.produce(batch(&["a"])).await.unwrap();
    }
    for (user, password) in [("root", "guess"), ("nobody", PASSWORD), ("ann", PASSWORD)] {
        let refused = connect_as(address, &login(user, password, Mechanism::Sha512)).await;
        let refusal = refused.err().unwrap().to_string();
        assert!(refusal.ends_with("the user or the password is wrong"), "{refusal}");
    }
}

#[tokio::test]
async fn an_unknown_user_has_a_salt_that_looks_real_and_stays_the_same() {
    let (broker, _root) = guarded(&[], &[]).await;
    let salt = async |user: &str| {
        let opening = format!("n,,n={user},r=1");
        let challenge = offer(&mut broker.connect().await, "SCRAM-SHA-512", &opening).await;
        challenge.unwrap().split_once(",s=").unwrap().1.to_owned()
    };
    let (real, decoy) = (salt("root").await, salt("nobody").await);
    assert_eq!((decoy.len(), &decoy), (real.len(), &salt("nobody").await));
    assert_ne!(decoy, salt("no one").await);
}

#[tokio::test]
async fn plain_is_checked_against_the_salted_credentials() {
    let (broker, _root) = guarded(&[], &[plain()]).await;
    for (message, produced) in [
        ("\0root\0open sesame", Some(Ok(0))),
        ("ann\0ann\0open sesame", Some(Err(TopicAuthorizationFailed))),
        ("root\0ann\0open sesame", None),
        ("\0root\0", None),
        ("\0\0", None),
        ("root", None),
    ] {
        let mut peer = broker.connect().await;
        let outcome = offer(&mut peer, "PLAIN", message).await;
        assert_eq!(outcome.err(), produced.is_none().then_some(SaslAuthenticationFailed));
        let response = peer.call_at(BY_NAME, &produce_request(-1, batch(&["a"]))).await;
        assert_eq!(response.ok().map(base_offset), produced, "{message:?}");
    }
}

#[tokio::test]
async fn a_mechanism_that_is_not_enabled_is_refused() {
    let (broker, _root) = guarded(&[("sasl.enabled.mechanisms", "SCRAM-SHA-256")], &[]).await;
    for mechanism in ["PLAIN", "GSSAPI"] {
        let outcome = offer(&mut broker.connect().await, mechanism, "\0root\0open sesame").await;
        assert_eq!(outcome, Err(UnsupportedSaslMechanism));
    }
}

#[tokio::test]
async fn a_stranger_may_send_only_a_few_small_frames() {
    let (broker, _root) = guarded(&[], &[]).await;
    let mut socket = TcpStream::connect(broker.server.address()).await.unwrap();
    let mut frame = vec![0; 4 + 16 * 1024 + 1];
    // ApiVersions, with a long client id.
    frame[..14].copy_from_slice(&[0, 0, 0x40, 1, 0, 18, 0, 0, 0, 0, 0, 0, 0x3f, 0xf7]);
    socket.write_all(&frame).await.unwrap();
    assert_eq!(hangup(&mut socket).await, b"");
    let mut open = TcpStream::connect(broker.open_address()).await.unwrap();
    open.write_all(&frame).await.unwrap();
    assert!(open.read_u32().await.unwrap() > 0);

    let (mut peer, mut answered) = (broker.connect().await, 1);
    while peer.call_at(0, &message!(ApiVersionsRequest {})).await.is_ok() {
        answered += 1;
        assert!(answered <= 4);
    }
}

#[tokio::test]
async fn a_deleted_user_loses_its_connections() {
    let (broker, mut root) = guarded(&[], &[plain()]).await;
    root.grant("ann", &[(Operation::Write, TOPIC)]).await;
    let mut ann = broker.log_in("ann").await;
    ann.produce(batch(&["before"])).await.unwrap();
    let deletion =
        message!(AlterUserScramCredentialsRequest { deletions: [{ name: "ann", mechanism: (1) }] });
    assert_eq!(root.call(&deletion).await.unwrap().results[0].error_code, 0);
    ann.call_at(BY_NAME, &produce_request(-1, batch(&["after"]))).await.unwrap_err();
    assert_eq!(root.values("t", 0).await, ["before"]);
}

#[tokio::test]
async fn users_and_rights_outlast_a_restart_and_nothing_stored_lets_anyone_in() {
    let (mut broker, mut root) = guarded(&[], &[plain()]).await;
    root.grant("ann", &[(Operation::Write, TOPIC)]).await;
    broker.config.superuser_password = Some("another".into());
    let broker = broker.restart(|dir| {
        let stored = std::fs::read(dir.join("metadata.redb")).unwrap();
        let holds = |part: &[u8]| stored.windows(part.len()).any(|it| it == part);
        let salted = Mechanism::Sha256.salted(PASSWORD.as_bytes(), b"salt", 4096);
        assert!(holds(&Mechanism::Sha256.keys(&salted).stored));
        assert!(!holds(&salted) && !holds(PASSWORD.as_bytes()));
    });
    let broker = broker.await;
    assert_eq!(broker.log_in("ann").await.produce(batch(&["a"])).await, Ok(0));
    assert_eq!(broker.log_in("root").await.values("t", 0).await, ["a"]);
}

#[tokio::test]
async fn a_node_that_would_be_open_or_locked_out_does_not_start() {
    type Change = fn(&mut Config);
    let cases: [(Change, &str); 6] = [
        (|it| it.superusers = vec!["root".into()], "has no password yet"),
        (|it| it.security = Some(Security::Sasl), "needs --superuser"),
        (|it| it.http_security = Some(Security::Tls), "needs --tls-cert"),
        (|it| it.listeners = vec![listener("default", Security::Plaintext)], "two listeners"),
        (|it| it.cluster_secrets = vec!["short".into()], "32"),
        (|it| it.http = Some("0.0.0.0:0".into()), "--allow-unauthenticated"),
    ];
    for (change, expected) in cases {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::new(dir.path());
        config.http = Some("127.0.0.1:0".into());
        change(&mut config);
        let error =
            Server::start(config, std::sync::Arc::<Plugins>::default()).await.err().unwrap();
        assert!(error.is_config() && error.to_string().contains(expected), "{error}");
    }
}
