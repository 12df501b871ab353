//! Who may log in, what each may do, and how fast. It is part of the metadata, so every node has it.

mod acls;
mod filter;
mod quotas;
mod rate;
mod terms;
mod users;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use acls::{Acl, Acls, Asker, CLUSTER_NAME, Rule, USER_PREFIX, WILDCARD};
pub use filter::{AclFilter, PatternFilter};
pub use quotas::{Allotment, CLIENT_ID_TYPE, Entity, Flow, Name, Quotas, USER_TYPE};
pub use rate::{Rate, Windows};
pub use terms::{Operation, Pattern, Permission, ResourceKind, Term};
pub use users::{ANONYMOUS, Credential, Users, check_user_name};

/// The longest name of a user, client id or resource that is stored.
const MAX_NAME_BYTES: usize = 1024;

/// The users, ACLs and quotas. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field is its type")]
pub struct Access {
    pub users: Arc<Users>,
    pub acls: Arc<Acls>,
    pub quotas: Arc<Quotas>,
}

/// A change of access, made whole or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AccessChange {
    /// Store or, given none, remove a user's credentials.
    Credentials {
        /// The user, who exists for as long as any credential does.
        user: String,
        /// By the name of their mechanism.
        credentials: Vec<(String, Option<Credential>)>,
    },
    /// Store a user's credentials, unless that user has some.
    FirstCredentials {
        /// The user.
        user: String,
        /// By the name of their mechanism.
        credentials: Vec<(String, Credential)>,
    },
    /// Add ACLs. One that exists stays as it is.
    AddAcls(Vec<Acl>),
    /// Remove the ACLs that a filter matches.
    DeleteAcls(AclFilter),
    /// Set or, given no rate, remove quotas.
    Quotas {
        /// Whose.
        entity: Entity,
        /// Bytes a second.
        rates: Vec<(Flow, Option<u64>)>,
    },
}

/// Why access was not changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum AccessError {
    #[error("{0}")]
    Invalid(String),
    #[error("user {user:?} has no {mechanism} credential")]
    NoCredential { user: String, mechanism: String },
    #[error("a cluster holds at most {limit} {what}; remove some first")]
    TooMany { what: String, limit: usize },
}

impl Access {
    /// Makes a change, and gives the ACLs that it removed.
    pub(crate) fn apply(&mut self, change: AccessChange) -> Result<Vec<Acl>, AccessError> {
        match change {
            AccessChange::Credentials { user, credentials } => {
                Arc::make_mut(&mut self.users).change(user, credentials)?;
            }
            AccessChange::FirstCredentials { user, .. } if self.users.contains(&user) => {}
            AccessChange::FirstCredentials { user, credentials } => {
                let stored = credentials.into_iter().map(|(name, it)| (name, Some(it)));
                Arc::make_mut(&mut self.users).change(user, stored.collect())?;
            }
            AccessChange::AddAcls(acls) => Arc::make_mut(&mut self.acls).add(acls)?,
            AccessChange::DeleteAcls(filter) => {
                return Ok(Arc::make_mut(&mut self.acls).delete(&filter));
            }
            AccessChange::Quotas { entity, rates } => {
                Arc::make_mut(&mut self.quotas).change(entity, rates)?;
            }
        }
        Ok(Vec::new())
    }
}

fn check_name(what: &str, name: &str) -> Result<(), AccessError> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        bytes => Err(AccessError::Invalid(format!(
            "{what} has {bytes} bytes, and takes 1 to {MAX_NAME_BYTES}"
        ))),
    }
}

fn check_count(what: &str, count: usize, limit: usize) -> Result<(), AccessError> {
    if count > limit { Err(AccessError::TooMany { what: what.to_owned(), limit }) } else { Ok(()) }
}
