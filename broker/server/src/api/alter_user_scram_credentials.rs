//! AlterUserScramCredentials. Each user's changes are made whole or not at all. The salted password
//! that a request holds would let anyone log in, so only what is derived from it goes further.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use weirlog_cluster::Command;
use weirlog_cluster::access::{AccessChange, Credential, check_user_name};
use weirlog_wire::scram::{ITERATIONS, Mechanism};

use super::errors::verdict;
use super::groups::text;
use super::{ApiError, Call, repeated};
use crate::access::{On, Operation, credential};
use crate::connection::Hangup;
use crate::response::Response;

const MAX_SALT_BYTES: usize = 256;

/// A mechanism's number, and what is to be stored for it, if anything.
type Wanted<'r> = (i8, Option<&'r ScramCredentialUpsertion>);

pub(super) async fn handle(
    call: Call,
    request: AlterUserScramCredentialsRequest,
) -> Result<Response, Hangup> {
    let mut users = BTreeMap::<&str, Vec<Wanted<'_>>>::new();
    for deletion in &request.deletions {
        users.entry(&deletion.name).or_default().push((deletion.mechanism, None));
    }
    for upsertion in &request.upsertions {
        users.entry(&upsertion.name).or_default().push((upsertion.mechanism, Some(upsertion)));
    }
    let (admitted, mut results) = (call.caller.needs(Operation::Alter, On::Cluster), Vec::new());
    for (user, wanted) in users {
        let (code, message) = verdict(
            async {
                admitted.clone()?;
                alter(&call, user, wanted).await
            }
            .await,
        );
        let result = AlterUserScramCredentialsResult::default().with_user(text(user));
        results.push(result.with_error_code(code).with_error_message(message));
    }
    if admitted.is_ok() {
        call.spread().await;
    }
    call.respond(&AlterUserScramCredentialsResponse::default().with_results(results))
}

async fn alter(call: &Call, user: &str, wanted: Vec<Wanted<'_>>) -> Result<(), ApiError> {
    check_user_name(user).map_err(unacceptable)?;
    if !repeated(wanted.iter().map(|(mechanism, _)| mechanism)).is_empty() {
        return Err(ApiError::new(ResponseError::DuplicateResource, "a credential is named twice"));
    }
    let credentials = wanted.into_iter().map(read).collect::<Result<_, _>>()?;
    let change = AccessChange::Credentials { user: user.to_owned(), credentials };
    Ok(call.caller.propose(Command::Access(change)).await.map(drop)?)
}

fn read((code, upsertion): Wanted<'_>) -> Result<(String, Option<Credential>), ApiError> {
    let mechanism = Mechanism::ALL.into_iter().find(|mechanism| *mechanism as i8 == code);
    let mechanism = mechanism.ok_or_else(|| {
        ApiError::new(
            ResponseError::UnsupportedSaslMechanism,
            format_args!("{code} is no SCRAM mechanism"),
        )
    })?;
    let name = mechanism.name().to_owned();
    let Some(ScramCredentialUpsertion { iterations, salt, salted_password, .. }) = upsertion else {
        return Ok((name, None));
    };
    let count = u32::try_from(*iterations).ok().filter(|count| ITERATIONS.contains(count));
    let count = count.ok_or_else(|| {
        unacceptable(format!("{iterations} iterations are not within {ITERATIONS:?}"))
    })?;
    if !(1..=MAX_SALT_BYTES).contains(&salt.len())
        || salted_password.len() != mechanism.hash_bytes()
    {
        return Err(unacceptable("the salt or the salted password has a wrong size"));
    }
    Ok((name, Some(credential(mechanism, salt, count, salted_password))))
}

fn unacceptable(why: impl std::fmt::Display) -> ApiError {
    ApiError::new(ResponseError::UnacceptableCredential, why)
}
