//! What the APIs for ACLs share: who may use them, and how they write a filter.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use weirlog_cluster::access::{AclFilter, PatternFilter, Term};

use super::{ApiError, Call};
use crate::access::{On, Operation};

/// In a filter, it stands for every value.
const ANY: i8 = 1;
/// As a filter's pattern, it asks for the ACLs that bear on a name.
const MATCH: i8 = 2;

pub(super) fn admit(call: &Call, operation: Operation) -> Result<(), ApiError> {
    call.caller.needs(operation, On::Cluster)?;
    if !call.node.enforces_acls() {
        let why = "this node has no --superuser, so it asks for no login and enforces no ACL";
        return Err(ApiError::new(ResponseError::SecurityDisabled, why));
    }
    Ok(())
}

pub(super) fn term<T: Term>(what: &str, code: i8) -> Result<T, ApiError> {
    T::from_code(code).ok_or_else(|| ApiError::invalid_request(format_args!("{code} is no {what}")))
}

/// From the resource type, pattern type, operation and permission type; and the name, principal and host.
pub(super) fn filter(
    [kind, pattern, operation, permission]: [i8; 4],
    texts: [&Option<StrBytes>; 3],
) -> Result<AclFilter, ApiError> {
    fn unless_any<T: Term>(what: &str, code: i8) -> Result<Option<T>, ApiError> {
        (code != ANY).then(|| term(what, code)).transpose()
    }
    let [name, principal, host] = texts.map(|text| text.as_ref().map(StrBytes::to_string));
    Ok(AclFilter {
        principal,
        name,
        host,
        kind: unless_any("resource type", kind)?,
        pattern: match pattern {
            ANY => PatternFilter::Any,
            MATCH => PatternFilter::Covering,
            code => PatternFilter::Is(term("pattern type", code)?),
        },
        operation: unless_any("operation", operation)?,
        permission: unless_any("permission type", permission)?,
    })
}
