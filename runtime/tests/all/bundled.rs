//! The committed modules do what docs/plugins.md says, under the default limits.

use std::collections::HashSet;

use serde_json::{Value, json};
use weirlog_abi::{
    Fields, Kind,
    host::{Call, Header, Record, Rejection, Verdict},
    partition_for,
};
use weirlog_runtime::{Limits, LoadError, Plugin};

use crate::guest::*;

const UUID: &str = "123e4567-e89b-12d3-a456-426614174000";

pub fn try_load(name: &str, config: Value) -> Result<Plugin, LoadError> {
    let builtin = weirlog_plugins::find(name).unwrap();
    RUNTIME.load(builtin.module, builtin.kind, &config.to_string(), Limits::default(), name)
}

pub fn load(name: &str, config: Value) -> Plugin {
    try_load(name, config).unwrap()
}

pub fn valued(value: &str) -> Record<'_> {
    Record { value: Some(value.as_bytes()), ..Record::default() }
}

fn placed(key: &str) -> Verdict<'static> {
    Verdict::Partition(partition_for(key.as_bytes(), 12))
}

#[track_caller]
pub fn assert_verdicts(plugin: &Plugin, call: Call, cases: &[(Record, Verdict)]) {
    let (records, expected): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    assert_eq!(ask(plugin, call, &records).iter().collect::<Vec<_>>(), expected);
}

fn partitions_of(plugin: &Plugin, keys: &[String], partitions: u32) -> Vec<u32> {
    let records: Vec<_> = keys.iter().map(|key| keyed(key)).collect();
    let number = |verdict: Verdict| match verdict {
        Verdict::Partition(number) => number,
        other => panic!("{other:?}"),
    };
    ask(plugin, Call::Place { partitions, chosen: 0 }, &records).iter().map(number).collect()
}

fn many_keys() -> Vec<String> {
    (0..6_000).map(|n| format!("key-{n}")).collect()
}

#[test]
fn murmur2_places_keys_as_the_java_client_does_and_keyless_records_by_seed() {
    let plugin = load("murmur2", json!({}));
    assert_eq!(plugin.fields(), Fields::KEY);
    let java = |hash: i32| Verdict::Partition((hash & 0x7fff_ffff) as u32 % 1_000_003);
    let cases = [
        (keyed(""), java(275_646_681)),
        (keyed("21"), java(-973_932_308)),
        (keyed("abc"), java(479_470_107)),
        (keyed("foobar"), java(-790_332_482)),
        (keyed("a-little-bit-long-string"), java(-985_981_536)),
        (keyed("a-little-bit-longer-string"), java(-1_486_304_829)),
        (Record { seed: 1_000_010, ..Record::default() }, Verdict::Partition(7)),
    ];
    assert_verdicts(&plugin, Call::Place { partitions: 1_000_003, chosen: 0 }, &cases);
}

#[test]
fn murmur2_agrees_with_the_broker_on_keys_of_every_length() {
    let text: String = (0..100).map(|n| char::from(b'!' + n % 90)).collect();
    let cases: Vec<_> =
        (0..100).map(|length| (keyed(&text[..length]), placed(&text[..length]))).collect();
    assert_verdicts(&load("murmur2", json!({})), PLACE, &cases);
}

#[test]
fn json_field_hashes_a_field_and_a_tombstone_by_its_key() {
    let cases = [
        (valued(r#"{"id.h": "caf\u00e9"}"#), placed("café")),
        (valued(r#"{"id.h": 1.50}"#), placed("1.50")),
        (valued("\0\0\0\0\x07{\"id.h\": \"acme\"}"), placed("acme")),
        (keyed("acme"), placed("acme")),
        (Record { seed: 14, ..Record::default() }, Verdict::Partition(2)),
        (valued("{}"), Verdict::Reject("field /id.h is missing")),
        (valued(r#"{"id.h": null}"#), Verdict::Reject("field /id.h is null")),
        (valued(""), Verdict::Reject("the value is not JSON: expected a value at byte 0")),
    ];
    assert_verdicts(&load("json-field", json!({"pointer": "/id.h"})), PLACE, &cases);
}

#[test]
fn hot_key_keeps_the_last_partition_for_hot_keys() {
    let plugin = load("hot-key", json!({"contains": "99"}));
    let keys = many_keys();
    for (key, partition) in keys.iter().zip(partitions_of(&plugin, &keys, 12)) {
        let expected = if key.contains("99") { 11 } else { partition_for(key.as_bytes(), 11) };
        assert_eq!(partition, expected, "{key}");
    }
    assert_eq!(partitions_of(&plugin, &keys, 1), [0; 6_000]);
    assert_verdicts(&plugin, PLACE, &[(valued("v"), Verdict::Reject("the record has no key"))]);
}

#[test]
fn jump_hash_spreads_evenly_and_moves_keys_only_to_a_new_partition() {
    let (plugin, keys) = (load("jump-hash", json!({})), many_keys());
    let [before, after] = [11, 12].map(|count| partitions_of(&plugin, &keys, count));
    assert!(before.iter().zip(&after).all(|(before, after)| after == before || *after == 11));
    for partition in 0..12 {
        let share = after.iter().filter(|&&it| it == partition).count();
        assert!((420..580).contains(&share), "{share} keys on partition {partition}");
    }
    assert_verdicts(&plugin, PLACE, &[(valued("v"), Verdict::Reject("the record has no key"))]);
}

#[test]
fn guid_takes_the_header_before_the_field_and_matches_any_spelling_of_a_uuid() {
    let header = |id: &'static str| Header { key: b"Id", value: Some(id.as_bytes()) };
    let [repeated, empty] = [[header("first"), header("Last")], [header("first"), header("")]];
    let braced = json!({"id": format!("{{{}}}", UUID.to_uppercase())}).to_string();
    let bare = json!({"id": UUID.replace('-', "")}).to_string();
    let cases = [
        (Record { headers: &repeated, ..valued(&bare) }, Verdict::Id(b"Last")),
        (Record { headers: &empty, ..valued(r#"{"id": 7}"#) }, Verdict::Id(b"7")),
        (valued(&braced), Verdict::Id(UUID.as_bytes())),
        (valued(&bare), Verdict::Id(UUID.as_bytes())),
        (keyed("tombstone"), Verdict::Pass),
        (valued("{}"), Verdict::Reject("header Id is missing, and field /id is missing")),
        (valued(r#"{"id": ""}"#), Verdict::Reject("header Id is missing, and field /id is empty")),
    ];
    assert_verdicts(
        &load("guid", json!({"header": "Id", "pointer": "/id"})),
        Call::Identify,
        &cases,
    );
}

#[test]
fn guid_can_pass_a_record_without_an_id_and_reads_only_what_it_needs() {
    let lenient = load("guid", json!({"pointer": "/id", "missing": "pass"}));
    assert_eq!(lenient.fields(), Fields::VALUE);
    assert_verdicts(
        &lenient,
        Call::Identify,
        &[(valued("{}"), Verdict::Pass), (valued("?"), Verdict::Pass)],
    );
    assert_eq!(load("guid", json!({"header": "Id"})).fields(), Fields::HEADERS);
}

fn distinct_ids(plugin: &Plugin, records: &[Record]) -> usize {
    let id = |verdict: Verdict| match verdict {
        Verdict::Id(id) => id.to_vec(),
        other => panic!("{other:?}"),
    };
    ask(plugin, Call::Identify, records).iter().map(id).collect::<HashSet<_>>().len()
}

#[test]
fn guid_tells_long_ids_apart_by_their_last_byte() {
    let values = ["a", "b", "a"].map(|last| json!({"id": "x".repeat(5_000) + last}).to_string());
    let records = values.each_ref().map(|value| valued(value));
    assert_eq!(distinct_ids(&load("guid", json!({"pointer": "/id"})), &records), 2);
}

#[test]
fn content_hash_tells_apart_every_split_of_key_and_value() {
    let plugin = load("content-hash", json!({}));
    let parts = [None, Some(&b""[..]), Some(b"a"), Some(b"aa")];
    let records = parts.map(|key| parts.map(|value| Record { key, value, ..Record::default() }));
    assert_eq!(distinct_ids(&plugin, records.as_flattened()), 16);
    assert_eq!(distinct_ids(&plugin, &[valued("v"), Record { timestamp_ms: 9, ..valued("v") }]), 1);
}

#[test]
fn content_hash_of_fields_ignores_the_rest_of_the_record() {
    let plugin = load("content-hash", json!({"pointers": ["/a", "/b"]}));
    let same = [r#"{"a":"x","b":1}"#, r#"{"c":2, "b":1, "a":"\u0078"}"#];
    assert_eq!(distinct_ids(&plugin, &same.map(valued)), 1);
    let different = [r#"{"a":"null","b":""}"#, r#"{"a":null,"b":""}"#, r#"{"a":"","b":"null"}"#];
    assert_eq!(distinct_ids(&plugin, &different.map(valued)), 3);
    let cases = [
        (valued(r#"{"a":1}"#), Verdict::Reject("field /b is missing")),
        (keyed("k"), Verdict::Pass),
    ];
    assert_verdicts(&plugin, Call::Identify, &cases);
}

#[test]
fn json_required_names_what_is_missing_and_routes_to_the_first_topic() {
    let plugin = load("json-required", json!({"pointers": ["/id", "/items/0"]}));
    let cases = [
        (valued(r#"{"id": 0, "items": [false]}"#), Verdict::Pass),
        (keyed("tombstone"), Verdict::Pass),
        (valued(r#"{"id": 0, "items": []}"#), Verdict::Reject("field /items/0 is missing")),
        (valued(r#"{"id": null}"#), Verdict::Reject("field /id is null")),
        (
            valued(r#"{"id": 0, "items": [1]"#),
            Verdict::Reject("the value is not JSON: expected `,` or `}` at byte 22"),
        ),
    ];
    assert_verdicts(&plugin, Call::Validate, &cases);
    let rejections = &[Rejection { stage: Kind::Dedup, reason: "why" }];
    let route = Call::Route { topics: &["a", "b"], rejections };
    assert_verdicts(&plugin, route, &[(valued("?"), Verdict::Topic(0))]);
}

fn order_schema() -> Value {
    json!({
        "type": "object",
        "required": ["id"],
        "properties": {
            "id": {"type": "string", "format": "uuid"},
            "items": {"items": {"$ref": "#/$defs/item"}},
        },
        "$defs": {"item": {"properties": {"price": {"minimum": 0}}}},
    })
}

#[test]
fn json_schema_names_the_field_and_the_rule() {
    let good = json!({"id": UUID, "items": [{"price": 1}]}).to_string();
    let prefixed = format!("\0\0\0\0\x01{good}");
    let negative = json!({"id": UUID, "items": [{}, {"price": -1}]}).to_string();
    let cases = [
        (valued(&good), Verdict::Pass),
        (valued(&prefixed), Verdict::Pass),
        (keyed("tombstone"), Verdict::Pass),
        (
            valued("{}"),
            Verdict::Reject(r#"the value breaks the rule `required`: "id" is a required property"#),
        ),
        (
            valued(r#"{"id": "7"}"#),
            Verdict::Reject(r#"field /id breaks the rule `format`: it is not a "uuid""#),
        ),
        (
            valued(&negative),
            Verdict::Reject(
                "field /items/1/price breaks the rule `minimum`: it is less than the minimum of 0",
            ),
        ),
        (
            valued("{"),
            Verdict::Reject(
                "the value is not JSON: EOF while parsing an object at line 1 column 1",
            ),
        ),
    ];
    for schema in [order_schema(), format!("\u{feff}{}", order_schema()).into()] {
        let plugin = load("json-schema", json!({"schema": schema}));
        assert_verdicts(&plugin, Call::Validate, &cases);
    }
}

#[test]
fn json_schema_does_not_charge_a_lone_record_for_setting_up_its_patterns() {
    let pattern = r"^\p{L}[\p{L}0-9]{1,60}$";
    let schema = json!({"items": {"pattern": pattern}, "patternProperties": {pattern: true}});
    for value in [r#"["Zoë"]"#, r#"{"Zoë": 1}"#] {
        let plugin = load("json-schema", json!({"schema": schema}));
        assert_verdicts(&plugin, Call::Validate, &[(valued(value), Verdict::Pass)]);
    }
}

#[test]
fn a_bad_config_is_refused_by_the_name_of_its_key() {
    for (name, config, words) in [
        ("murmur2", json!({"seed": 1}), "unknown config key `seed`; this plugin takes no config"),
        (
            "json-field",
            json!({"pointr": "/a"}),
            "unknown config key `pointr`; did you mean `pointer`?",
        ),
        ("json-field", json!({}), "missing config key `pointer`"),
        ("json-field", json!({"pointer": "a"}), "config key `pointer`: `a` is not a JSON Pointer"),
        ("hot-key", json!({"contains": ""}), "config key `contains`: it is empty"),
        ("guid", json!({}), "missing config key `header` or `pointer`"),
        ("guid", json!({"header": "Id", "missing": "drop"}), "expected `dead-letter` or `pass`"),
        ("content-hash", json!({"pointers": []}), "config key `pointers`: it is empty"),
        ("json-required", json!({"pointer": "/a"}), "did you mean `pointers`?"),
        ("json-schema", json!({"schema": "{"}), "config key `schema`: it is not JSON"),
        (
            "json-schema",
            json!({"schema": {"minimum": "a"}}),
            "not a usable JSON Schema: at /minimum",
        ),
        ("json-schema", json!({"schema": {"$ref": "urn:example:other"}}), "urn:example:other"),
    ] {
        let error = try_load(name, config).unwrap_err();
        assert!(matches!(&error, LoadError::Config(message) if message.contains(words)), "{error}");
    }
}

#[track_caller]
fn assert_no_fault(name: &str, records: &[Record]) {
    let config = match name {
        "json-field" | "guid" | "highest-version" => json!({"pointer": "/id"}),
        "hot-key" => json!({"contains": "kx"}),
        "keep-last" => json!({"count": 2}),
        "erase" => json!({"pointer": "/id", "values": [1]}),
        "json-required" => json!({"pointers": ["/id"]}),
        "json-schema" => json!({"schema": order_schema()}),
        _ => json!({}),
    };
    let call = match weirlog_plugins::find(name).unwrap().kind {
        Kind::Partitioner => PLACE,
        Kind::Dedup => Call::Identify,
        Kind::Compaction => Call::Compact,
        _ => Call::Validate,
    };
    let verdicts = ask(&load(name, config), call, records);
    assert_eq!(
        verdicts.iter().find(|verdict| matches!(verdict, Verdict::Fault(_))),
        None,
        "{name}"
    );
}

#[test]
fn a_batch_of_a_million_records_passes() {
    assert_no_fault("murmur2", &vec![keyed("k"); 1_000_000]);
}

#[test]
fn no_bundled_plugin_faults_on_many_tiny_records_or_one_huge_or_deep_one() {
    let dense =
        |bytes: usize| format!(r#"{{"id":"{UUID}","items":[{}{{}}]}}"#, "{},".repeat(bytes / 3));
    let (huge, large, deep) = (dense((32 << 20) - 100), dense(2 << 20), "[".repeat(100_000));
    for builtin in weirlog_plugins::ALL.iter().filter(|builtin| builtin.kind != Kind::Retention) {
        let biggest = if builtin.name == "json-schema" { &large } else { &huge };
        let mut records = vec![Record { key: Some(b"k"), ..valued("{}") }; 10_000];
        records[7] = valued(&deep);
        records[5_000] = valued(biggest);
        records[5_001] = keyed(biggest);
        assert_no_fault(builtin.name, &records);
    }
}

#[test]
fn the_example_partitioner_sets_large_customers_apart() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/orders/by_customer.wasm");
    let (module, config) = (std::fs::read(path).unwrap(), r#"{"large": ["acme"]}"#);
    let plugin =
        RUNTIME.load(&module, Kind::Partitioner, config, Limits::default(), "test").unwrap();
    let cases = [
        (valued(r#"{"customer": "acme"}"#), Verdict::Partition(11)),
        (valued(r#"{"customer": "corner"}"#), Verdict::Partition(partition_for(b"corner", 11))),
    ];
    assert_verdicts(&plugin, PLACE, &cases);
}
