//! Turns a frame into a request. No input panics, or allocates for more than it really holds.

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::{Decodable, StrBytes};

use crate::apis::{APIS, Api, Body, PRIVATE_KEY_BASE};
use crate::layout::{LengthError, Walk};
use crate::reason;

/// A decoded request. Its strings and bytes share the frame, so keeping one keeps all of that.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The number that the response must repeat.
    pub correlation_id: i32,
    /// The API's key.
    pub key: i16,
    /// The version of the API.
    pub version: i16,
    /// What the client calls itself. It may hold control characters.
    pub client_id: Option<StrBytes>,
    /// What it asks for.
    pub body: Body,
}

/// Why a frame is not a request. Kafka has no response for these, and closes the connection.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// The frame ends before the API is named.
    #[error(
        "a frame of {0} bytes is too short for a request; check that the peer speaks the Kafka protocol"
    )]
    TooShort(usize),
    /// The API is not served.
    #[error("{} is not supported; ApiVersions lists what is", api_name(*.0))]
    UnknownKey(i16),
    /// The API is served, but not at this version.
    #[error("{} version {version} is not supported; use a client that speaks versions {min} to {max}", api_name(*.key))]
    UnsupportedVersion {
        /// The API.
        key: i16,
        /// The version that was asked for.
        version: i16,
        /// The oldest version that is served.
        min: i16,
        /// The newest version that is served.
        max: i16,
    },
    /// A length is false, or over the limit.
    #[error("a request for {} version {version} was refused: {problem}", api_name(*.key))]
    Length {
        /// The API.
        key: i16,
        /// Its version.
        version: i16,
        /// What is wrong.
        problem: LengthError,
    },
    /// A value is not allowed, such as a null or a string that is not UTF-8.
    #[error("a request for {} version {version} is malformed: {reason}", api_name(*.key))]
    Value {
        /// The API.
        key: i16,
        /// Its version.
        version: i16,
        /// What the decoder said.
        reason: String,
    },
}

pub(crate) fn api_name(key: i16) -> String {
    ApiKey::try_from(key).map_or_else(|_| format!("API key {key}"), |api| format!("{api:?}"))
}

/// Decodes the body of a frame.
///
/// Bytes after the request's last field are ignored, as Kafka ignores them.
pub fn decode_request(mut frame: Bytes) -> Result<Request, RequestError> {
    let Some(&[k0, k1, v0, v1]) = frame.first_chunk() else {
        return Err(RequestError::TooShort(frame.len()));
    };
    let (key, version) = (i16::from_be_bytes([k0, k1]), i16::from_be_bytes([v0, v1]));
    let bad_length = |problem| RequestError::Length { key, version, problem };
    let bad_value = |reason| RequestError::Value { key, version, reason };

    let api = served_api(key, version)?;
    let header_version = api.map_or(1, |api| (api.header_version)(version));
    let walk = Walk::header(&frame, version).map_err(bad_length)?;
    if let Some(api) = api {
        walk.body(api.layout, header_version >= 2).map_err(bad_length)?;
    }

    let header =
        RequestHeader::decode(&mut frame, header_version).map_err(reason).map_err(bad_value)?;
    let body = match api {
        Some(api) => (api.decode)(&mut frame, version).map_err(bad_value)?,
        None if key >= PRIVATE_KEY_BASE => Body::Private { key, payload: frame },
        None => Body::ApiVersionsTooNew,
    };
    Ok(Request {
        correlation_id: header.correlation_id,
        key,
        version,
        client_id: header.client_id,
        body,
    })
}

/// The API that decodes the body, or `None` for a request that is answered without one.
fn served_api(key: i16, version: i16) -> Result<Option<&'static Api>, RequestError> {
    if key >= PRIVATE_KEY_BASE {
        return Ok(None);
    }
    let api = APIS.iter().find(|api| api.key == key).ok_or(RequestError::UnknownKey(key))?;
    let (min, max) = (api.min_served_version, api.max_version);
    if (min..=max).contains(&version) {
        Ok(Some(api))
    } else if key == ApiKey::ApiVersions as i16 {
        Ok(None)
    } else {
        Err(RequestError::UnsupportedVersion { key, version, min, max })
    }
}
