//! Sets up the first superuser as a node starts, so that there is no moment without one.

use super::{Caller, credential};
use crate::node::Node;
use crate::{Config, StartError};
use std::net::Ipv4Addr;
use std::sync::Arc;
use weirlog_cluster::Command;
use weirlog_cluster::access::{AccessChange, Credential};
use weirlog_wire::scram::{self, Mechanism, Secret, USUAL_ITERATIONS};

/// Gives the first superuser a password before any client is served. One who has a password keeps it.
pub(crate) async fn enrol_superuser(node: &Arc<Node>, config: &Config) -> Result<(), StartError> {
    let users = node.quorum.metadata().access().users.clone();
    match (config.superusers.first(), &config.superuser_password) {
        (Some(user), Some(password)) if users.contains(user) => {
            if !node
                .is_password_of(user, password.reveal().as_bytes(), Ipv4Addr::LOCALHOST.into())
                .await
            {
                tracing::warn!(
                    "superuser {user:?} has another password than the one given, and keeps it"
                );
            }
        }
        (Some(user), Some(password)) => {
            let change =
                AccessChange::FirstCredentials { user: user.clone(), credentials: salt(password) };
            let caller = Caller::itself(node.clone());
            caller.propose(Command::Access(change)).await.map_err(StartError::other)?;
        }
        (None, _) if users.names().next().is_some() => {
            tracing::warn!(
                "the cluster has users, but this node has no --superuser and so asks for no login"
            );
        }
        (None, _) => {}
        (Some(_), None) if config.superusers.iter().any(|user| users.contains(user)) => {}
        (Some(_), None) if config.knows_users_without_passwords() => {}
        (Some(user), None) => {
            return Err(StartError::config(format!(
                "superuser {user:?} has no password yet; give one with --superuser-password-file"
            )));
        }
    }
    Ok(())
}

fn salt(password: &Secret) -> Vec<(String, Credential)> {
    let each = Mechanism::ALL.map(|mechanism| {
        let (password, salt) = (password.reveal().as_bytes(), scram::nonce().into_bytes());
        let salted = mechanism.salted(password, &salt, USUAL_ITERATIONS);
        (mechanism.name().to_owned(), credential(mechanism, &salt, USUAL_ITERATIONS, &salted))
    });
    each.into()
}
