//! Checks passwords against the salted credentials in the metadata. A user who does not exist takes
//! the same steps and gets the same answer as one with a wrong password.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::sync::Mutex;
use weirlog_cluster::access::Credential;
use weirlog_wire::scram::{self, Mechanism, USUAL_ITERATIONS};

use crate::node::Node;

pub(crate) const WRONG_PASSWORD: &str = "the user or the password is wrong";

/// Slows the guessing of passwords, as in Kafka.
pub(crate) const FAILURE_DELAY: Duration = Duration::from_millis(100);

/// Queues of passwords to hash, by where they came from. The queues take turns, so one host's
/// guesses keep few others waiting.
#[derive(Default)]
pub(crate) struct Hashing {
    hasher: RandomState,
    queues: [Mutex<()>; 32],
}

/// What is stored for a password that has been salted.
pub(crate) fn credential(
    mechanism: Mechanism,
    salt: &[u8],
    iterations: u32,
    salted: &[u8],
) -> Credential {
    let keys = mechanism.keys(salted);
    let (stored_key, server_key) = (keys.stored.into(), keys.server.into());
    Credential { salt: salt.to_vec().into(), iterations, stored_key, server_key }
}

impl Node {
    /// A user's credential, or else one that looks real and that no password matches.
    pub fn credential_of(&self, user: &str, mechanism: Mechanism) -> Credential {
        let metadata = self.quorum.metadata();
        let seed = mechanism.sign(&metadata.identity().id_key, user.as_bytes());
        let salt = STANDARD.encode(&seed[..scram::NONCE_BYTES]);
        let decoy =
            credential(mechanism, salt.as_bytes(), USUAL_ITERATIONS, scram::nonce().as_bytes());
        metadata.access().users.credential(user, mechanism.name()).cloned().unwrap_or(decoy)
    }

    /// Checks a password that was sent as it is.
    pub async fn is_password_of(&self, user: &str, password: &[u8], from: IpAddr) -> bool {
        let Hashing { hasher, queues } = &self.hashing;
        let _turn = queues[hasher.hash_one(from) as usize % queues.len()].lock().await;
        let users = self.quorum.metadata().access().users.clone();
        let has = |mechanism: &Mechanism| users.credential(user, mechanism.name()).is_some();
        let mechanism = Mechanism::ALL.into_iter().find(has).unwrap_or(Mechanism::ALL[0]);
        let (known, password) = (self.credential_of(user, mechanism), password.to_vec());
        self.hash(move || {
            let salted = mechanism.salted(&password, &known.salt, known.iterations);
            mechanism.verify(&salted, &known.stored_key)
        })
        .await
    }
}
