//! SCRAM (RFC 5802), as Kafka speaks it: a password is its UTF-8 bytes with no SASLprep, and a
//! client's last nonce need only end in the server's, since older releases of librdkafka repeat
//! their own before it. Libraries of SASL do neither.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

/// How often a password may be hashed, as in Kafka.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

/// How often Weirlog hashes one.
pub const USUAL_ITERATIONS: u32 = 8192;
/// How many random bytes a [`nonce`] stands for.
pub const NONCE_BYTES: usize = 24;

/// Text that is never printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Secret {
        Secret(text.into())
    }
}

impl Secret {
    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Which hash, under its number in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// SCRAM-SHA-256.
    Sha256 = 1,
    /// SCRAM-SHA-512.
    Sha512 = 2,
}

/// What a server keeps of a salted password.
pub struct Keys {
    /// Checks a client's proof.
    pub stored: Vec<u8>,
    /// Proves the server to the client.
    pub server: Vec<u8>,
}

/// The other end does not keep to the protocol. No message repeats what it sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScramError(&'static str);

const MALFORMED: ScramError = ScramError("a SCRAM message is malformed");

impl Mechanism {
    /// Both, the stronger first.
    pub const ALL: [Mechanism; 2] = [Mechanism::Sha512, Mechanism::Sha256];

    /// Its name in SASL.
    pub fn name(self) -> &'static str {
        match self {
            Mechanism::Sha256 => "SCRAM-SHA-256",
            Mechanism::Sha512 => "SCRAM-SHA-512",
        }
    }

    /// The one of this name.
    pub fn named(name: &str) -> Option<Mechanism> {
        Mechanism::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    /// The size of its hashes.
    pub fn hash_bytes(self) -> usize {
        self.algorithm().digest_algorithm().output_len()
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Mechanism::Sha256 => hmac::HMAC_SHA256,
            Mechanism::Sha512 => hmac::HMAC_SHA512,
        }
    }

    /// Its HMAC.
    pub fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), message).as_ref().to_vec()
    }

    fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes).as_ref().to_vec()
    }

    /// Salts a password, which takes milliseconds.
    pub fn salted(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Mechanism::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Mechanism::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let mut salted = vec![0; self.hash_bytes()];
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }

    /// What a server keeps of a salted password.
    pub fn keys(self, salted: &[u8]) -> Keys {
        let stored = self.hash(&self.sign(salted, b"Client Key"));
        Keys { stored, server: self.sign(salted, b"Server Key") }
    }

    /// Whether `stored_key` was made from this salted password.
    pub fn verify(self, salted: &[u8], stored_key: &[u8]) -> bool {
        self.keys(salted).stored.ct_eq(stored_key).into()
    }
}

/// Random text, for a nonce or a salt.
pub fn nonce() -> String {
    let mut bytes = [0; NONCE_BYTES];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    STANDARD.encode(bytes)
}

/// A client's first message.
pub struct Opening {
    /// Whom it claims to be.
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

impl Opening {
    /// Reads one. A client may not ask to act as another user.
    pub fn parse(message: &[u8]) -> Result<Opening, ScramError> {
        let message = str::from_utf8(message).map_err(|_| MALFORMED)?;
        let rest = message.strip_prefix("n,").or(message.strip_prefix("y,")).ok_or(MALFORMED)?;
        let (acting_as, bare) = rest.split_once(',').ok_or(MALFORMED)?;
        let [user, nonce] = attributes(bare, ["n=", "r="])?;
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(user) {
            return Err(ScramError("a user cannot act as another"));
        }
        Ok(Opening {
            user: user.replace("=2C", ",").replace("=3D", "="),
            header: message[..message.len() - bare.len()].to_owned(),
            bare: bare.to_owned(),
            nonce: nonce.to_owned(),
        })
    }

    /// Answers with the user's salt, and a nonce of the server's own.
    pub fn challenge(self, salt: &[u8], iterations: u32, own_nonce: &str) -> Challenge {
        let nonce = format!("{}{own_nonce}", self.nonce);
        let message = format!("r={nonce},s={},i={iterations}", STANDARD.encode(salt));
        Challenge { opening: Opening { nonce, ..self }, message }
    }
}

/// A server's first message.
pub struct Challenge {
    opening: Opening,
    /// What is sent.
    pub message: String,
}

impl Challenge {
    /// Checks a client's last message, and gives the server's. The password is wrong if there is none.
    pub fn verify(
        &self,
        mechanism: Mechanism,
        keys: &Keys,
        message: &[u8],
    ) -> Result<Option<String>, ScramError> {
        let message = str::from_utf8(message).map_err(|_| MALFORMED)?;
        let (signed, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let [binding, nonce] = attributes(signed, ["c=", "r="])?;
        if decode(binding)? != self.opening.header.as_bytes()
            || !nonce.ends_with(&self.opening.nonce)
        {
            return Err(ScramError("a SCRAM message belongs to another exchange"));
        }
        let transcript = format!("{},{},{signed}", self.opening.bare, self.message);
        let client_key = xor(&decode(proof)?, &mechanism.sign(&keys.stored, transcript.as_bytes()));
        let is_proven = mechanism.hash(&client_key).ct_eq(&keys.stored).into();
        Ok(bool::then(is_proven, || farewell(mechanism, keys, &transcript)))
    }
}

/// A client's side of one exchange.
pub struct Attempt {
    mechanism: Mechanism,
    bare: String,
    nonce: String,
}

impl Attempt {
    /// Begins one, and gives its first message.
    pub fn begin(mechanism: Mechanism, user: &str, nonce: String) -> (Attempt, String) {
        let bare = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
        let message = format!("n,,{bare}");
        (Attempt { mechanism, bare, nonce }, message)
    }

    /// Gives the answer to the server's challenge, and what a server that knows the password says next.
    pub fn answer(
        &self,
        password: &Secret,
        challenge: &[u8],
    ) -> Result<(String, String), ScramError> {
        let (mechanism, challenge) =
            (self.mechanism, str::from_utf8(challenge).map_err(|_| MALFORMED)?);
        let [nonce, salt, iterations] = attributes(challenge, ["r=", "s=", "i="])?;
        let iterations = iterations.parse().ok().filter(|count| ITERATIONS.contains(count));
        let iterations = iterations.filter(|_| nonce.starts_with(&self.nonce)).ok_or(MALFORMED)?;
        let salted = mechanism.salted(password.reveal().as_bytes(), &decode(salt)?, iterations);
        let (keys, signed) = (mechanism.keys(&salted), format!("c=biws,r={nonce}"));
        let transcript = format!("{},{challenge},{signed}", self.bare);
        let signature = mechanism.sign(&keys.stored, transcript.as_bytes());
        let proof = STANDARD.encode(xor(&mechanism.sign(&salted, b"Client Key"), &signature));
        Ok((format!("{signed},p={proof}"), farewell(mechanism, &keys, &transcript)))
    }
}

fn farewell(mechanism: Mechanism, keys: &Keys, transcript: &str) -> String {
    format!("v={}", STANDARD.encode(mechanism.sign(&keys.server, transcript.as_bytes())))
}

/// The values of a message's first attributes, which must be these. Any that follow are extensions.
fn attributes<'m, const N: usize>(
    message: &'m str,
    names: [&str; N],
) -> Result<[&'m str; N], ScramError> {
    let values = message.split(',').zip(names).map_while(|(part, name)| part.strip_prefix(name));
    values.collect::<Vec<_>>().try_into().map_err(|_| MALFORMED)
}

fn decode(text: &str) -> Result<Vec<u8>, ScramError> {
    STANDARD.decode(text).map_err(|_| MALFORMED)
}

fn xor(one: &[u8], other: &[u8]) -> Vec<u8> {
    one.iter().zip(other).map(|(a, b)| a ^ b).collect()
}
