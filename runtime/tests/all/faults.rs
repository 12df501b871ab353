//! A plugin that misbehaves on some records affects those records alone.

use weirlog_abi::{
    Kind,
    host::{Call, Record, Rejection, Verdict},
};
use weirlog_runtime::{Limits, Plugin};

use crate::guest::*;

const GUILTY: [usize; 4] = [0, 41, 42, 99];

fn batch() -> Vec<Record<'static>> {
    (0..100).map(|index| keyed(if GUILTY.contains(&index) { "!" } else { "k" })).collect()
}

/// Runs `guest.each` on the guilty records only, twice over to show that the plugin recovers.
#[track_caller]
fn assert_isolated(guest: Guest, call: Call, words: &str) {
    let plugin = Guest { each: &if_marked(guest.each), ..guest }.load();
    for _ in 0..2 {
        for (index, verdict) in ask(&plugin, call, &batch()).iter().enumerate() {
            match verdict {
                Verdict::Fault(cause) if GUILTY.contains(&index) => {
                    assert!(cause.contains(words), "{cause}")
                }
                _ => assert!(
                    verdict == Verdict::Pass && !GUILTY.contains(&index),
                    "{index}: {verdict:?}"
                ),
            }
        }
    }
}

#[track_caller]
fn assert_placing_isolated(items: &str, each: &str, words: &str) {
    assert_isolated(Guest { items, each, ..PARTITIONER }, PLACE, words);
}

#[test]
fn a_loop_faults_only_its_own_records() {
    assert_placing_isolated("", "(loop $again (br $again))", "used all of its 2204000 fuel");
}

#[test]
fn filling_memory_in_a_loop_faults_only_its_own_records() {
    let each = "(drop (memory.grow (i32.const 900)))
                (loop $again (memory.fill (i32.const 131072) (i32.const 1) (i32.const 50000000)) (br $again))";
    assert_placing_isolated("", each, "fuel");
}

#[test]
fn growing_memory_in_a_loop_faults_only_its_own_records() {
    let each = "(loop $again (drop (memory.grow (i32.const 16))) (br $again))";
    assert_placing_isolated("", each, "its limit is 67108864");
}

#[test]
fn growing_a_table_in_a_loop_faults_only_its_own_records() {
    let each = "(loop $again (drop (table.grow (ref.null func) (i32.const 9000))) (br $again))";
    assert_placing_isolated("(table 1 funcref)", each, "the limit is 100000");
}

#[test]
fn a_stack_overflow_faults_only_its_own_records() {
    assert_placing_isolated(
        "(func $deeper (call $deeper))",
        "(call $deeper)",
        "overflowed its stack",
    );
}

#[test]
fn a_trap_or_an_exit_faults_only_its_own_records() {
    assert_placing_isolated("", "(unreachable)", "unreachable");
    assert_placing_isolated("", "(drop (i32.load (i32.const -8)))", "out of bounds");
    let items = r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))"#;
    assert_placing_isolated(items, "(call $exit (i32.const 3))", "exited with status 3");
}

#[test]
fn a_panic_message_reaches_the_fault_and_its_stack_trace_does_not() {
    let items =
        format!(r#"{WRITE} (data (i32.const 100) "note\npanic: no\07 way\n\nmain.go:12\n")"#);
    let each = "(drop (call $write (i32.const 2) (i32.const 100) (i32.const 33))) (unreachable)";
    assert_placing_isolated(&items, each, r": panic: no\u{7} way");
}

#[test]
fn a_flood_of_log_lines_faults_only_its_own_records_and_is_cut_off() {
    let items = format!(r#"{WRITE} (data (i32.const 100) "\1b[2Jflood\n")"#);
    let each = "(loop $again (drop (call $write (i32.const 1) (i32.const 100) (i32.const 10))) (br $again))";
    let started = std::time::Instant::now();
    let lines = logged(|| assert_placing_isolated(&items, each, "fuel"));
    let periods = 1 + started.elapsed().as_secs() as usize / 10;
    let flood = lines.iter().filter(|line| line.contains(r"\u{1b}[2Jflood")).count();
    assert!((100..=100 * periods).contains(&flood), "{flood} lines");
    assert!(lines.iter().any(|line| line.contains("used all of its")), "the fault is logged too");
}

#[test]
fn a_wild_partition_faults_only_its_own_records() {
    let partition = |number: i32| answer(5, &format!("(i32.const {number})"), NO_BYTES);
    assert_placing_isolated("", &partition(12), "partition 12, and the topic has 12");
    assert_placing_isolated("", &partition(-1), "partition 4294967295");
}

#[test]
fn a_wild_topic_faults_only_its_own_records() {
    let each = &answer(6, "(i32.const 2)", NO_BYTES);
    let rejections = &[Rejection { stage: Kind::Dedup, reason: "" }; 100];
    let route = Call::Route { topics: &["a", "b"], rejections };
    assert_isolated(Guest { kind: Kind::DeadLetter, each, ..PARTITIONER }, route, "topic 2 of 2");
}

#[test]
fn a_wild_pointer_faults_only_its_own_records() {
    for (address, length) in [(-1, 1), (100, -1), (131_071, 2), (-16, 32), (0, 4)] {
        let span = (&*format!("(i32.const {address})"), &*format!("(i32.const {length})"));
        for tag in [3, 4] {
            let guest = Guest { kind: Kind::Dedup, each: &answer(tag, ZERO, span), ..PARTITIONER };
            assert_isolated(guest, Call::Identify, "outside its memory");
        }
    }
}

#[test]
fn an_id_that_is_empty_or_too_long_faults_only_its_own_records() {
    for length in [0, 257] {
        let each = &answer(4, ZERO, ("(i32.const 100)", &format!("(i32.const {length})")));
        let words = format!("an id of {length} bytes, which must have 1 to 256");
        assert_isolated(Guest { kind: Kind::Dedup, each, ..PARTITIONER }, Call::Identify, &words);
    }
}

#[test]
fn a_verdict_that_the_call_does_not_allow_is_a_fault() {
    let rejections = &[Rejection { stage: Kind::Dedup, reason: "why" }];
    for (call, allowed) in [
        (Call::Validate, &[1, 2, 3][..]),
        (Call::Identify, &[1, 3, 4]),
        (PLACE, &[1, 3, 5]),
        (Call::Route { topics: &["a", "b"], rejections }, &[1, 6]),
        (Call::Compact, &[1, 2, 3, 7, 8]),
    ] {
        let tag_from_seed =
            "(i32.store (local.get $verdict) (i32.load offset=40 (local.get $record)))";
        let each = &(answer(0, "(i32.const 1)", KEY) + tag_from_seed);
        let plugin = Guest { kind: call.kind(), each, ..PARTITIONER }.load();
        for seed in 0..=10 {
            let verdicts = ask(&plugin, call, &[Record { seed, ..keyed("k") }]);
            let is_fault = matches!(verdicts.get(0), Verdict::Fault(_));
            assert_eq!(is_fault, !allowed.contains(&seed), "tag {seed} for {call:?}");
        }
    }
}

#[test]
fn a_verdict_from_an_earlier_call_is_never_taken_for_a_missing_one() {
    let skip_if_asked = "(if (i32.load offset=36 (local.get $call)) (then (return))) (loop $next";
    let module = wat::parse_str(PARTITIONER.text().replace("(loop $next", skip_if_asked)).unwrap();
    let plugin = RUNTIME.load(&module, Kind::Partitioner, "{}", Limits::default(), "test").unwrap();
    let place = |chosen| ask(&plugin, Call::Place { partitions: 2, chosen }, &[keyed("k")]);
    assert_eq!(place(0).get(0), Verdict::Pass);
    assert_eq!(place(1).get(0), Verdict::Fault("the plugin gave a malformed answer: no verdict"));
}

#[test]
fn a_leak_faults_no_record() {
    let leaky = Guest { each: "(drop (memory.grow (i32.const 1)))", ..PARTITIONER };
    let plugin =
        leaky.load_with("{}", Limits { memory_bytes: 20 << 16, ..Limits::default() }).unwrap();
    for size in [1; 50].into_iter().chain([100, 7, 1000]) {
        let verdicts = ask(&plugin, PLACE, &vec![keyed("k"); size]);
        assert!(verdicts.iter().all(|verdict| verdict == Verdict::Pass));
    }
}

#[test]
fn a_record_that_breaks_the_instance_for_the_next_faults_neither() {
    let items = "(global $broken (mut i32) (i32.const 0))";
    let poison = if_marked("(global.set $broken (i32.const 1))");
    let each = &format!("(if (global.get $broken) (then (unreachable))) {poison}");
    let verdicts = ask(&Guest { items, each, ..PARTITIONER }.load(), PLACE, &batch());
    assert!(verdicts.iter().all(|verdict| verdict == Verdict::Pass));
}

/// A guest that logs a line whenever it is started, and loops on marked records.
fn announcing_looper() -> Plugin {
    let items = &format!(r#"{WRITE} (data (i32.const 100) "started\n")"#);
    let configure =
        "(drop (call $write (i32.const 1) (i32.const 100) (i32.const 8))) (i32.const 1)";
    let each = &if_marked("(loop $again (br $again))");
    Guest { items, configure, each, ..PARTITIONER }.load()
}

fn restarts(records: &[Record]) -> usize {
    let plugin = announcing_looper();
    logged(|| drop(ask(&plugin, PLACE, records))).iter().filter(|it| it.contains("started")).count()
}

#[test]
fn when_every_record_loops_each_is_tried_once() {
    assert_eq!(restarts(&[keyed("!"); 60]), 60);
}

#[test]
fn one_bad_record_among_thousands_costs_few_instances() {
    let mut records = vec![keyed("k"); 5_000];
    records[3_333] = keyed("!");
    let restarts = restarts(&records);
    assert!((2..=14).contains(&restarts), "{restarts}");
}

#[test]
fn a_record_too_big_for_the_guest_faults_alone() {
    let limits = Limits { memory_bytes: 1 << 20, ..Limits::default() };
    let huge = "k".repeat(1 << 20);
    let records = [keyed("a"), keyed(&huge), keyed(&huge[..800_000])];
    let verdicts = ask(&PARTITIONER.load_with("{}", limits).unwrap(), PLACE, &records);
    assert!(matches!(verdicts.get(1), Verdict::Fault(cause) if cause.contains("limit is 1048576")));
    assert_eq!([verdicts.get(0), verdicts.get(2)], [Verdict::Pass; 2]);
}

#[test]
fn fuel_grows_with_the_size_of_a_record() {
    // Costs a thousand fuel for each unit of the seed.
    let each = "(local.set $n (i32.load offset=40 (local.get $record)))
                (loop $again
                  (memory.fill (i32.const 0) (i32.const 0) (i32.const 990))
                  (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))";
    let plugin = Guest { each, ..PARTITIONER }.load();
    let long = "k".repeat(10_000);
    let verdict = |key| ask(&plugin, PLACE, &[Record { seed: 30_000, ..keyed(key) }]);
    assert_eq!(verdict(&long).get(0), Verdict::Pass);
    assert!(matches!(verdict("k").get(0), Verdict::Fault(_)));
}
