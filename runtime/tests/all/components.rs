//! A component is held to the same limits and checks as a module.

use weirlog_abi::{
    Fields, Kind,
    host::{Record, Verdict},
};
use weirlog_runtime::{Limits, LoadError, Plugin};

use crate::guest::*;

/// A partitioner of plugin.wit's world, whose verdict is the length of the key. `each` runs after
/// that is written, for a key that begins with `!`, and may change `$count`.
fn component(each: &str) -> Vec<u8> {
    let text = format!(
        r#"(module
  (import "weirlog:plugin/console@1.0.0" "log" (func $log (param i32 i32)))
  (import "weirlog:plugin/console@1.0.0" "panic" (func $panic (param i32 i32 i32 i32)))
  (import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
  (memory (export "memory") 200)
  (data (i32.const 100) "no\07 way")
  (global $top (mut i32) (i32.const 4096))
  (func $allocate (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (global.get $top)
    (global.set $top (i32.and (i32.add (global.get $top) (i32.add (local.get $size) (i32.const 7)))
                              (i32.const -8))))
  (func (export "weirlog:plugin/policy@1.0.0#kind") (result i32) (i32.const 0))
  (func (export "weirlog:plugin/policy@1.0.0#configure") (param $json i32) (param $length i32) (result i32)
    ;; Any config but an empty one is its own refusal.
    (i32.store (i32.const 16) (i32.gt_u (local.get $length) (i32.const 2)))
    (i32.store (i32.const 20) (select (local.get $json) (i32.const 1) (i32.load (i32.const 16))))
    (i32.store (i32.const 24) (local.get $length))
    (i32.const 16))
  (func (export "weirlog:plugin/policy@1.0.0#retain") (param i64 i64 i64 i32 i32 i32 i32) (result i32) unreachable)
  (func (export "weirlog:plugin/policy@1.0.0#answer") (param i32 i32 i32 i32 i32) (param $record i32) (param $count i32)
    (result i32) (local $verdict i32) (local $left i32)
    (i32.store (i32.const 16) (local.tee $verdict
      (call $allocate (i32.const 0) (i32.const 0) (i32.const 8) (i32.mul (local.get $count) (i32.const 40)))))
    (local.set $left (local.get $count))
    (loop $next
      (i32.store (local.get $verdict) (i32.const 4))
      (i32.store offset=8 (local.get $verdict) (i32.load offset=8 (local.get $record)))
      (if (i32.eq (i32.load8_u (i32.load offset=4 (local.get $record))) (i32.const 33)) (then {each}))
      (local.set $record (i32.add (local.get $record) (i32.const 64)))
      (local.set $verdict (i32.add (local.get $verdict) (i32.const 40)))
      (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    (i32.store (i32.const 20) (local.get $count))
    (i32.const 16)))"#
    );
    let mut module = wat::parse_str(text).unwrap();
    let mut resolve = wit_parser::Resolve::new();
    resolve.push_str("plugin.wit", include_str!("../../plugin.wit")).unwrap();
    let with_wasi = "package wasi:random@0.2.0;
        interface random { get-random-u64: func() -> u64; }
        world both { include weirlog:plugin/plugin@1.0.0; import random; }";
    let package = resolve.push_str("both.wit", with_wasi).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let utf8 = wit_component::StringEncoding::UTF8;
    wit_component::embed_component_metadata(&mut module, &resolve, world, utf8).unwrap();
    wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

fn load(component: &[u8], config: &str) -> Result<Plugin, LoadError> {
    RUNTIME.load(component, Kind::Partitioner, config, Limits::default(), "test")
}

#[track_caller]
fn assert_isolated(each: &str, words: &str) {
    let plugin = load(&component(each), "{}").unwrap();
    let records: Vec<Record> = ["abc", "!", "abcde"].map(keyed).into();
    let verdicts = ask(&plugin, PLACE, &records);
    assert_eq!([verdicts.get(0), verdicts.get(2)], [3, 5].map(Verdict::Partition));
    let guilty = verdicts.get(1);
    assert!(matches!(guilty, Verdict::Fault(cause) if cause.contains(words)), "{guilty:?}");
}

#[test]
fn a_component_states_its_kind_and_fields_and_may_refuse_its_config() {
    let component = component("");
    assert_eq!(load(&component, "{}").unwrap().fields(), Fields::KEY);
    assert_eq!(load(&component, "{\n}").unwrap_err(), LoadError::Config(r"{\n}".into()));
    let as_dedup = RUNTIME.load(&component, Kind::Dedup, "{}", Limits::default(), "test");
    assert!(matches!(as_dedup, Err(LoadError::WrongKind { found: Kind::Partitioner, .. })));
}

#[test]
fn a_component_that_meets_a_limit_faults_only_its_own_records() {
    assert_isolated("(loop $again (br $again))", "used all of its 2204000 fuel");
    assert_isolated("(drop (memory.grow (i32.const 900)))", "its limit is 67108864");
    assert_isolated("(call $log (i32.const 0) (i32.const 1000000))", "fuel");
}

#[test]
fn a_call_to_wasi_is_a_fault_that_names_it() {
    assert_isolated("(drop (call $random))", "get-random-u64");
}

#[test]
fn a_components_wild_answer_faults_only_its_own_records() {
    let store =
        |at, value| format!("(i32.store offset={at} (local.get $verdict) (i32.const {value}))");
    assert_isolated(&store(8, 12), "partition 12, and the topic has 12");
    assert_isolated(&store(0, 1), "which this call does not allow");
    assert_isolated(&store(0, 99), "trapped");
    assert_isolated("(local.set $count (i32.const 0))", "0 verdicts for 1 records");
    // A reason of 10 MB is never copied out.
    assert_isolated(&[store(0, 2), store(8, 1_000_000), store(12, 10_000_000)].concat(), "trapped");
}

#[test]
fn a_components_words_are_escaped() {
    let words = "(i32.const 100) (i32.const 7)";
    let each = format!("(call $log {words}) (call $panic {words} {ZERO} {ZERO})");
    let lines = logged(|| assert_isolated(&each, r"panicked: no\u{7} way"));
    assert!(lines[0].contains(r"weirlog_plugin: no\u{7} way"), "{lines:?}");
}

#[test]
fn a_component_of_another_world_is_refused_by_name() {
    let refusal = |text| load(&wat::parse_str(text).unwrap(), "{}").unwrap_err().to_string();
    assert!(refusal("(component)").contains("weirlog:plugin/policy"));
    let stranger =
        r#"(component (import "other:cli/exit@0.2.0" (instance (export "exit" (func)))))"#;
    assert!(refusal(stranger).contains("imports `other:cli/exit@0.2.0`"));
}

#[test]
fn a_component_that_multiplies_its_instances_is_refused_before_it_is_compiled() {
    let refusal = |body: &str| {
        let component = wat::parse_str(format!("(component {body})")).unwrap();
        load(&component, "{}").unwrap_err().to_string()
    };
    let (module, once) = ("(core module $m)", "(core instance (instantiate $m))");
    let doubling = (1..=40).map(|n| {
        let inner = format!("(instance (instantiate $c{}))", n - 1);
        format!("(component $c{n} {inner} {inner})")
    });
    let bomb =
        format!("(component $c0) {} (instance (instantiate $c40))", String::from_iter(doubling));
    assert!(refusal(&bomb).contains("a second name"));
    assert!(refusal(&[module, once, once].concat()).contains("twice"));
    let renamed = r#"(export $n "n" (core module $m)) (core instance (instantiate $n))"#;
    assert!(refusal(&[module, once, renamed].concat()).contains("a second name"));
    let instance = "(instance (instantiate $c))";
    assert!(refusal(&["(component $c)", instance, instance].concat()).contains("twice"));
    let taker = r#"(component $c (import "m" (core module)))"#;
    let given = r#"(instance (instantiate $c (with "m" (core module $m))))"#;
    assert!(refusal(&[module, taker, given].concat()).contains("a second name"));
}

#[test]
fn a_component_that_the_compiler_panics_on_is_refused() {
    let side = r#"(memory (export "m") 1) (func (export "f") (param i32 i32))
        (func (export "r") (param i32 i32 i32 i32) (result i32) unreachable)"#;
    let text = format!(
        r#"(component
  (core module $a {side}) (core instance $a (instantiate $a))
  (core module $b {side}) (core instance $b (instantiate $b))
  (func $f (param "s" string)
    (canon lift (core func $a "f") (memory (core memory $a "m")) (realloc (core func $a "r"))))
  (core func $g (canon lower (func $f) (memory (core memory $b "m"))))
  (core module $c (import "" "g" (func (param i32 i32))))
  (core instance (instantiate $c (with "" (instance (export "g" (func $g)))))))"#
    );
    let refusal = load(&wat::parse_str(text).unwrap(), "{}").unwrap_err();
    assert_eq!(refusal, LoadError::Invalid("the compiler failed on it".into()));
}
