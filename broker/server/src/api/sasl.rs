//! SaslHandshake and SaslAuthenticate, where there is no login to be made. A real one is made by the
//! connection, before any request gets here.

use kafka_protocol::ResponseError::IllegalSaslState;
use kafka_protocol::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};

use super::Call;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handshake(call: Call) -> Result<Response, Hangup> {
    call.respond(&SaslHandshakeResponse::default().with_error_code(IllegalSaslState.code()))
}

pub(super) async fn authenticate(call: Call) -> Result<Response, Hangup> {
    let why = "the connection has logged in already, or its port takes no password";
    let response = SaslAuthenticateResponse::default().with_error_code(IllegalSaslState.code());
    call.respond(&response.with_error_message(Some(why.into())))
}
