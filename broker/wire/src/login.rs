//! How a client proves who it is, and whom it talks to.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use crate::scram::{self, Attempt, Mechanism, Secret};
use crate::tls::Connector;
use crate::{Client, ClientErrorKind};

/// What a client connects with. The default is no TLS and no password.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// Its end of TLS.
    pub tls: Option<Connector>,
    /// Its user.
    pub password: Option<Password>,
}

/// A user's login by SCRAM, which sends the password to no one.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields need no more words")]
pub struct Password {
    pub user: String,
    pub password: Secret,
    pub mechanism: Mechanism,
}

fn refused(why: impl ToString) -> ClientErrorKind {
    ClientErrorKind::Login(why.to_string())
}

impl Client {
    /// With no password it still asks, since a broker that wants one would later hang up without a word.
    pub(crate) async fn log_in(&mut self, own: Option<&Password>) -> Result<(), ClientErrorKind> {
        let name = own.map_or("", |own| own.mechanism.name());
        let request = SaslHandshakeRequest::default().with_mechanism(name.into());
        let answer = self.call(&request).await.map_err(|error| error.kind)?;
        match (own, ResponseError::try_from_code(answer.error_code)) {
            (None, Some(ResponseError::IllegalSaslState)) => Ok(()),
            (None, _) => Err(refused("it asks for a user and a password")),
            (Some(_), Some(ResponseError::IllegalSaslState)) => {
                Err(refused("it takes no password on this port"))
            }
            (Some(_), Some(_)) => {
                let offered: Vec<_> = answer.mechanisms.iter().map(|it| it.as_str()).collect();
                Err(refused(format!("it takes {}, and not {name}", offered.join(" or "))))
            }
            (Some(own), None) => {
                let (attempt, first) = Attempt::begin(own.mechanism, &own.user, scram::nonce());
                let challenge = self.exchange(first).await?;
                let (last, expected) =
                    attempt.answer(&own.password, &challenge).map_err(refused)?;
                match self.exchange(last).await? == expected {
                    true => Ok(()),
                    false => Err(refused("it cannot prove that it knows the user")),
                }
            }
        }
    }

    async fn exchange(&mut self, message: String) -> Result<Bytes, ClientErrorKind> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let answer = self.call(&request).await.map_err(|error| error.kind)?;
        match answer.error_code {
            0 => Ok(answer.auth_bytes),
            _ => Err(refused(answer.error_message.unwrap_or_default().as_str())),
        }
    }
}
