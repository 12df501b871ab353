//! SASL on a new connection. Until it succeeds, a client may send only a few small frames, and ask
//! for nothing but the API versions.

use std::net::IpAddr;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use tokio::time::sleep;
use weirlog_cluster::settings::SASL_MECHANISMS;
use weirlog_wire::scram::{Keys, Mechanism, Opening, nonce};
use weirlog_wire::stream::ReadHalf;
use weirlog_wire::{Body, FrameError, FrameReader, Request, decode_request, encode_response};

use super::Hangup;
use crate::access::{FAILURE_DELAY, WRONG_PASSWORD};
use crate::api::api_versions;
use crate::node::Node;
use crate::response::Outgoing;

pub(super) const MAX_FRAME_BYTES: usize = 16 << 10;
/// A client may have to ask for the versions again, at a version that is served.
const MAX_OPENING_REQUESTS: usize = 4;

pub(super) struct Login<'c> {
    pub node: &'c Node,
    pub host: IpAddr,
    pub frames: &'c mut FrameReader<ReadHalf>,
    pub outgoing: &'c mut Outgoing,
}

/// How a SASL message came, and so how it is answered.
#[derive(Clone, Copy)]
enum Wrapping {
    /// In a bare frame, after version 0 of the handshake.
    None,
    Request {
        correlation_id: i32,
        version: i16,
    },
}

/// A login's last step.
struct Verdict {
    user: Option<String>,
    wrapping: Wrapping,
    /// What the client is told either way.
    outcome: Result<String, String>,
}

impl Login<'_> {
    /// Gives the user and the mechanism. A wrong login is answered, logged, and gives none.
    pub async fn run(&mut self) -> Result<Option<(String, &'static str)>, Hangup> {
        let Some((by, is_wrapped)) = self.handshake().await? else { return Ok(None) };
        let Verdict { user, wrapping, outcome } = match Mechanism::named(by) {
            Some(mechanism) => self.scram(mechanism, is_wrapped).await?,
            None => self.plain(is_wrapped).await?,
        };
        if let Err(reason) = &outcome {
            self.node.note_failed_login(self.host, by, user.as_deref(), reason);
            sleep(FAILURE_DELAY).await;
        }
        let user = user.filter(|_| outcome.is_ok());
        self.answer(wrapping, outcome).await?;
        Ok(user.map(|user| (user, by)))
    }

    /// Gives the mechanism if it is enabled, and whether its messages come inside requests.
    async fn handshake(&mut self) -> Result<Option<(&'static str, bool)>, Hangup> {
        for _ in 0..MAX_OPENING_REQUESTS {
            let Request { correlation_id, version, body, .. } =
                decode_request(self.frame().await?)?;
            let (version, asked) = match body {
                Body::ApiVersions(request) => (version, Some(request)),
                Body::ApiVersionsTooNew => (0, None),
                Body::SaslHandshake(request) => {
                    let enabled = SASL_MECHANISMS.into_iter().zip(self.node.config.sasl_mechanisms);
                    let enabled: Vec<_> =
                        enabled.filter_map(|(it, is_on)| is_on.then_some(it)).collect();
                    let chosen = enabled.iter().copied().find(|it| *it == &*request.mechanism);
                    let response = SaslHandshakeResponse::default()
                        .with_mechanisms(enabled.into_iter().map(Into::into).collect())
                        .with_error_code(
                            chosen.map_or(ResponseError::UnsupportedSaslMechanism.code(), |_| 0),
                        );
                    if chosen.is_none() {
                        self.node.note_failed_login(
                            self.host,
                            "SASL",
                            None,
                            "its mechanism is not enabled",
                        );
                    }
                    self.send(encode_response(correlation_id, version, &response)?).await?;
                    return Ok(chosen.map(|chosen| (chosen, version > 0)));
                }
                _ => break,
            };
            let response = api_versions::answer(version, asked);
            self.send(encode_response(correlation_id, version, &response)?).await?;
        }
        Err(out_of_turn())
    }

    async fn scram(&mut self, mechanism: Mechanism, is_wrapped: bool) -> Result<Verdict, Hangup> {
        let (wrapping, message) = self.message(is_wrapped).await?;
        let opening = match Opening::parse(&message) {
            Ok(opening) => opening,
            Err(error) => {
                return Ok(Verdict { user: None, wrapping, outcome: Err(error.to_string()) });
            }
        };
        let user = opening.user.clone();
        let known = self.node.credential_of(&user, mechanism);
        let challenge = opening.challenge(&known.salt, known.iterations, &nonce());
        self.answer(wrapping, Ok(challenge.message.clone())).await?;

        let (wrapping, message) = self.message(is_wrapped).await?;
        let keys = Keys { stored: known.stored_key.into(), server: known.server_key.into() };
        let outcome =
            challenge.verify(mechanism, &keys, &message).map_err(|error| error.to_string());
        let outcome = outcome.and_then(|farewell| farewell.ok_or(WRONG_PASSWORD.to_owned()));
        Ok(Verdict { user: Some(user), wrapping, outcome })
    }

    /// RFC 4616: whom to act as, the user and the password, with zeros between them.
    async fn plain(&mut self, is_wrapped: bool) -> Result<Verdict, Hangup> {
        let (wrapping, message) = self.message(is_wrapped).await?;
        let parts: Vec<_> = str::from_utf8(&message).unwrap_or_default().splitn(4, '\0').collect();
        let (user, outcome) = match parts[..] {
            [acting_as, user, password] if acting_as.is_empty() || acting_as == user => {
                let is_right = self.node.is_password_of(user, password.as_bytes(), self.host).await;
                (Some(user.to_owned()), is_right.then(String::new).ok_or(WRONG_PASSWORD))
            }
            [_, _, _] => (None, Err("a user cannot act as another")),
            _ => (None, Err("a PLAIN message is malformed")),
        };
        Ok(Verdict { user, wrapping, outcome: outcome.map_err(str::to_owned) })
    }

    async fn message(&mut self, is_wrapped: bool) -> Result<(Wrapping, Bytes), Hangup> {
        let frame = self.frame().await?;
        if !is_wrapped {
            return Ok((Wrapping::None, frame));
        }
        match decode_request(frame)? {
            Request { correlation_id, version, body: Body::SaslAuthenticate(request), .. } => {
                Ok((Wrapping::Request { correlation_id, version }, request.auth_bytes))
            }
            _ => Err(out_of_turn()),
        }
    }

    async fn answer(
        &mut self,
        wrapping: Wrapping,
        outcome: Result<String, String>,
    ) -> Result<(), Hangup> {
        let Wrapping::Request { correlation_id, version } = wrapping else {
            // A bare frame has no way to refuse but to hang up.
            let Ok(message) = outcome else { return Ok(()) };
            let len = (message.len() as u32).to_be_bytes();
            return self.send([&len, message.as_bytes()].concat().into()).await;
        };
        let response = SaslAuthenticateResponse::default().with_error_message(None);
        let response = match outcome {
            Ok(message) => response.with_auth_bytes(message.into()),
            Err(reason) => response
                .with_error_code(ResponseError::SaslAuthenticationFailed.code())
                .with_error_message(Some(reason.into())),
        };
        self.send(encode_response(correlation_id, version, &response)?).await
    }

    async fn frame(&mut self) -> Result<Bytes, FrameError> {
        let gone = || FrameError::Io(std::io::ErrorKind::NotConnected.into());
        let len = self.frames.next_len().await?.ok_or_else(gone)?;
        self.frames.body(len).await
    }

    async fn send(&mut self, frame: Bytes) -> Result<(), Hangup> {
        self.outgoing.add(frame.into()).await?;
        Ok(self.outgoing.flush().await?)
    }
}

fn out_of_turn() -> Hangup {
    Hangup::Client("it sent a request before logging in, and this port takes SASL".to_owned())
}
