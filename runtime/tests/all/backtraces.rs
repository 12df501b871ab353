//! A fault says where the guest was, and what it used is counted.

use std::sync::{Arc, mpsc};

use weirlog_runtime::{Limits, Log};

use crate::guest::*;

fn backtrace(items: &str, each: &str) -> Vec<String> {
    let (tell, told) = mpsc::channel();
    let listener = move |_: &str, frames: Option<&[String]>| {
        frames.into_iter().for_each(|frames| tell.send(frames.to_vec()).unwrap());
    };
    let module = wat::parse_str(Guest { items, each, ..PARTITIONER }.text()).unwrap();
    let log = Log { label: "test", listener: Some(Arc::new(listener)) };
    let plugin = RUNTIME.load(&module, PARTITIONER.kind, "{}", Limits::default(), log).unwrap();
    ask(&plugin, PLACE, &[keyed("k")]);
    told.try_recv().unwrap()
}

#[test]
fn frames_are_named_demangled_and_escaped() {
    let items = r#"(func $rust_panic unreachable)
        (func $_ZN6plugin5parse17h0123456789abcdefE (call 0))
        (func (@name "odd\1b[2J") (call 1))"#;
    assert_eq!(backtrace(items, "(call 2)"), ["plugin::parse", r"odd\u{1b}[2J", "function 7"]);
}

#[test]
fn a_loop_and_an_overflow_are_traced_too() {
    assert_eq!(backtrace("(func $spin (loop $again (br $again)))", "(call $spin)")[0], "spin");
    assert_eq!(backtrace("(func $deeper (call $deeper))", "(call $deeper)"), ["deeper"; 24]);
}

#[test]
fn a_guest_may_give_its_own_frames() {
    let said = r"    at nothing yet\npanic: no\n    at inner (a.go:1)\n    at outer\n";
    let items = format!(r#"{WRITE} (data (i32.const 100) "{said}")"#);
    let each = "(drop (call $write (i32.const 2) (i32.const 100) (i32.const 64))) (unreachable)";
    assert_eq!(backtrace(&items, each), ["inner (a.go:1)", "outer"]);
}

#[test]
fn usage_outlives_the_instances_that_faulted() {
    let each = &if_marked("(drop (memory.grow (i32.const 10))) (loop $again (br $again))");
    let plugin = Guest { each, ..PARTITIONER }.load();
    ask(&plugin, PLACE, &[keyed("k")]);
    let calm = plugin.usage();
    assert!((1..200).contains(&calm.fuel) && calm.peak_fuel_share < 0.001, "{calm:?}");

    ask(&plugin, PLACE, &[keyed("!")]);
    let after = plugin.usage();
    assert_eq!((after.faulted_calls, after.peak_fuel_share), (2, 1.0));
    assert_eq!(after.fuel - calm.fuel, 2 * 2_204_000);
    assert_eq!(after.peak_memory_bytes - calm.peak_memory_bytes, 10 << 16);
}
