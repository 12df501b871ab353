//! A plugin that misbehaves on some records costs those records, and nothing else.

use std::time::Instant;

use rustix::process::Signal;
use serde_json::Value;

use crate::guest::{CHATTER, guest, verdict};
use crate::harness::{Broker, Process, eventually};

/// A stage's name, and the number of its kind.
type Stage = (&'static str, u32);
const PARTITIONER: Stage = ("partitioner", 1);
const DEDUP: Stage = ("dedup", 2);
const DEAD_LETTER: Stage = ("dead_letter", 3);

const LOOP: &str = "(loop $again (br $again))";
/// A broker whose topic `t` has the guest as a stage, and whose topic `other` has a sound plugin.
fn broker_with((stage, kind): Stage, mischief: &str, limits: &str) -> Broker {
    let broker = Broker::start();
    broker.folder.write("guest.wasm", guest(kind, mischief));
    broker.folder.write("sound.wasm", guest(kind, ""));
    let hostile = format!("[topics.t.{stage}]\nplugin = 'guest.wasm'\nlimits = {{ {limits} }}\n");
    broker.apply(&format!("{hostile}[topics.other.{stage}]\nplugin = 'sound.wasm'")).ok();
    broker
}

fn assert_other_topic_is_served(broker: &Broker) {
    broker.pipe("produce other", "!marked\nplain").ok();
    assert_eq!(broker.values("other"), ["!marked", "plain"]);
}

fn reason(letter: &Value) -> &str {
    let mut headers = letter["headers"].as_array().unwrap().iter();
    headers.find(|header| header[0] == "weirlog.dlq.reason").unwrap()[1].as_str().unwrap()
}

/// Sends one batch with marked records at both ends and side by side, and then a clean one.
/// Asserts that exactly the marked ones are dead-lettered, for a fault that mentions `cause`.
#[track_caller]
fn assert_contained(stage: Stage, mischief: &str, cause: &str) -> Broker {
    let broker = broker_with(stage, mischief, "");
    let line = |n| if [0, 40, 41, 99].contains(&n) { format!("!{n}") } else { format!("{n}") };
    let batch: Vec<_> = (0..100).map(line).collect();
    broker.folder.write("batch.jsonl", batch.join("\n"));
    broker.run("produce t batch.jsonl").ok();
    broker.pipe("produce t", "later").ok();

    let (marked, mut others): (Vec<_>, Vec<_>) =
        batch.into_iter().partition(|value| value.starts_with('!'));
    others.push("later".to_owned());
    assert_eq!(broker.values("t"), others);
    let letters = eventually("the dead letters", || {
        Some(broker.records("t.dlq")).filter(|letters| letters.len() >= marked.len())
    });
    assert_eq!(broker.values("t.dlq"), marked);
    for reason in letters.iter().map(reason) {
        assert!(reason.starts_with("plugin fault:") && reason.contains(cause), "{reason}");
    }
    assert_other_topic_is_served(&broker);
    broker
}

#[test]
fn an_endless_loop_costs_only_its_own_records_at_any_stage() {
    for stage in [DEAD_LETTER, DEDUP, PARTITIONER] {
        assert_contained(stage, LOOP, "fuel");
    }
}

#[test]
fn filling_memory_costs_only_its_own_records() {
    let hoard = "(loop $more
        (i32.store (i32.shl (memory.grow (i32.const 16)) (i32.const 16)) (i32.const 1))
        (br $more))";
    assert_contained(DEDUP, hoard, "bytes of memory");
}

#[test]
fn a_stack_overflow_costs_only_its_own_records() {
    assert_contained(PARTITIONER, "(call $recurse)", "overflowed its stack");
}

#[test]
fn a_flood_of_log_lines_costs_only_its_own_records_and_is_cut_short() {
    let started = Instant::now();
    let mut broker = assert_contained(DEDUP, "(loop $again (call $speak) (br $again))", "fuel");
    let stopped = broker.process.stop(Signal::TERM);
    stopped.ok();
    // Each marked record writes thousands of lines, and 100 are allowed in 10 seconds.
    let allowed = 100 * (1 + started.elapsed().as_secs() as usize / 10);
    let logged = (stopped.stderr.lines())
        .filter(|line| line.contains("weirlog_plugin") && line.contains(CHATTER))
        .count();
    assert!((1..=allowed).contains(&logged), "{logged} lines, and {allowed} are allowed");
}

#[test]
fn a_wild_pointer_costs_only_its_own_records() {
    const REJECT: u32 = 3;
    const ID: u32 = 4;
    assert_contained(DEDUP, &verdict(ID, 0, (0x7000_0000, 16)), "malformed");
    // In 32 bits, the end of this span wraps round to an address within memory.
    assert_contained(DEAD_LETTER, &verdict(REJECT, 0, (u32::MAX - 7, 16)), "malformed");
    assert_contained(PARTITIONER, "(i32.store (i32.const -4) (i32.const 1))", "trapped");
}

#[test]
fn a_wild_partition_costs_only_its_own_records() {
    const PARTITION: u32 = 5;
    for partition in [1, u32::MAX] {
        assert_contained(PARTITIONER, &verdict(PARTITION, partition, (0, 0)), "malformed");
    }
}

#[test]
fn another_topic_is_served_while_a_plugin_is_stuck() {
    let hours_of_fuel = "fuel_per_call = 100_000_000_000_000";
    let mut broker = broker_with(DEDUP, &format!("(call $speak) {LOOP}"), hours_of_fuel);
    broker.folder.write("marked.jsonl", "!stuck");
    let _waiting = Process::spawn(&mut broker.weirlog("produce t marked.jsonl"));
    broker.process.wait_for(CHATTER);

    assert_other_topic_is_served(&broker);
    assert!(broker.values("t").is_empty() && broker.values("t.dlq").is_empty());
}
