//! What is refused at load, and in what words.

use weirlog_abi::{Fields, Kind, host::Verdict};
use weirlog_runtime::{Limits, LoadError, MAX_MODULE_BYTES};

use crate::guest::*;

fn refusal(module: &[u8]) -> LoadError {
    RUNTIME.load(module, Kind::Partitioner, "{}", Limits::default(), "test").unwrap_err()
}

fn refusal_of_text(text: &str) -> LoadError {
    refusal(&wat::parse_str(text).unwrap())
}

#[track_caller]
fn assert_fails_to_start(guest: Guest, words: &str) {
    let error = refusal_of_text(&guest.text());
    assert!(matches!(&error, LoadError::Start(cause) if cause.contains(words)), "{error}");
}

#[test]
fn files_that_are_not_plugins_are_told_apart() {
    assert_eq!(refusal(b""), LoadError::NotWasm);
    assert_eq!(refusal(PARTITIONER.text().as_bytes()), LoadError::NotWasm);
    assert!(matches!(refusal(b"\0asm\x0d\0\x01\0"), LoadError::World(_)));
    assert_eq!(refusal(&vec![0; MAX_MODULE_BYTES + 1]), LoadError::TooBig(MAX_MODULE_BYTES + 1));
    let module = wat::parse_str(PARTITIONER.text()).unwrap();
    assert!(matches!(refusal(&module[..module.len() / 2]), LoadError::Invalid(_)));
}

#[test]
fn an_unknown_import_is_refused_by_its_name() {
    for (items, name) in [
        (r#"(import "env" "http_get" (func))"#, "env.http_get"),
        (r#"(import "env" "base" (global i32))"#, "env.base"),
        (
            r#"(import "wasi_snapshot_preview1" "path_open" (func))"#,
            "wasi_snapshot_preview1.path_open",
        ),
        (r#"(import "env" "a\1b[2J" (func))"#, r"env.a\u{1b}[2J"),
    ] {
        let error = refusal_of_text(&Guest { items, ..PARTITIONER }.text());
        assert_eq!(error, LoadError::UnknownImport(name.into()));
        assert!(error.to_string().contains(name));
    }
}

#[test]
fn a_known_import_with_another_type_is_refused_by_its_name() {
    let items = r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#;
    let error = refusal_of_text(&Guest { items, ..PARTITIONER }.text());
    assert!(
        matches!(&error, LoadError::ImportType(cause) if cause.contains("fd_write")),
        "{error}"
    );
}

#[test]
fn a_plugin_of_another_kind_is_refused_naming_both() {
    let error = refusal_of_text(&Guest { kind: Kind::DeadLetter, ..PARTITIONER }.text());
    assert_eq!(
        error.to_string(),
        "the module is a dead-letter plugin, but this stage needs a partitioner plugin"
    );
}

#[test]
fn another_abi_version_is_reported_before_its_unknown_imports() {
    let guest = Guest { items: r#"(import "weirlog" "newer" (func))"#, ..PARTITIONER };
    assert_eq!(refusal_of_text(&guest.text().replace("_v1_", "_v2_")), LoadError::AbiVersion(2));
    Guest { items: r#"(func (export "weirlog_v2_call"))"#, ..PARTITIONER }.load();
}

#[test]
fn each_missing_export_is_named() {
    for name in [
        "memory",
        "weirlog_v1_kind",
        "weirlog_v1_buffer",
        "weirlog_v1_configure",
        "weirlog_v1_call",
    ] {
        let text = PARTITIONER.text().replace(&format!("(export \"{name}\")"), "");
        assert_eq!(refusal_of_text(&text), LoadError::MissingExport(name));
    }
}

#[test]
fn an_export_of_another_type_is_refused_with_the_right_one() {
    let text = PARTITIONER.text().replace("(param $size i32)", "(param $size i32) (param i32)");
    assert_eq!(
        refusal_of_text(&text).to_string(),
        "the module's export `weirlog_v1_buffer` must be a function (i32) -> (i32)"
    );
}

#[test]
fn a_refused_config_comes_back_with_the_guests_message() {
    let configure = "(i32.store (local.get $refusal) (local.get $json))
                     (i32.store offset=4 (local.get $refusal) (local.get $length))
                     (i32.const -1)";
    let refuse = |config| Guest { configure, ..PARTITIONER }.load_with(config, Limits::default());
    assert_eq!(refuse("{\"a\":\n1}").unwrap_err(), LoadError::Config(r#"{"a":\n1}"#.into()));
    assert_eq!(refuse("").unwrap_err(), LoadError::Config("{}".into()));
}

#[test]
fn a_start_that_never_ends_is_stopped() {
    let spin =
        "(loop $again (memory.fill (i32.const 0) (i32.const 0) (i32.const 999)) (br $again))";
    let start = format!("(func $spin {spin}) (start $spin)");
    let initialize = format!(r#"(func (export "_initialize") {spin})"#);
    assert_fails_to_start(Guest { items: &start, ..PARTITIONER }, "fuel");
    assert_fails_to_start(Guest { items: &initialize, ..PARTITIONER }, "fuel");
    assert_fails_to_start(Guest { configure: &format!("{spin} {ZERO}"), ..PARTITIONER }, "fuel");
}

#[test]
fn a_guest_that_breaks_the_abi_while_starting_is_refused() {
    assert_fails_to_start(Guest { buffer: ZERO, ..PARTITIONER }, "a buffer of");
    assert_fails_to_start(Guest { buffer: "(i32.const -4)", ..PARTITIONER }, "a buffer of");
    assert_fails_to_start(Guest { configure: "(i32.const 8)", ..PARTITIONER }, "fields");
    let configure = "(i64.store (local.get $refusal) (i64.const -1)) (i32.const -1)";
    assert_fails_to_start(Guest { configure, ..PARTITIONER }, "outside its memory");
}

#[test]
fn a_guest_that_starts_beyond_its_limits_is_refused_with_both_amounts() {
    let items = "(table 100001 funcref)";
    assert_fails_to_start(
        Guest { items, ..PARTITIONER },
        "100001 elements and the limit is 100000",
    );
    let error = PARTITIONER.load_with("{}", Limits { memory_bytes: 65_536, ..Limits::default() });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("131072 bytes of memory and its limit is 65536"), "{error}");
}

#[test]
fn initialize_runs_before_the_config_arrives() {
    let items = r#"(global $fields (mut i32) (i32.const 0))
                   (func (export "_initialize") (global.set $fields (i32.const 5)))"#;
    let plugin = Guest { items, configure: "(global.get $fields)", ..PARTITIONER }.load();
    assert_eq!(plugin.fields(), Fields::KEY | Fields::HEADERS);
}

#[test]
fn the_example_in_the_abi_manual_works() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/abi.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let (text, _) = manual.split_once("```wat").unwrap().1.split_once("```").unwrap();
    let module = wat::parse_str(text).unwrap();
    let plugin = RUNTIME.load(&module, Kind::Dedup, "{}", Limits::default(), "test").unwrap();
    let records = [keyed("a"), Default::default()].repeat(2_000);
    let verdicts = ask(&plugin, weirlog_abi::host::Call::Identify, &records);
    let expected = [Verdict::Id(b"a"), Verdict::Reject("no key")].repeat(2_000);
    assert!(verdicts.iter().eq(expected));
}
