//! DescribeAcls: the ACLs that a filter matches, by resource.

use std::collections::BTreeMap;

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};
use weirlog_cluster::access::Term;

use super::errors::verdict;
use super::{ApiError, Call, acls};
use crate::access::Operation;
use crate::connection::Hangup;
use crate::response::Response;

pub(super) async fn handle(call: Call, request: DescribeAclsRequest) -> Result<Response, Hangup> {
    let mut response = DescribeAclsResponse::default();
    let found = describe(&call, &request).map(|resources| response.resources = resources);
    (response.error_code, response.error_message) = verdict(found);
    call.respond(&response)
}

fn describe(
    call: &Call,
    asked: &DescribeAclsRequest,
) -> Result<Vec<DescribeAclsResource>, ApiError> {
    acls::admit(call, Operation::Describe)?;
    let filter = acls::filter(
        [
            asked.resource_type_filter,
            asked.pattern_type_filter,
            asked.operation,
            asked.permission_type,
        ],
        [&asked.resource_name_filter, &asked.principal_filter, &asked.host_filter],
    )?;
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for acl in call.node.quorum.metadata().access().acls.matching(&filter) {
        let description = AclDescription::default()
            .with_principal(acl.principal().into())
            .with_host(acl.rule.host.into())
            .with_operation(acl.rule.operation.code())
            .with_permission_type(acl.rule.permission.code());
        resources.entry((acl.rule.kind, acl.name, acl.rule.pattern)).or_default().push(description);
    }
    let resources = resources.into_iter().map(|((kind, name, pattern), acls)| {
        DescribeAclsResource::default()
            .with_resource_type(kind.code())
            .with_resource_name(name.into())
            .with_pattern_type(pattern.code())
            .with_acls(acls)
    });
    Ok(resources.collect())
}
