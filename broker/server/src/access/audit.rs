//! The audit log: logins, denials and changes, as `tracing` events of one target.
//!
//! A client can repeat a login or a denial without end, so each kind has a budget, and the next line
//! says how many were left out. No change is ever left out.

use std::fmt::Display;
use std::io;
use std::net::IpAddr;

use parking_lot::Mutex;
use weirlog_cluster::{Command, Outcome};

use super::{Caller, Denied, summary};
use crate::AUDIT_TARGET;
use crate::node::{Node, ProposeError};

const LINES_PER_SECOND: u32 = 100;

#[derive(Default)]
pub(crate) struct Audit {
    logins: Budget,
    failed_logins: Budget,
    denials: Budget,
}

#[derive(Default)]
struct Budget(Mutex<Spent>);

#[derive(Default)]
struct Spent {
    second: u64,
    lines: u32,
    left_out: u64,
}

impl Budget {
    /// If a line may be written, how many were left out before it, if any were.
    fn spend(&self, node: &Node) -> Option<Option<u64>> {
        let (second, mut spent) = (node.now().monotonic_ms / 1000, self.0.lock());
        if spent.second != second {
            (spent.second, spent.lines) = (second, 0);
        }
        if spent.lines == LINES_PER_SECOND {
            spent.left_out += 1;
            return None;
        }
        spent.lines += 1;
        Some(Some(std::mem::take(&mut spent.left_out)).filter(|count| *count > 0))
    }
}

impl Node {
    /// Logs a handshake that TLS refused. A client that merely goes away is not worth a line.
    pub fn note_failed_handshake(&self, host: IpAddr, error: &io::Error) {
        if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::Other) {
            self.note_failed_login(host, "TLS", None, &error.to_string());
        }
    }

    /// `user` is a name that was claimed. One that no user has is not logged: it may be a password.
    pub fn note_failed_login(&self, host: IpAddr, by: &str, user: Option<&str>, reason: &str) {
        self.metrics.failed_logins.inc();
        let Some(left_out) = self.audit.failed_logins.spend(self) else { return };
        let user = user.filter(|user| self.quorum.metadata().access().users.contains(user));
        let host = host.to_canonical();
        tracing::warn!(target: AUDIT_TARGET, user, %host, by, reason, left_out, "login failed");
    }
}

impl Caller {
    pub fn note_login(&self, by: &str) {
        self.node.metrics.logins.inc();
        let Some(left_out) = self.node.audit.logins.spend(&self.node) else { return };
        let (user, host) = (&*self.user, self.host);
        tracing::info!(target: AUDIT_TARGET, user, %host, by, left_out, "login");
    }

    pub(super) fn note_denial(&self, Denied { operation, kind, name, .. }: &Denied) {
        self.node.metrics.denials.inc();
        let Some(left_out) = self.node.audit.denials.spend(&self.node) else { return };
        let (user, host, name) = (&*self.user, self.host, name.as_deref());
        tracing::warn!(target: AUDIT_TARGET, user, %host, %operation, %kind, name, left_out, "denied");
    }

    /// Begins the record of a change. Call it before the change can take effect.
    pub fn change(&self, what: String) -> Change<'_> {
        Change { caller: self, what, outcome: None }
    }

    /// Changes the metadata on its behalf.
    pub async fn propose(&self, command: Command) -> Result<Outcome, ProposeError> {
        let mut change = self.change(summary::of(&command, &self.node.quorum.metadata()));
        let outcome = self.node.propose(command).await;
        change.outcome = match &outcome {
            Ok(Outcome::Each(all))
                if let Some(refusal) = all.iter().find_map(|it| it.as_ref().err()) =>
            {
                Some(format!(
                    "done for {} of {}: {refusal}",
                    all.iter().flatten().count(),
                    all.len()
                ))
            }
            Ok(Outcome::RemovedAcls(acls)) if !acls.is_empty() => {
                Some(format!("done: {}", summary::all_of(acls)))
            }
            Ok(_) => Some(DONE.to_owned()),
            Err(ProposeError::Refused(refusal)) => Some(format!("refused: {refusal}")),
            Err(ProposeError::Quorum(_)) => None,
        };
        outcome
    }
}

const DONE: &str = "done";

/// A change under way. It is logged when this is dropped, so a client cannot hide it by hanging up.
pub(crate) struct Change<'c> {
    caller: &'c Caller,
    what: String,
    outcome: Option<String>,
}

impl Change<'_> {
    pub fn settle<T, E: Display>(mut self, outcome: Result<T, E>) -> Result<T, E> {
        let failed = |error| format!("failed: {error}");
        self.outcome = Some(outcome.as_ref().map_or_else(failed, |_| DONE.to_owned()));
        outcome
    }
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        let (user, host, what) = (&*self.caller.user, self.caller.host, &*self.what);
        let outcome = self.outcome.as_deref().unwrap_or("unknown");
        tracing::info!(target: AUDIT_TARGET, user, %host, what, outcome, "change");
    }
}
