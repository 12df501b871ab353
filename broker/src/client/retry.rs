//! Trying again after a retriable error or a lost connection, for a bounded time.

use std::time::Duration;

use anyhow::anyhow;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tokio::time::{Instant, sleep, timeout_at};
use weirlog_wire::{ClientError, ClientErrorKind};

use super::refusal;

pub const FIRST_PAUSE: Duration = Duration::from_millis(20);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(u32::MAX as u64);

/// Why one attempt failed.
pub enum Fault {
    Retriable(anyhow::Error),
    Fatal(anyhow::Error),
}

impl Fault {
    pub fn check(code: i16, message: Option<&StrBytes>) -> Result<(), Fault> {
        match ResponseError::try_from_code(code) {
            None => Ok(()),
            Some(error) if error.is_retriable() => Err(Fault::Retriable(refusal(error, message))),
            Some(error) => Err(Fault::Fatal(refusal(error, message))),
        }
    }
}

impl From<ClientError> for Fault {
    fn from(error: ClientError) -> Fault {
        match error.kind {
            ClientErrorKind::Encode(_) | ClientErrorKind::Unsupported(_) => {
                Fault::Fatal(error.into())
            }
            _ if error.is_login() => Fault::Fatal(error.into()),
            _ => Fault::Retriable(error.into()),
        }
    }
}

pub fn gave_up(cause: anyhow::Error, patience: Duration) -> anyhow::Error {
    cause.context(format!("gave up after {}", humantime::format_duration(patience)))
}

/// Repeats `attempt` while it fails retriably, for up to `patience`.
pub async fn retrying<T>(
    patience: Duration,
    attempt: impl AsyncFnMut() -> Result<T, Fault>,
) -> anyhow::Result<T> {
    retrying_held(patience, Duration::ZERO, attempt).await
}

/// The same for a request that a broker may rightly hold for `hold`, which does not count as failing.
pub async fn retrying_held<T>(
    patience: Duration,
    hold: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, Fault>,
) -> anyhow::Result<T> {
    let (started, patience) = (Instant::now(), patience.min(LONGEST_PATIENCE));
    let (mut deadline, mut pause) = (started + patience, FIRST_PAUSE);
    let mut last_cause = None;
    while let Ok(outcome) = timeout_at(deadline + hold, attempt()).await {
        match outcome {
            Ok(value) => return Ok(value),
            Err(Fault::Fatal(error)) => return Err(error),
            Err(Fault::Retriable(cause)) => {
                if last_cause.replace(cause).is_none() {
                    deadline += started.elapsed().min(hold);
                }
            }
        }
        if timeout_at(deadline, sleep(pause)).await.is_err() || Instant::now() >= deadline {
            break;
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Err(gave_up(last_cause.unwrap_or_else(|| anyhow!("the broker did not answer")), patience))
}
