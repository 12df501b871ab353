//! Logging in, and `weirlog user`, `acl` and `quota`.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Broker, Folder, Output, Process, column};

pub const ROOT: &str = "root:root's secret";
pub const ANN: &str = "ann:ann's secret";

impl Broker {
    /// One whose superuser is `root`, and which has the user `ann`.
    pub fn guarded(flags: &str) -> Broker {
        let folder = Folder::new();
        folder.write("password", "\u{feff}root's secret\r\n");
        let flags = format!("--superuser root --superuser-password-file password {flags}");
        let broker = Broker::start_in(folder, &flags);
        broker.pipe_as(ROOT, "user create ann --password-stdin", "ann's secret\n").ok();
        broker
    }

    /// Runs a client command with a login that is written `USER:PASSWORD`.
    pub fn run_as(&self, login: &str, args: &str) -> Output {
        self.pipe_as(login, args, "")
    }

    pub fn pipe_as(&self, login: &str, args: &str, input: &str) -> Output {
        let (user, password) = login.split_once(':').unwrap();
        let mut command = self.weirlog(args);
        let mut process =
            Process::spawn(command.args(["--user", user]).env("WEIRLOG_PASSWORD", password));
        let _ = process.stdin().write_all(input.as_bytes());
        process.finish()
    }
}

const PIPELINE: &str = "[topics.t.dead_letter]\nplugin = 'builtin:json-required'\nconfig.pointers = ['/id']\n\
                        [topics.t.dedup]\nplugin = 'builtin:guid'\nconfig.pointer = '/id'";

#[test]
fn every_command_that_reaches_a_broker_can_log_in_and_says_when_it_must() {
    let broker = Broker::guarded("");
    broker.folder.write("p.toml", PIPELINE);
    broker.run_as(ROOT, "apply p.toml").ok();
    broker.pipe_as(ROOT, "produce t", "{\"id\":1}\nbad\n").ok();
    for args in [
        "apply p.toml",
        "plan p.toml",
        "produce t",
        "consume t --from-beginning",
        "consume t --from-beginning --group g",
        "topic list",
        "topic clean t",
        "group list",
        "cluster status",
        "pipeline history t",
        "plugin list",
        "plugin logs t",
        "dedup lookup t 1",
        "dlq summary t",
        "dlq redrive t",
        "user list",
        "acl list",
        "quota list",
    ] {
        let output = broker.run_as(ROOT, args);
        assert_eq!(output.status, Some(0), "{args}: {}", output.stderr);
        broker.pipe(args, "a\n").expect(1, &["asks for a user and a password"]);
    }
    broker.run_as("root:guess", "topic list").expect(1, &["the user or the password is wrong"]);
    broker.run("topic list --user root").expect(2, &["WEIRLOG_PASSWORD"]);
}

#[test]
fn a_user_may_do_what_its_acls_allow_and_is_told_what_it_lacks() {
    let broker = Broker::guarded("");
    broker.run_as(ROOT, "topic create t").ok();
    broker.pipe_as(ANN, "produce t", "a\n").expect(1, &["right"]);
    broker.run_as(ROOT, "acl add ann --allow write,describe-configs --topic t*").ok();
    broker.pipe_as(ANN, "produce t", "a\n").ok();
    broker.run_as(ANN, "consume t --from-beginning").expect(1, &["right"]);

    broker.folder.write("p.toml", PIPELINE);
    broker.run_as(ANN, "apply p.toml").expect(1, &["lacks the right to Alter"]);
    broker.run_as(ROOT, "acl add ann --allow alter,create,read --topic t*").ok();
    broker.run_as(ROOT, "acl add ann --deny write --topic t.dlq").ok();
    broker.run_as(ANN, "apply p.toml").expect(1, &["to Write on Topic \"t.dlq\""]);
    let deleted = broker.run_as(ROOT, "acl delete ann --deny write --json").json();
    assert_eq!(column(&deleted, "name"), json!(["t.dlq"]));
    broker.run_as(ANN, "apply p.toml").ok();
    assert!(broker.run_as(ANN, "pipeline history t").ok().contains("ann"));
    broker.run_as(ROOT, "acl delete ann --allow read").ok();
    for args in ["plan p.toml", "dlq summary t", "dedup lookup t 1", "plugin logs t"] {
        broker.folder.write("p.toml", PIPELINE.replace("/id", "/other"));
        broker.run_as(ANN, args).expect(1, &["right"]);
    }

    let listed = broker.run_as(ROOT, "acl list --json").json();
    assert_eq!(
        column(&listed, "operation"),
        json!(["write", "create", "alter", "describe-configs"])
    );
    broker.run_as(ANN, "acl add ann --allow all --cluster").expect(1, &["to Alter on the cluster"]);
    broker.run_as(ROOT, "acl add ann --allow write --group g").expect(2, &["not an operation"]);
    broker.run_as(ROOT, "acl add ann --deny read --topic t --host ten").expect(2, &["IP address"]);
}

#[test]
fn users_are_created_changed_and_deleted() {
    let broker = Broker::guarded("");
    broker.pipe_as(ROOT, "user create ann --password-stdin", "new").expect(1, &["exists"]);
    broker.pipe_as(ROOT, "user create bob --password-stdin", "\n").expect(2, &["password"]);
    broker.pipe_as(ROOT, "user password ann --password-stdin", "new").ok();
    broker.run_as(ANN, "topic list").expect(1, &["is wrong"]);
    broker.run_as("ann:new", "topic list --sasl-mechanism SCRAM-SHA-256").ok();
    let names = || column(&broker.run_as(ROOT, "user list --json").json(), "name");
    assert_eq!(names(), json!(["ann", "root"]));
    broker.run_as(ROOT, "user delete ann").ok();
    assert_eq!(names(), json!(["root"]));
    broker.run_as("ann:new", "topic list").expect(1, &["is wrong"]);
}

#[test]
fn quotas_are_set_and_lifted() {
    let broker = Broker::start();
    broker.run("quota set ann --produce 1KiB --fetch 2KiB").ok();
    broker.run("quota set User:ann --fetch off").ok();
    let listed = broker.run("quota set --client-id * --fetch 1MiB --json").json();
    let quota = |user, client_id, produce, fetch| json!({"user": user, "client_id": client_id, "produce_bytes_per_second": produce, "fetch_bytes_per_second": fetch});
    let expected =
        [quota(None, Some("*"), None, Some(1 << 20)), quota(Some("ann"), None, Some(1024), None)];
    assert_eq!(listed, json!(expected));
    broker.run("quota set ann").expect(2, &["--produce"]);
}

#[test]
fn no_port_is_beyond_loopback_without_a_login_or_the_flag() {
    for flags in [
        "--listen 0.0.0.0:0 --advertise a:1 --http off",
        "--listen 127.0.0.1:0 --http 0.0.0.0:0",
        "--listen 127.0.0.1:0 --http off --listener b=0.0.0.0:0,advertise=a:1",
        "--listen 127.0.0.1:0 --http off --cluster-listen 0.0.0.0:0 --voters 1@127.0.0.1:1",
    ] {
        Folder::new().run(&format!("serve {flags}")).expect(2, &["--allow-unauthenticated"]);
    }
}

#[test]
fn the_nodes_file_sets_up_logins_and_listeners() {
    let folder = Folder::new();
    folder.write("etc/password", "root's secret");
    folder.write(
        "etc/node.toml",
        "superuser = ['root']\nsuperuser_password_file = 'password'\n\
         [listener.outer]\nlisten = '127.0.0.1:0'\nsecurity = 'plaintext'",
    );
    for (text, cause) in [("", "needs `listen"), ("listen = 'a:1'\nsecurity = 'ssl'", "not one of")]
    {
        folder.write("wrong.toml", format!("[listener.outer]\n{text}"));
        folder.run("serve --config wrong.toml").expect(2, &[cause]);
    }
    let broker = Broker::start_in(folder, "--config etc/node.toml");
    broker.run_as(ROOT, "topic list").ok();
    broker.run("topic list").expect(1, &["asks for a user"]);
    assert_eq!(broker.folder.path("data").metadata().unwrap().permissions().mode() & 0o077, 0);
}
