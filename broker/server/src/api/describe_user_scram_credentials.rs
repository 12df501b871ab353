//! DescribeUserScramCredentials: which mechanisms each user has a password for.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use weirlog_cluster::access::Users;
use weirlog_wire::scram::Mechanism;

use super::errors::verdict;
use super::groups::text;
use super::{ApiError, Call, repeated};
use crate::access::{On, Operation};
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(
    call: Call,
    request: DescribeUserScramCredentialsRequest,
) -> Result<Response, Hangup> {
    let mut response = DescribeUserScramCredentialsResponse::default();
    let users = call.node.quorum.metadata().access().users.clone();
    let named = || request.users.iter().flatten().map(|user| user.name.as_str());
    let (mut names, twice) = (BTreeSet::from_iter(named()), repeated(named()));
    let admitted = call.caller.needs(Operation::Describe, On::Cluster).map_err(ApiError::from);
    if admitted.is_ok() && names.is_empty() {
        names.extend(users.names());
    }
    for name in names {
        let mut result = DescribeUserScramCredentialsResult::default().with_user(text(name));
        let found = admitted.clone().and_then(|()| match twice.contains(name) {
            true => Err(ApiError::new(ResponseError::DuplicateResource, "the user is named twice")),
            false => describe(&users, name),
        });
        let found = found.map(|infos| result.credential_infos = infos);
        (result.error_code, result.error_message) = verdict(found);
        response.results.push(result);
    }
    (response.error_code, response.error_message) = verdict(admitted);
    call.respond(&response)
}

fn describe(users: &Users, name: &str) -> Result<Vec<CredentialInfo>, ApiError> {
    if !users.contains(name) {
        return Err(ApiError::new(ResponseError::ResourceNotFound, "there is no such user"));
    }
    let infos = Mechanism::ALL.into_iter().rev().filter_map(|mechanism| {
        let iterations = users.credential(name, mechanism.name())?.iterations as i32;
        Some(CredentialInfo::default().with_mechanism(mechanism as i8).with_iterations(iterations))
    });
    Ok(infos.collect())
}
