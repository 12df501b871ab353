//! Chooses ACLs to list or to delete. What a filter leaves out does not matter.

use serde::{Deserialize, Serialize};

use super::{Operation, Pattern, Permission, ResourceKind, Rule, USER_PREFIX};

/// Chooses ACLs. The default chooses all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field is that part of an ACL")]
pub struct AclFilter {
    pub principal: Option<String>,
    pub name: Option<String>,
    pub kind: Option<ResourceKind>,
    pub pattern: PatternFilter,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
    pub host: Option<String>,
}

/// How a filter's name is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatternFilter {
    /// It is the ACL's own name.
    #[default]
    Any,
    /// The same, and the ACL has this pattern.
    Is(Pattern),
    /// The ACL is about a resource of that name, by a wildcard or a prefix too.
    Covering,
}

impl AclFilter {
    pub(super) fn matches(&self, user: &str, name: &str, rule: &Rule) -> bool {
        let is_named = |wanted: &String| match self.pattern {
            PatternFilter::Covering => rule.pattern.covers(name, wanted),
            _ => wanted == name,
        };
        self.principal.as_ref().is_none_or(|it| it.strip_prefix(USER_PREFIX) == Some(user))
            && self.name.as_ref().is_none_or(is_named)
            && self.kind.is_none_or(|kind| kind == rule.kind)
            && !matches!(self.pattern, PatternFilter::Is(pattern) if pattern != rule.pattern)
            && self.operation.is_none_or(|operation| operation == rule.operation)
            && self.permission.is_none_or(|permission| permission == rule.permission)
            && self.host.as_ref().is_none_or(|host| *host == rule.host)
    }
}
