//! Kafka's access control lists. What no ACL allows is denied, and a denial wins over any allowance.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::ops::Bound::{Included, Unbounded};

use serde::{Deserialize, Serialize};

use super::{
    AccessError, AclFilter, Operation, Pattern, Permission, ResourceKind, check_count, check_name,
};

/// As a user, a host or a literal name, it stands for all.
pub const WILDCARD: &str = "*";
/// The name of the one resource whose kind is `Cluster`.
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// What comes before a user's name in a principal.
pub const USER_PREFIX: &str = "User:";
const MAX_ACLS: usize = 100_000;

/// One entry of the lists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    /// Whom it is about.
    pub user: String,
    /// The resource's name, or how that begins.
    pub name: String,
    /// The rest.
    pub rule: Rule,
}

/// An ACL, apart from its user and its resource's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field but the last is its type")]
pub struct Rule {
    pub kind: ResourceKind,
    pub pattern: Pattern,
    pub operation: Operation,
    pub permission: Permission,
    /// The address that the user connects from, as it was given.
    pub host: String,
}

/// Who asks for something.
#[derive(Clone, Copy, Debug)]
pub struct Asker<'a> {
    /// The user.
    pub user: &'a str,
    /// Where the user connects from.
    pub host: IpAddr,
}

type ByName = BTreeMap<String, BTreeSet<Rule>>;

/// Every ACL, filed so that a decision reads only those of one user and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acls(BTreeMap<String, ByName>);

impl Acl {
    /// Refuses one that could never match, since a denial that does nothing is a hole.
    pub fn check(&self) -> Result<(), AccessError> {
        check_name("an ACL's user", &self.user)?;
        check_name("an ACL's resource name", &self.name)?;
        let Rule { kind, pattern, host, .. } = &self.rule;
        if host != WILDCARD && host.parse::<IpAddr>().is_err() {
            return Err(AccessError::Invalid("an ACL's host is one IP address, or *".into()));
        }
        if *kind == ResourceKind::Cluster && !pattern.covers(&self.name, CLUSTER_NAME) {
            return Err(AccessError::Invalid(format!("the cluster is named {CLUSTER_NAME}")));
        }
        Ok(())
    }

    /// Its user, as Kafka writes one.
    pub fn principal(&self) -> String {
        format!("{USER_PREFIX}{}", self.user)
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Acl { user, name, rule: Rule { kind, pattern, operation, permission, host } } = self;
        write!(f, "{permission} {user:?} from {host} to {operation} {pattern} {kind} {name:?}")
    }
}

impl Pattern {
    /// Whether an ACL that has this pattern and `own` name is about the resource called `name`.
    pub(super) fn covers(self, own: &str, name: &str) -> bool {
        match self {
            Pattern::Literal => own == name || own == WILDCARD,
            Pattern::Prefixed => name.starts_with(own),
        }
    }
}

impl Rule {
    fn bears_on(&self, host: IpAddr, operation: Operation, kind: ResourceKind) -> bool {
        let is_implied = self.permission == Permission::Allow && self.operation.implies(operation);
        let is_host = |own: IpAddr| own.to_canonical() == host.to_canonical();
        self.kind == kind
            && (is_implied || [operation, Operation::All].contains(&self.operation))
            && (self.host == WILDCARD || self.host.parse().is_ok_and(is_host))
    }
}

impl Acls {
    /// Whether the asker may do this to the resource of this kind and name.
    pub fn allow(
        &self,
        asker: Asker<'_>,
        operation: Operation,
        kind: ResourceKind,
        name: &str,
    ) -> bool {
        let named = self.of(asker).flat_map(|all| all.get_key_value(WILDCARD).into_iter());
        let named = named.chain(self.of(asker).flat_map(|all| prefixes(all, name)));
        let rules = named.flat_map(|(own, rules)| {
            rules.iter().filter(move |rule| {
                rule.pattern.covers(own, name) && rule.bears_on(asker.host, operation, kind)
            })
        });
        // A denial sorts first.
        rules.map(|rule| rule.permission).min() == Some(Permission::Allow)
    }

    /// Whether there is any name under which the asker may do this to a resource of this kind.
    pub fn allow_some(&self, asker: Asker<'_>, operation: Operation, kind: ResourceKind) -> bool {
        self.of(asker).flatten().any(|(name, rules)| {
            rules.iter().filter(|rule| rule.bears_on(asker.host, operation, kind)).any(|rule| {
                // A name that it covers, and that no other ACL is likely to single out.
                let probe = match rule.pattern {
                    Pattern::Prefixed => format!("{name}\0"),
                    Pattern::Literal if name == WILDCARD => "\0".to_owned(),
                    Pattern::Literal => name.clone(),
                };
                self.allow(asker, operation, kind, &probe)
            })
        })
    }

    /// Those that a filter matches, by user and name.
    pub fn matching(&self, filter: &AclFilter) -> Vec<Acl> {
        let mut found = Vec::new();
        for (user, all) in &self.0 {
            for (name, rules) in all {
                let rules = rules.iter().filter(|rule| filter.matches(user, name, rule)).cloned();
                found.extend(rules.map(|rule| Acl {
                    user: user.clone(),
                    name: name.clone(),
                    rule,
                }));
            }
        }
        found
    }

    fn of(&self, asker: Asker<'_>) -> impl Iterator<Item = &ByName> {
        [self.0.get(asker.user), self.0.get(WILDCARD)].into_iter().flatten()
    }

    pub(super) fn add(&mut self, acls: Vec<Acl>) -> Result<(), AccessError> {
        acls.iter().try_for_each(Acl::check)?;
        let held: usize = self.0.values().flat_map(BTreeMap::values).map(BTreeSet::len).sum();
        check_count("ACLs", held + acls.len(), MAX_ACLS)?;
        for Acl { user, name, rule } in acls {
            self.0.entry(user).or_default().entry(name).or_default().insert(rule);
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, filter: &AclFilter) -> Vec<Acl> {
        let deleted = self.matching(filter);
        self.0.retain(|user, all| {
            all.retain(|name, rules| {
                rules.retain(|rule| !filter.matches(user, name, rule));
                !rules.is_empty()
            });
            !all.is_empty()
        });
        deleted
    }
}

/// The entries whose names begin `name`, longest first. Each step back skips all that cannot.
fn prefixes<'a>(
    all: &'a ByName,
    name: &'a str,
) -> impl Iterator<Item = (&'a String, &'a BTreeSet<Rule>)> {
    let mut rest = name;
    std::iter::from_fn(move || {
        loop {
            let (own, rules) = all.range::<str, _>((Unbounded, Included(rest))).next_back()?;
            let shared = own.bytes().zip(rest.bytes()).take_while(|(a, b)| a == b).count();
            rest = &rest[..rest.floor_char_boundary(shared.min(own.len().checked_sub(1)?))];
            if shared == own.len() {
                return Some((own, rules));
            }
        }
    })
}
