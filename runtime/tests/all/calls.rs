//! Each call shows a guest what docs/abi.md says, where it says.

use std::thread;

use weirlog_abi::{
    Kind,
    host::{Call, Group, Header, Log, Record, Rejection, Retention, Segment, Verdict},
};

use crate::guest::*;

/// Text that answers with `tag` and the span at `address`, or passes if that is null.
fn echo_span(tag: u32, address: &str) -> String {
    let span = (&*format!("(i32.load {address})"), &*format!("(i32.load offset=4 {address})"));
    format!("(if {} (then {}))", span.0, answer(tag, "(i32.const 1)", span))
}

fn grouped(group: &[u8]) -> Verdict<'_> {
    Verdict::Rank { group: Some(group), rank: 0, keep: 1 }
}

fn compactor(each: &str) -> Guest<'_> {
    Guest { kind: Kind::Compaction, each, ..PARTITIONER }
}

#[test]
fn null_differs_from_empty_in_keys_values_and_headers() {
    let second_header = "(i32.load offset=16 (local.get $record)) (i32.const 24) (i32.add)";
    for address in
        ["(local.get $record)", "(local.get $record) (i32.const 8) (i32.add)", second_header]
    {
        let plugin = compactor(&echo_span(8, address)).load();
        for (bytes, expected) in
            [(None, Verdict::Pass), (Some(&b""[..]), grouped(b"")), (Some(b"x"), grouped(b"x"))]
        {
            let headers =
                &[Header { key: b"a", value: Some(b"b") }, Header { key: b"a", value: bytes }];
            let record = Record { key: bytes, value: bytes, headers, ..Record::default() };
            assert!(
                ask(&plugin, Call::Compact, &[record; 2]).iter().eq([expected; 2]),
                "{address}"
            );
        }
    }
}

#[test]
fn a_field_that_was_not_declared_reads_as_null() {
    let each = &echo_span(8, "(local.get $record)");
    let plugin = Guest { configure: "(i32.const 6)", ..compactor(each) }.load();
    assert_eq!(ask(&plugin, Call::Compact, &[keyed("secret")]).get(0), Verdict::Pass);
}

#[test]
fn the_timestamp_offset_and_seed_reach_the_guest() {
    let each = &answer(4, ZERO, ("(i32.add (local.get $record) (i32.const 24))", "(i32.const 24)"));
    let plugin = Guest { kind: Kind::Dedup, each, ..PARTITIONER }.load();
    let record = Record { timestamp_ms: 1 << 40, offset: -1, seed: 77, ..Record::default() };
    let expected = [1 << 40, -1, 77].map(i64::to_le_bytes);
    assert_eq!(
        ask(&plugin, Call::Identify, &[record]).get(0),
        Verdict::Id(expected.as_flattened())
    );
}

#[test]
fn a_partitioner_is_told_the_count_and_the_clients_choice() {
    let number =
        "(i32.sub (i32.load offset=32 (local.get $call)) (i32.load offset=36 (local.get $call)))";
    let plugin = Guest { each: &answer(5, number, NO_BYTES), ..PARTITIONER }.load();
    assert_eq!(ask(&plugin, PLACE, &[keyed("k")]).get(0), Verdict::Partition(9));
}

#[test]
fn a_router_sees_the_topics_and_each_records_own_rejection_across_slices() {
    // Picks the topic that the stage's number gives, if its name begins as the reason does.
    let row = |table: u32, index: &str| {
        format!("(call $row (i32.add (local.get $call) (i32.const {table})) {index})")
    };
    let rejection = row(40, "(local.get $index)");
    let topic = row(52, "(local.get $n)");
    let each = &format!(
        "(local.set $n (i32.load offset=8 {rejection}))
         (if (i32.eq (i32.load8_u (i32.load {topic})) (i32.load8_u (i32.load {rejection}))) (then {}))",
        answer(6, "(local.get $n)", NO_BYTES)
    );
    let plugin = Guest { kind: Kind::DeadLetter, each, ..PARTITIONER }.load();
    let rejections = &[(Kind::Partitioner, "b"), (Kind::Dedup, "cc"), (Kind::Dedup, "x")]
        .map(|(stage, reason)| Rejection { stage, reason })
        .repeat(2_000);
    let call = Call::Route { topics: &["a.dlq", "b.dlq", "c.dlq"], rejections };
    let expected = [Verdict::Topic(1), Verdict::Topic(2), Verdict::Pass].repeat(2_000);
    assert!(ask(&plugin, call, &vec![keyed("k"); 6_000]).iter().eq(expected));
}

#[test]
fn a_reason_is_made_printable_and_cut_at_a_character() {
    let plugin = Guest { each: &answer(3, ZERO, KEY), ..PARTITIONER }.load();
    let long = "€".repeat(1_000);
    let dirty = Record { key: Some(b"a\r\n\xffb"), ..Record::default() };
    let verdicts = ask(&plugin, PLACE, &[dirty, keyed(&long), keyed("")]);
    let expected = ["a\\r\\n\u{fffd}b", &long[..510], "no reason was given"];
    assert!(verdicts.iter().eq(expected.map(Verdict::Reject)));
}

#[test]
fn compaction_gives_a_rank_and_a_count_and_defaults_to_the_key() {
    let rank =
        "(i64.store offset=16 (local.get $verdict) (i64.load offset=24 (local.get $record)))";
    let each = answer(8, "(i32.load offset=40 (local.get $record))", NO_BYTES) + rank;
    let records = [3, 0].map(|seed| Record { timestamp_ms: -5, seed, ..keyed("k") });
    let verdicts = ask(&compactor(&each).load(), Call::Compact, &records);
    assert_eq!(verdicts.get(0), Verdict::Rank { group: None, rank: -5, keep: 3 });
    assert!(matches!(verdicts.get(1), Verdict::Fault(cause) if cause.contains("0 records")));
}

const LOG: Log = Log {
    now_ms: 11,
    start_offset: 10,
    end_offset: 90,
    segments: &[
        Segment {
            first_offset: 0,
            last_offset: 0,
            size_bytes: 0,
            min_event_ms: 0,
            max_event_ms: 0,
            first_append_ms: 0,
            last_append_ms: 0,
        },
        Segment {
            first_offset: 20,
            last_offset: 21,
            size_bytes: 22,
            min_event_ms: 23,
            max_event_ms: 24,
            first_append_ms: 25,
            last_append_ms: 26,
        },
    ],
    groups: &[
        Group { name: "audit", committed_offset: 30 },
        Group { name: "billing", committed_offset: 31 },
    ],
};

fn retain(each: &str) -> Retention {
    Guest { kind: Kind::Retention, each, ..PARTITIONER }.load().retain(&LOG)
}

fn start_at(offset: &str) -> String {
    answer(9, ZERO, NO_BYTES) + &format!("(i64.store offset=16 (local.get $verdict) {offset})")
}

#[test]
fn retention_sees_the_time_the_segments_and_the_groups() {
    let second = |table: u32| {
        format!("(call $row (i32.add (local.get $call) (i32.const {table})) (i32.const 1))")
    };
    let read = |at: i64, base: &str| retain(&start_at(&format!("(i64.load offset={at} {base})")));
    for (at, expected) in [(88, 11), (96, 10), (104, 90)] {
        assert_eq!(read(at, "(local.get $call)"), Retention::Start(expected));
    }
    for field in 0..7 {
        assert_eq!(read(field * 8, &second(64)), Retention::Start(20 + field));
    }
    assert_eq!(read(8, &second(76)), Retention::Start(31));
    assert_eq!(retain(&echo_span(3, &second(76))), Retention::Reject("billing".into()));
    assert_eq!(retain(""), Retention::Start(10));
}

#[test]
fn retention_that_traps_or_answers_out_of_range_deletes_nothing() {
    for (each, words) in [
        (&*start_at("(i64.const 9)"), "log start 9, which must be 10 to 90"),
        (&start_at("(i64.const 91)"), "log start 91"),
        (&answer(2, ZERO, NO_BYTES), "tag 2"),
        ("(unreachable)", "trapped"),
        ("(loop $again (br $again))", "fuel"),
    ] {
        let answer = retain(each);
        assert!(matches!(&answer, Retention::Fault(cause) if cause.contains(words)), "{answer:?}");
    }
}

#[test]
fn retention_outlives_a_leak() {
    let each = "(drop (memory.grow (i32.const 600)))";
    let plugin = Guest { kind: Kind::Retention, each, ..PARTITIONER }.load();
    for _ in 0..3 {
        assert_eq!(plugin.retain(&LOG), Retention::Start(10));
    }
}

#[test]
fn a_call_that_does_not_fit_the_plugin_is_a_fault_and_not_a_panic() {
    let plugin = Guest { kind: Kind::DeadLetter, ..PARTITIONER }.load();
    for call in [PLACE, Call::Route { topics: &["a"], rejections: &[] }] {
        assert!(matches!(ask(&plugin, call, &[keyed("k")]).get(0), Verdict::Fault(_)));
    }
    assert!(matches!(plugin.retain(&LOG), Retention::Fault(_)));
}

#[test]
fn an_instance_lives_across_batches() {
    let items = "(global $seen (mut i32) (i32.const 0))";
    let count = "(global.set $seen (i32.add (global.get $seen) (i32.const 1)))";
    let each = &(answer(5, "(global.get $seen)", NO_BYTES) + count);
    let plugin = Guest { items, each, ..PARTITIONER }.load();
    for seen in 0..3 {
        assert_eq!(ask(&plugin, PLACE, &[keyed("k")]).get(0), Verdict::Partition(seen));
    }
}

#[test]
fn more_threads_than_instances_each_get_their_own_verdicts() {
    let each = &(if_marked("(loop $again (br $again))") + &answer(4, ZERO, KEY));
    let plugin = &Guest { kind: Kind::Dedup, each, ..PARTITIONER }.load();
    thread::scope(|scope| {
        for key in (0..24).map(|thread| format!("thread {thread}")) {
            scope.spawn(move || {
                for _ in 0..5 {
                    let verdicts = ask(plugin, Call::Identify, &[keyed("!"), keyed(&key)]);
                    assert!(matches!(verdicts.get(0), Verdict::Fault(_)));
                    assert_eq!(verdicts.get(1), Verdict::Id(key.as_bytes()));
                }
            });
        }
    });
}
