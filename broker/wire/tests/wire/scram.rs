//! SCRAM, against the exchange that RFC 7677 gives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weirlog_wire::scram::Mechanism::Sha256;
use weirlog_wire::scram::{Attempt, Challenge, Keys, Opening};

const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

fn begin(user: &str) -> (Attempt, Challenge, Keys) {
    let salt = STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let (attempt, first) = Attempt::begin(Sha256, user, CLIENT_NONCE.into());
    let opening = Opening::parse(first.as_bytes()).unwrap();
    assert_eq!(opening.user, user);
    let keys = Sha256.keys(&Sha256.salted(b"pencil", &salt, 4096));
    (attempt, opening.challenge(&salt, 4096, SERVER_NONCE), keys)
}

#[test]
fn both_ends_give_the_rfcs_proofs() {
    let (attempt, challenge, keys) = begin("user");
    let (last, farewell) = attempt.answer(&"pencil".into(), challenge.message.as_bytes()).unwrap();
    assert!(last.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{last}");
    assert_eq!(farewell, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(challenge.verify(Sha256, &keys, last.as_bytes()), Ok(Some(farewell)));
}

#[test]
fn a_wrong_password_a_short_proof_and_a_replay_prove_nothing() {
    let (attempt, challenge, keys) = begin("a,=2C=b");
    let answer = |password: &str| attempt.answer(&password.into(), challenge.message.as_bytes());
    let verify = |last: &str| challenge.verify(Sha256, &keys, last.as_bytes());
    let right = answer("pencil").unwrap().0;
    assert!(verify(&right).unwrap().is_some());
    assert_eq!(verify(&answer("pen").unwrap().0), Ok(None));
    assert_eq!(verify(&right[..right.find(",p=").unwrap() + 3]), Ok(None));
    verify(&right.replace(SERVER_NONCE, "earlier")).unwrap_err();
}

#[test]
fn a_malformed_opening_is_refused() {
    for opening in ["", "n,,", "n,,r=1,n=u", "n,a=other,n=u,r=1", "p=tls-unique,,n=u,r=1"] {
        assert!(Opening::parse(opening.as_bytes()).is_err(), "{opening}");
    }
}

#[test]
fn a_client_refuses_a_challenge_that_would_weaken_or_stall_it() {
    let (attempt, challenge, _) = begin("user");
    for (from, to) in [("i=4096", "i=1"), ("i=4096", "i=999999999"), (CLIENT_NONCE, "other")] {
        attempt
            .answer(&"pencil".into(), challenge.message.replace(from, to).as_bytes())
            .unwrap_err();
    }
}
