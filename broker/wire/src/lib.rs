//! Kafka's framing, safe decoding of its requests, TLS and SCRAM, a small client, and calls between nodes.
//!
//! The messages themselves are those of the `kafka-protocol` crate. Its decoder trusts the lengths
//! that it reads, so a request reaches it only after they have been checked.

mod apis;
mod client;
mod encode;
mod frame;
mod layout;
mod login;
pub mod peer;
mod request;
pub mod scram;
pub mod stream;
pub mod tls;

pub use apis::{APIS, Api, Body, PRIVATE_KEY_BASE};
pub use client::{Client, ClientError, ClientErrorKind};
pub use encode::{EncodeError, encode_fetch_response, encode_private_response, encode_response};
pub use frame::{FrameError, FrameReader};
pub use layout::{LengthError, MAX_REQUEST_ELEMENTS};
pub use login::{Login, Password};
pub use request::{Request, RequestError, decode_request};

/// The text of one of `kafka-protocol`'s errors, some of which end in a line break.
fn reason(error: impl std::fmt::Display) -> String {
    format!("{error:#}").trim_end().to_owned()
}
