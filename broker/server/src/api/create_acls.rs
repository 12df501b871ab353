//! CreateAcls. Those of a request that are valid take effect together, so an allowance never comes
//! before the denial that limits it.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use weirlog_cluster::access::{AccessChange, Acl, Rule, USER_PREFIX};
use weirlog_cluster::{Command, Refusal};

use super::acls::{self, term};
use super::errors::verdict;
use super::{ApiError, Call};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: CreateAclsRequest) -> Result<Response, Hangup> {
    let mut stored = acls::admit(&call, Operation::Alter);
    let wanted =
        request.creations.iter().map(|creation| stored.clone().and_then(|()| read(creation)));
    let wanted: Vec<_> = wanted.collect();
    let valid: Vec<_> = wanted.iter().flatten().cloned().collect();
    if !valid.is_empty() {
        let outcome = call.caller.propose(Command::Access(AccessChange::AddAcls(valid))).await;
        stored = outcome.map(drop).map_err(Into::into);
        call.spread().await;
    }
    let results = wanted.into_iter().map(|acl| {
        let (code, message) = verdict(acl.and(stored.clone()));
        AclCreationResult::default().with_error_code(code).with_error_message(message)
    });
    call.respond(&CreateAclsResponse::default().with_results(results.collect()))
}

fn read(creation: &AclCreation) -> Result<Acl, ApiError> {
    let user = creation.principal.strip_prefix(USER_PREFIX);
    let user = user.ok_or_else(|| ApiError::invalid_request("a principal is written User:NAME"))?;
    let rule = Rule {
        kind: term("resource type", creation.resource_type)?,
        pattern: term("pattern type", creation.resource_pattern_type)?,
        operation: term("operation", creation.operation)?,
        permission: term("permission type", creation.permission_type)?,
        host: creation.host.to_string(),
    };
    let acl = Acl { user: user.to_owned(), name: creation.resource_name.to_string(), rule };
    acl.check().map_err(Refusal::from)?;
    Ok(acl)
}
