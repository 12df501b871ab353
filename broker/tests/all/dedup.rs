//! What a swap of the dedup plugin does with the ids, and `weirlog dedup lookup`.

use serde_json::{Value, json};

use crate::guest::guest;
use crate::harness::Broker;

const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000f";

/// Gives topic `t` this dedup plugin, and says whether its windows were filled.
fn swap(broker: &Broker, plugin: &str, config: &str) -> bool {
    let dedup = format!("dedup = {{ plugin = 'builtin:{plugin}', config = {{ {config} }} }}");
    broker.folder.write("pipeline.toml", format!("[topics.t]\npartitions = 4\n{dedup}"));
    broker.run("apply pipeline.toml --json").json()["topics"][0]["fills"] == true
}

/// Sends records with the ids `/a` (in a header too) and `/b`, every other one with a key.
fn send(broker: &Broker, numbers: std::ops::Range<u32>) {
    let record = |n: u32| {
        let (key, value) =
            (n.is_multiple_of(2).then(|| format!("key {n}")), json!({ "a": n, "b": n + 100 }));
        json!({ "key": key, "headers": [["a", n.to_string()]], "value": value.to_string(), "timestamp": 1_500_000_000_000u64 }).to_string()
    };
    broker.pipe("produce t --records", numbers.map(record).collect::<Vec<_>>().join("\n")).ok();
}

fn stored(broker: &Broker) -> usize {
    broker.values("t").len()
}

#[test]
fn after_a_swap_to_other_ids_resends_from_before_it_are_caught_keyed_and_keyless() {
    let broker = Broker::start();
    assert!(!swap(&broker, "guid", "pointer = '/a'"));
    send(&broker, 0..100);
    assert!(swap(&broker, "content-hash", ""));
    send(&broker, 0..150);
    assert_eq!(stored(&broker), 150);

    let broker = Broker::start_in(broker.stop(), "");
    send(&broker, 0..150);
    assert_eq!(stored(&broker), 150);
    broker.run("pipeline rollback t").ok();
    send(&broker, 0..200);
    assert_eq!(stored(&broker), 200);
}

#[test]
fn dedup_that_is_added_or_put_back_learns_what_was_stored_without_it() {
    let broker = Broker::start();
    broker.apply("topics.t.partitions = 4").ok();
    send(&broker, 0..100);
    assert!(swap(&broker, "guid", "pointer = '/a'"));
    send(&broker, 0..120);
    assert_eq!(stored(&broker), 120);

    broker.apply("topics.t.partitions = 4").ok();
    send(&broker, 120..140);
    assert!(swap(&broker, "guid", "pointer = '/a'"));
    send(&broker, 0..140);
    assert_eq!(stored(&broker), 140);
}

#[test]
fn a_swap_from_a_header_to_a_field_with_the_same_ids_needs_no_fill() {
    let broker = Broker::start();
    swap(&broker, "guid", "header = 'a'");
    send(&broker, 0..50);
    assert!(!swap(&broker, "guid", "pointer = '/a'"));
    send(&broker, 0..60);
    assert_eq!(stored(&broker), 60);
}

#[test]
fn an_old_plugins_id_never_drops_the_record_that_the_new_one_gives_it_to() {
    let broker = Broker::start();
    let file = |pointer| {
        format!("topics.t.dedup = {{ plugin = 'builtin:guid', config.pointer = '{pointer}' }}")
    };
    broker.apply(&file("/b")).ok();
    send(&broker, 0..100);
    broker.apply(&file("/a")).ok();
    send(&broker, 0..200);
    assert_eq!(stored(&broker), 200);
}

#[test]
fn a_lookup_names_the_record_that_an_id_was_stored_with_even_after_a_fill() {
    let broker = Broker::start();
    swap(&broker, "guid", "pointer = '/a'");
    send(&broker, 0..40);
    let value = json!({ "a": UUID }).to_string();
    broker.pipe("produce t", format!("{value}\n{value}")).ok();
    let record = broker.records("t").into_iter().find(|record| record["value"] == value).unwrap();
    let assert_found = |args: &str, was_filled: bool| {
        let found = broker.run(&format!("dedup lookup t {args} --json")).json();
        let [sighting] = &found["sightings"].as_array().unwrap()[..] else { panic!("{found}") };
        let place =
            |it: &Value, time: &str| [&it["partition"], &it["offset"], &it[time]].map(Value::clone);
        assert_eq!(place(sighting, "record_timestamp"), place(&record, "timestamp"));
        assert!(sighting["admitted_at"].as_i64() >= record["timestamp"].as_i64());
        assert_eq!(sighting["was_filled"], was_filled);
    };
    assert_found(UUID, false);
    assert_found(&UUID.replace('-', "").to_uppercase(), false);
    broker.run("dedup lookup t 40").expect(1, &["not in the window"]);
    broker.run("dedup lookup t.dlq 1").expect(2, &["no dedup stage"]);

    swap(&broker, "content-hash", "");
    assert_found(&format!("--record {}", json!({ "value": value })), true);
}

#[test]
fn ids_that_no_record_can_vouch_for_are_kept_with_a_warning_until_fresh_ones_are_asked_for() {
    let broker = Broker::start();
    let file = |field| {
        format!("topics.t.dedup = {{ plugin = 'builtin:guid', config.pointer = '/{field}' }}")
    };
    broker.apply(&file("unused")).ok();
    assert!(!broker.apply(&file("old")).ok().contains("--fresh-ids"));
    broker.pipe("produce t", r#"{"old":1}"#).ok();
    assert!(broker.apply(&file("new")).ok().contains("--fresh-ids"));
    broker.pipe("produce t", r#"{"new":1}"#).ok();
    assert_eq!(stored(&broker), 1);

    assert!(broker.run("apply pipeline.toml --fresh-ids").ok().contains("version 4"));
    broker.pipe("produce t", "{\"new\":1}\n{\"new\":1}").ok();
    assert_eq!(stored(&broker), 2);
    assert_eq!(broker.run("apply pipeline.toml --json").json()["changed"], false);
}

#[test]
fn a_fill_in_which_the_plugin_faulted_says_so_and_is_done_again_by_the_next_version() {
    let broker = Broker::start();
    broker.pipe("produce t", "one\n!two").ok();
    broker.folder.write("own.wasm", guest(2, "unreachable"));
    let file = |window| format!("topics.t.dedup = {{ plugin = 'own.wasm', window = '{window}' }}");
    for window in ["1h", "2h"] {
        assert!(broker.apply(&file(window)).ok().contains("the fill met 1 plugin fault"));
    }
}
