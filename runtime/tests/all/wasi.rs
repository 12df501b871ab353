//! The WASI subset gives nothing of the outside, never blocks, and charges for its work.

use weirlog_abi::{
    Kind,
    host::{Call, Verdict},
};

use crate::guest::*;

const IMPORTS: &str = r#"
    (import "wasi_snapshot_preview1" "clock_time_get" (func $time (param i32 i64 i32) (result i32)))
    (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))"#;

/// Runs `body` in a fresh guest, and gives the two words that it left at address 200, or its fault.
fn run(body: &str) -> Result<[u64; 2], String> {
    let each = &format!("{body} {}", answer(4, ZERO, ("(i32.const 200)", "(i32.const 16)")));
    let plugin =
        Guest { kind: Kind::Dedup, items: &format!("{IMPORTS} {WRITE}"), each, ..PARTITIONER };
    match ask(&plugin.load(), Call::Identify, &[keyed("k")]).get(0) {
        Verdict::Id(id) => Ok([0, 1].map(|word| u64::from_le_bytes(id.as_chunks().0[word]))),
        other => Err(format!("{other:?}")),
    }
}

fn errno(call: &str) -> u64 {
    run(&format!("(i32.store (i32.const 200) (call {call}))")).unwrap()[0]
}

#[test]
fn a_sleep_of_a_year_returns_at_once_and_moves_the_virtual_clock() {
    const YEAR_NS: u64 = 365 * 86_400 * 1_000_000_000;
    let [before, after] = run(&format!(
        "(drop (call $time (i32.const 0) (i64.const 0) (i32.const 200)))
         (i64.store (i32.const 324) (i64.const {YEAR_NS}))
         (drop (call $poll (i32.const 300) (i32.const 400) (i32.const 1) (i32.const 500)))
         (drop (call $time (i32.const 0) (i64.const 0) (i32.const 208)))"
    ))
    .unwrap();
    assert_eq!(before, 946_684_800_000_001_000);
    assert_eq!(after, before + YEAR_NS + 1_000);
}

#[test]
fn random_bytes_are_the_same_in_every_instance() {
    let draw = || run("(drop (call $random (i32.const 200) (i32.const 16)))").unwrap();
    let [first, second] = draw();
    assert_ne!(first, second);
    assert_eq!(draw(), [first, second]);
}

#[test]
fn a_huge_host_call_is_paid_for_in_fuel() {
    let body = "(drop (memory.grow (i32.const 900))) (drop (call $random (i32.const 200000) (i32.const 50000000)))";
    assert!(run(body).unwrap_err().contains("fuel"));
}

#[test]
fn bad_arguments_get_an_errno() {
    assert_eq!(errno("$prestat (i32.const 3) (i32.const 300)"), 8);
    assert_eq!(errno("$write (i32.const 3) (i32.const 300) (i32.const 1)"), 8);
    assert_eq!(errno("$write (i32.const 1) (i32.const -1) (i32.const 2)"), 21);
    assert_eq!(errno("$random (i32.const 300) (i32.const -1)"), 21);
    assert_eq!(errno("$time (i32.const 0) (i64.const 0) (i32.const -4)"), 21);
    assert_eq!(errno("$poll (i32.const 0) (i32.const 0) (i32.const -1) (i32.const 0)"), 28);
}

#[test]
fn a_long_write_is_short_and_its_line_is_cut() {
    let body = "(memory.fill (i32.const 1000) (i32.const 81) (i32.const 60000))
                (i32.store8 (i32.const 9000) (i32.const 10))
                (drop (call $write (i32.const 1) (i32.const 1000) (i32.const 60000)))
                (i32.store (i32.const 200) (i32.load (i32.const 16)))";
    let lines = logged(|| assert_eq!(run(body), Ok([16_384, 0])));
    assert_eq!(lines.iter().map(|line| line.matches('Q').count()).collect::<Vec<_>>(), [1_024]);
}
