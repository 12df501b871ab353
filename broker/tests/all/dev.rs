//! `weirlog dev`, and the example that it is first run on.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Folder, Process, example};

#[test]
fn the_orders_example_accounts_for_every_record_and_leaves_nothing_behind() {
    run_the_orders_example("");
}

#[test]
fn one_node_gives_the_same_account() {
    run_the_orders_example("--nodes 1");
}

fn run_the_orders_example(flags: &str) {
    let folder = Folder::new();
    let mut command = folder.weirlog(&format!("dev --once --json {flags}"));
    command.arg(example("orders")).env("TMPDIR", folder.path(""));
    let summary = Process::spawn(&mut command).finish().json();

    let reason = |count: u32, reason: &str| json!({"count": count, "stage": "dead_letter", "reason": reason});
    let expected = json!([{
        "topic": "orders",
        "received": 40,
        "stored": 30,
        "duplicates": 6,
        "dead_lettered": 4,
        "dropped": 0,
        "reasons": [
            reason(2, "field /customer is missing"),
            reason(1, "field /id is missing"),
            reason(1, "the value is not JSON: a string with no end at byte 63"),
        ],
        "stored_by_partition": [6, 5, 7, 12],
    }]);
    assert_eq!(summary["topics"], expected);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
}

#[test]
fn a_saved_change_is_applied_and_a_broken_one_leaves_the_last_running() {
    let folder = Folder::new();
    folder.write("pipeline.toml", "[topics.t]\npartitions = 2");
    folder.write("t.records.jsonl", r#"{"key": "k", "value": "v"}"#);
    fs::create_dir(folder.path("tmp")).unwrap();
    let mut dev = Process::spawn(
        folder.weirlog("dev --listen 127.0.0.1:0").env("TMPDIR", folder.path("tmp")),
    );
    let started = dev.wait_for("Started a throwaway cluster of 3 nodes");
    let address = started.rsplit(' ').next().unwrap().trim_end_matches('.');
    dev.wait_for("Ctrl-C");

    folder.write("pipeline.toml", "[topics.t]\npartitions = 3\npartitioner.plugin = 'late.wasm'");
    dev.wait_for("keeps running");
    let consumed = folder.run(&format!("consume t --from-beginning --bootstrap {address}"));
    assert_eq!(consumed.ok(), "v\n");
    let topic = folder.run(&format!("topic describe t --json --bootstrap {address}")).json();
    assert_eq!(topic["partitions"][0]["replicas"].as_array().unwrap().len(), 3);

    folder.write("late.wasm", weirlog_plugins::find("murmur2").unwrap().module);
    dev.wait_for("t: 1 partition added; pipeline version 1");
    dev.stop(Signal::INT).ok();
    assert_eq!(fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
}

#[test]
fn dev_refuses_what_it_cannot_run() {
    let folder = Folder::new();
    folder.run("dev --once --nodes 0").expect(2, &["--nodes"]);
    folder.run("dev --once --nodes 3 --advertise 127.0.0.1:1").expect(2, &["one node"]);
    folder.run("dev --once nowhere").expect(2, &["nowhere"]);
    folder.run("dev --once").expect(2, &["pipeline.toml"]);
}
