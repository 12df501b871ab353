//! The caller's side of Weirlog's own APIs.

use bytes::Bytes;
pub use weirlog_quorum::hash_of as module_hash;
use weirlog_wire::{Client, ClientError};

use super::messages::{Request, UploadChunk};

const CHUNK_BYTES: usize = 1 << 20;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The broker could not be reached.
    #[error(transparent)]
    Connection(#[from] ClientError),
    /// The broker understood the request and found it wrong. Sending it again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The broker could not carry the request out.
    #[error("{0}")]
    Failed(String),
    /// The user lacks a right.
    #[error("{0}")]
    Denied(String),
}

/// [`Error`] as it travels.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub(crate) enum Failure {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Denied(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Invalid(message) => Error::Invalid(message),
            Failure::Failed(message) => Error::Failed(message),
            Failure::Denied(message) => Error::Denied(message),
        }
    }
}

/// Sends a request and waits for its answer.
pub async fn call<R: Request>(client: &mut Client, request: &R) -> Result<R::Response, Error> {
    let payload =
        rmp_serde::to_vec_named(request).map_err(|cause| Error::Invalid(cause.to_string()))?;
    let answer = client.call_private(R::KEY, &payload).await?;
    let answer: Result<R::Response, Failure> = rmp_serde::from_slice(&answer).map_err(|cause| {
        Error::Failed(format!("the broker's answer cannot be read; is it another release? {cause}"))
    })?;
    Ok(answer?)
}

/// Stores a module in the cluster. One that it already has is not sent.
pub async fn upload(client: &mut Client, module: &Bytes) -> Result<(), Error> {
    let (hash, module_bytes) = (module_hash(module), module.len());
    let probe = std::iter::once(0..0);
    for range in probe.chain(
        (0..module_bytes).step_by(CHUNK_BYTES).map(|at| at..module_bytes.min(at + CHUNK_BYTES)),
    ) {
        if call(
            client,
            &UploadChunk { hash, module_bytes, at: range.start, chunk: module.slice(range) },
        )
        .await?
        .stored
        {
            return Ok(());
        }
    }
    Err(Error::Failed(format!("the broker took all of module {hash} but did not store it")))
}
