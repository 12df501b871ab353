//! DeleteAcls: removes what each filter matches, and says what that was.

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use weirlog_cluster::access::{AccessChange, Acl, Term};
use weirlog_cluster::{Command, Outcome};

use super::errors::verdict;
use super::{ApiError, Call, acls};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: DeleteAclsRequest) -> Result<Response, Hangup> {
    let (admitted, mut results) = (acls::admit(&call, Operation::Alter), Vec::new());
    for filter in &request.filters {
        let mut result = DeleteAclsFilterResult::default();
        let deleted = async {
            admitted.clone()?;
            delete(&call, filter).await
        }
        .await;
        let deleted =
            deleted.map(|acls| result.matching_acls = acls.into_iter().map(show).collect());
        (result.error_code, result.error_message) = verdict(deleted);
        results.push(result);
    }
    if admitted.is_ok() {
        call.spread().await;
    }
    call.respond(&DeleteAclsResponse::default().with_filter_results(results))
}

async fn delete(call: &Call, asked: &DeleteAclsFilter) -> Result<Vec<Acl>, ApiError> {
    let filter = acls::filter(
        [
            asked.resource_type_filter,
            asked.pattern_type_filter,
            asked.operation,
            asked.permission_type,
        ],
        [&asked.resource_name_filter, &asked.principal_filter, &asked.host_filter],
    )?;
    match call.caller.propose(Command::Access(AccessChange::DeleteAcls(filter))).await? {
        Outcome::RemovedAcls(acls) => Ok(acls),
        other => unreachable!("a change of access was answered with {other:?}"),
    }
}

fn show(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_principal(acl.principal().into())
        .with_resource_name(acl.name.into())
        .with_resource_type(acl.rule.kind.code())
        .with_pattern_type(acl.rule.pattern.code())
        .with_host(acl.rule.host.into())
        .with_operation(acl.rule.operation.code())
        .with_permission_type(acl.rule.permission.code())
}
