//! Bad input gets a clear error and the right status, and harms nothing.

use std::fs;
use std::net::TcpListener;

use crate::harness::{Broker, Folder};
use crate::pipelines::{NEEDS_ID, assert_first_version_runs};

/// Applies `stage` over a running pipeline, beside a topic that must then not be created.
fn assert_stage_refused(stage: &str, module: &[u8], message: &[&str]) {
    let broker = Broker::start();
    broker.apply(NEEDS_ID).ok();
    broker.folder.write("p.wasm", module);
    broker.apply(&format!("[topics.other]\n[topics.t.dedup]\n{stage}")).expect(2, message);
    broker.run("apply pipeline.toml --dry-run").expect(2, message);
    assert_first_version_runs(&broker);
}

#[test]
fn a_file_that_is_not_webassembly_is_refused() {
    assert_stage_refused(
        "plugin = 'p.wasm'",
        b"fn main() {}",
        &["pipeline.toml:3: ", "not WebAssembly"],
    );
}

#[test]
fn an_empty_module_is_refused() {
    assert_stage_refused("plugin = 'p.wasm'", b"", &["pipeline.toml:3: ", "not WebAssembly"]);
}

#[test]
fn a_plugin_of_the_wrong_kind_is_refused() {
    let partitioner = weirlog_plugins::find("murmur2").unwrap().module;
    assert_stage_refused(
        "plugin = 'p.wasm'",
        partitioner,
        &["pipeline.toml:3: ", "is a partitioner plugin"],
    );
}

#[test]
fn a_config_that_the_plugin_refuses_is_refused_in_its_words() {
    let stage = "plugin = 'builtin:guid'\nconfig = { pointer = '/id', missing = 'maybe' }";
    assert_stage_refused(stage, b"", &["pipeline.toml:3: ", "refused its config", "maybe"]);
}

#[test]
fn a_misspelt_key_is_refused_with_its_line_and_the_nearest_name() {
    let message = [
        "pipeline.toml:4: topics.t.dedup.widnow",
        r#"did you mean "window"?"#,
        "4 | widnow = '1h'",
    ];
    assert_stage_refused("plugin = 'builtin:content-hash'\nwidnow = '1h'", b"", &message);
}

#[test]
fn a_broker_with_a_wrong_config_does_not_touch_its_data_folder() {
    let folder = Folder::new();
    folder.write("node.toml", "lisen = '127.0.0.1:0'");
    folder.write("p.toml", "[topics.t.config]\nretension.ms = 1");
    for (flags, message) in [
        ("--config node.toml", r#"node.toml:1: lisen: unknown key; did you mean "listen"?"#),
        ("--config none.toml", "none.toml"),
        ("--apply p.toml", r#"did you mean "retention.ms"?"#),
        ("--set num.partition=1", r#"did you mean "num.partitions"?"#),
        ("--set log.roll.ms=soon", "not a time"),
        ("--advertise 9092", "HOST:PORT"),
    ] {
        folder.run(&format!("{} {flags}", Broker::SERVE)).expect(2, &[message]);
    }
    assert!(!folder.path("data").exists());
}

#[test]
fn a_broker_does_not_start_with_a_plugin_that_cannot_load() {
    let folder = Folder::new();
    folder.write("p.toml", "\ntopics.t.dedup.plugin = 'p.toml'");
    folder
        .run(&format!("{} --apply p.toml", Broker::SERVE))
        .expect(2, &["p.toml:2: ", "not WebAssembly"]);
    assert!(Broker::start_in(folder, "").topics().is_empty());
}

#[test]
fn a_port_in_use_is_named() {
    let (folder, holder) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = holder.local_addr().unwrap().to_string();
    folder.run(&format!("serve --listen {taken} --http off")).expect(1, &[&taken, "in use"]);
    folder
        .run(&format!("serve --listen 127.0.0.1:0 --http {taken}"))
        .expect(1, &[&taken, "in use"]);
}

#[test]
fn a_data_folder_in_use_is_left_to_the_broker_that_has_it() {
    let broker = Broker::start();
    broker.pipe("produce t", "before").ok();
    broker.folder.run(Broker::SERVE).expect(1, &["data", "in use"]);
    broker.pipe("produce t", "after").ok();
    assert_eq!(Broker::start_in(broker.stop(), "").values("t"), ["before", "after"]);
}

#[test]
fn a_data_folder_of_a_newer_format_is_refused_and_kept() {
    let broker = Broker::start();
    broker.pipe("produce t", "kept").ok();
    let folder = broker.stop();
    let format = fs::read_to_string(folder.path("data/format")).unwrap();
    folder.write("data/format", format.replacen('1', "99", 1));
    folder.run(Broker::SERVE).expect(1, &["99", "newer"]);
    folder.write("data/format", format);
    assert_eq!(Broker::start_in(folder, "").values("t"), ["kept"]);
}

#[test]
fn an_address_with_no_broker_behind_it_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let hang_up = std::thread::spawn(move || drop(listener.accept()));
    Folder::new()
        .run(&format!("topic list --bootstrap {address}"))
        .expect(1, &[&address, "Is a broker running there?"]);
    hang_up.join().unwrap();
}
