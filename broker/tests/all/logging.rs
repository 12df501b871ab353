//! The broker's log and its audit log.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::access::{ANN, ROOT};
use crate::harness::{Broker, Folder, Process};

/// It would retitle a terminal, and forge a line.
const HOSTILE: &str = "e\u{1b}]0;x\u{7}\u{9b}\u{202e}\nforged";

fn has_control(text: &str) -> bool {
    text.chars().any(|it| it != '\n' && it.is_control() || it == '\u{202e}')
}

/// Has a user with a hostile name log in and be denied, and gives the logs on standard error and in a file.
fn provoke(flags: &str) -> (String, String) {
    let mut broker = Broker::guarded(flags);
    let mut command = broker.weirlog("user create --password-stdin --user root");
    let mut create = Process::spawn(command.arg(HOSTILE).env("WEIRLOG_PASSWORD", "root's secret"));
    std::io::Write::write_all(create.stdin(), b"third secret").unwrap();
    let shown = [
        create.finish().ok(),
        broker.run_as(ROOT, "user list").ok(),
        broker.run_as(&format!("{HOSTILE}:third secret"), "cluster status").stderr,
    ];
    for text in shown {
        assert!(
            text.contains("forged") && !has_control(&text) && !text.contains("\nforged"),
            "{text:?}"
        );
    }
    broker.run_as("ann:wrong secret", "topic list").expect(1, &[]);
    broker.run_as("typed secret:ann", "topic list").expect(1, &[]);
    broker.run_as(ROOT, "acl add ann --allow create --topic t").ok();
    broker.run_as(ANN, "topic create t");
    let log = broker.process.stop(Signal::TERM).stderr;
    let audit = fs::read_to_string(broker.folder.path("audit")).unwrap_or_default();
    for text in [&log, &audit] {
        assert!(
            !has_control(text) && !text.contains("\nforged") && !text.contains(" secret"),
            "{text}"
        );
    }
    (log, audit)
}

fn events(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_audit_log_has_logins_denials_and_changes() {
    let (log, audit) = provoke("--audit-log audit");
    assert!(!log.contains("login"), "{log}");
    let events = events(&audit);
    for (message, user, field, value) in [
        ("change", "node 1", "what", "create user \"root\""),
        ("login", "root", "by", "SCRAM-SHA-512"),
        ("change", "root", "what", "change user \"ann\": set SCRAM-SHA-512, set SCRAM-SHA-256"),
        ("denied", HOSTILE, "operation", "Describe"),
        ("login failed", "ann", "host", "127.0.0.1"),
        ("change", "root", "what", "add ACLs: Allow \"ann\" from * to Create Literal Topic \"t\""),
        ("change", "ann", "outcome", "done"),
    ] {
        let is_it =
            |it: &Value| it["message"] == message && it["user"] == user && it[field] == value;
        assert!(events.iter().any(is_it), "no {message} by {user:?} with {value} in {audit}");
    }
}

#[test]
fn without_a_file_the_audit_is_in_the_log_as_text_or_json() {
    assert!(provoke("").0.lines().any(|line| line.contains("denied") && line.contains("forged")));
    assert!(events(&provoke("--log-format json").0).iter().any(|it| it["user"] == HOSTILE));
}

#[test]
fn no_secret_is_logged_at_any_level() {
    let folder = Folder::new();
    let mut command = folder.weirlog(&format!("{} --superuser root", Broker::SERVE));
    command.env("WEIRLOG_LOG", "trace").env("WEIRLOG_SUPERUSER_PASSWORD", "root's secret");
    command.env("WEIRLOG_CLUSTER_SECRET", "s secret".repeat(4));
    let mut broker = Broker::spawn(folder, &mut command);
    broker.pipe_as(ROOT, "user create ann --password-stdin", "ann's secret").ok();
    broker.run_as(ANN, "topic list").ok();
    let log = broker.process.stop(Signal::TERM).stderr;
    assert!(log.contains("DEBUG") && !log.contains("s secret") && !log.contains("_key: b"));
}
