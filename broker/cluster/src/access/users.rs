//! The users who log in with a password. Nothing that is stored lets anyone log in.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{AccessError, WILDCARD, check_count, check_name};

/// The user that a client is where no login is asked for.
pub const ANONYMOUS: &str = "ANONYMOUS";
const MAX_USERS: usize = 10_000;

/// What a server keeps of a password, as RFC 5802 names it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the RFC defines the fields")]
pub struct Credential {
    pub salt: Bytes,
    pub iterations: u32,
    pub stored_key: Bytes,
    pub server_key: Bytes,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

/// Each user's credentials, by the name of their mechanism.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Users(BTreeMap<String, BTreeMap<String, Credential>>);

/// Refuses a name that no password can be given to.
pub fn check_user_name(user: &str) -> Result<(), AccessError> {
    check_name("a user's name", user)?;
    if [ANONYMOUS, WILDCARD].contains(&user) {
        return Err(AccessError::Invalid(format!("{user:?} has a meaning of its own in ACLs")));
    }
    Ok(())
}

impl Users {
    /// Every user's name, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether the user has any credential.
    pub fn contains(&self, user: &str) -> bool {
        self.0.contains_key(user)
    }

    /// A user's credential for one mechanism.
    pub fn credential(&self, user: &str, mechanism: &str) -> Option<&Credential> {
        self.0.get(user)?.get(mechanism)
    }

    pub(super) fn change(
        &mut self,
        user: String,
        credentials: Vec<(String, Option<Credential>)>,
    ) -> Result<(), AccessError> {
        check_user_name(&user)?;
        let mut own = self.0.get(&user).cloned().unwrap_or_default();
        for (mechanism, credential) in credentials {
            match credential {
                Some(credential) => drop(own.insert(mechanism, credential)),
                None if own.remove(&mechanism).is_some() => {}
                None => return Err(AccessError::NoCredential { user, mechanism }),
            }
        }
        if own.is_empty() {
            self.0.remove(&user);
        } else {
            check_count("users", self.0.len() + usize::from(!self.contains(&user)), MAX_USERS)?;
            self.0.insert(user, own);
        }
        Ok(())
    }
}
